"""From two flights to each tree's fate, the stand's figures and a page."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from crownmap.base.errors import CrownmapError, collected_warnings
from crownmap.base.files import PathLike
from crownmap.base.overwriting import guard_outputs
from crownmap.change.dated_trees import Dated, flight_offsets, map_date
from crownmap.change.figures import Canopy, Figure, stand_change
from crownmap.change.flights import Flight, comparable, open_flights
from crownmap.change.folder import FILES, STORE, ChangeRecord, DateRecord, earlier_change, write_change
from crownmap.change.sites import Compared, compare_sites
from crownmap.classify.settings import SpeciesSettings
from crownmap.crowns.writing import target_crs
from crownmap.delineate.delineator import Delineator
from crownmap.delineate.methods import Method
from crownmap.engine.engine import Engine
from crownmap.flora.lists import Taxa
from crownmap.inventory.own_allometry import AnyAllometry
from crownmap.inventory.tally import WHOLE_AREA
from crownmap.pipeline.folder.choices import RunChoices
from crownmap.pipeline.folder.run import Run
from crownmap.pipeline.layers.zones import Area, Zones, as_zones
from crownmap.pipeline.settings import CrownSettings, Execution, SizeSettings
from crownmap.pipeline.steps.aligning import align_flights, align_sensors
from crownmap.scene.opening import Inputs, Scenes
from crownmap.scene.scene import Scene


def map_change(
    before: Inputs | Run | Flight,
    after: Inputs | Run | Flight,
    out: PathLike,
    *,
    years: Sequence[int] | None = None,
    method: Method = None,
    outlines: bool = False,
    species_list: Taxa | None = None,
    allometry: AnyAllometry = None,
    aoi: Area | None = None,
    tile_size: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    to_crs: Any = None,
) -> dict[str, Any]:
    """Follow each tree through two flights, and fill a folder with its fate, the stand's figures and a page.

    A comparison that was interrupted does only what is left. Where one date is a finished run, the other is mapped
    with that run's models and settings, but for those that are given here.

    Parameters
    ----------
    before : paths or scenes
        The earlier flight: sensor files, folders to search, what `open_scenes` gave, or a finished run or its folder.
    after : paths or scenes
        The later flight, likewise.
    out : path
        The folder. An earlier comparison in it is replaced, unless one of its files was changed.
    years : two int, optional
        The flights' years, where the files' names do not give them. If `before` and `after` are the same paths, such
        as a NEON download, these choose each date's files.
    method : str, delineator or CrownFinder, optional
        How crowns are found: a method's name, or what `delineator` gave. By default a run's, or the bundled detector.
    outlines : bool
        Write outlines in place of boxes.
    species_list : path, list, dict or DataFrame, optional
        The taxa known at the site, with optional abundances. It takes the place of the flora.
    allometry : path, allometry or StemModel, optional
        For biomass; by default a run's, or the bundled one.
    aoi : path, GeoDataFrame, shapes or bounds, optional
        Polygons. Only trees whose top lies in one are followed, and each gets its own figures. By default those that
        a run was made with.
    tile_size : float, optional
        The side of a tile, from 10 to 2,000 m. It changes memory, not results.
    workers : int, optional
        How many tiles are worked on at once. By default one a core, up to 8.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers are used in place of local ones.
    to_crs : str, int or CRS, optional
        The CRS of `change.gpkg`. By default the earlier flight's.

    Returns
    -------
    dict
        The comparison's record, with its `figures`, which is also `change.json`.
    """
    with collected_warnings() as warnings:
        flights, folder = open_flights(before, after, years), Path(out)
        given = comparable(flights[0].scenes, flights[1].scenes)
        scenes, runs = Scenes([*given[0], *given[1]]), [flight.run for flight in flights if flight.run]
        unmapped = [scene for flight, own in zip(flights, given) if not flight.run for scene in own]
        model = runs[0] if runs and unmapped else None  # for the date that is still to be mapped
        execution = Execution(tile_size, workers, scheduler)
        finding = CrownSettings(method=method or _method_of(model, unmapped), outlines=outlines).step(
            unmapped, tile_size
        )
        naming = model.naming(species_list) if model else SpeciesSettings(None, species_list)
        sizes = runs[0].allometry() if runs and not allometry else SizeSettings(allometry).model
        areas = (as_zones(run.aoi()) for run in runs)
        zones = as_zones(aoi, scenes) or next(filter(None, areas), None)
        least = model.min_height if model else None
        crs = target_crs(to_crs, [scene.crs for scene in given[0]])
        scenes.damaged = [error for flight in flights for error in flight.scenes.damaged]
        files = filter(None, (naming.list_file, zones.path if zones else None))
        guard_outputs([folder / name for name in FILES], [*files, *scenes.paths])
        with execution.engine(scenes, folder / STORE, keep=True) as engine:
            earlier_change(folder).check(FILES)

            def work() -> tuple[list[Dated], list[Compared]]:
                aligned = _aligned(engine, flights, given, zones)
                dates = [map_date(engine, *own, finding, naming, zones, least) for own in zip(flights, aligned)]
                return dates, list(compare_sites(engine, dates[0], dates[1], sizes))

            dates, sites = engine.despite_damage(work)
            if not sites:
                raise CrownmapError("Once their points are read, the two dates do not overlap. Check the files.")
            first, last = (flight.year for flight in flights)
            record = ChangeRecord(
                complete=not engine.damaged,
                damaged_files=[str(error.path) for error in engine.damaged],
                before=_date_record(engine, flights[0], dates[0]),
                after=_date_record(engine, flights[1], dates[1]),
                delineation=finding.record(),
                density_biases=[site.bias for site in sites if site.bias],
                findings=_findings(dates, sites),
                warnings=list(warnings),
                figures=_figures(sites, zones, last - first if first and last else None),
            )
            record = write_change(folder, engine, dates, sites, record, zones, crs)
            engine.prune()
    return record.as_json()


def _method_of(run: RunChoices | None, scenes: Sequence[Scene]) -> Delineator | None:
    """A run's method, if these scenes have the sensors for it."""
    if method := run and run.method():
        try:
            for scene in scenes:
                method.check(scene)
        except CrownmapError:
            return None
    return method or None


def _aligned(
    engine: Engine, flights: Sequence[Flight], given: Sequence[Sequence[Scene]], zones: Zones | None
) -> tuple[list[Scene], list[Scene]]:
    wanted = (lambda scene, bounds: bool(zones.around(bounds, scene.crs))) if zones else None
    engine.read_points(wanted)
    for flight, own in zip(flights, given):
        if not flight.run or flight.run.moved_sensors:  # a run's crowns lie where it left its sensors
            align_sensors(engine, wanted, own)
    before, after = ([scene for scene in map(engine.now, own) if scene.sources] for own in given)
    if not (before and after):
        raise engine.damaged[0]
    return before, align_flights(engine, before, after)


def _date_record(engine: Engine, flight: Flight, date: Dated) -> DateRecord:
    return DateRecord(
        year=flight.year,
        from_run=flight.crowns is not None,
        offsets=[{"scene": scene.name, **offset.as_json()} for scene in date.scenes for offset in scene.offsets],
        inputs=engine.inputs(source for tile in date.tiles for source in tile.scene.sources),
    )


def _findings(dates: Sequence[Dated], sites: Sequence[Compared]) -> list[str]:
    offsets = [offset for scene in dates[1].scenes for offset in flight_offsets(scene)]
    findings = [f"The {offset.in_words().removeprefix('the ')}, and is moved back." for offset in offsets]
    if len(offsets) > 1:
        largest = max(offset.largest for offset in offsets)
        findings = [f"The later flight is moved onto the earlier in {len(offsets)} places, by up to {largest:.1f} m."]
    if any(site.trees["evidence"].isin(["pictures"]).any() for site in sites):
        findings.append(
            "Trees without heights at both dates are in no rate: from pictures, a loss may be only a change of light "
            "or season. Look at each."
        )
    if any(site.trees["died_standing"].isin([True]).any() for site in sites):
        findings.append("Bare or autumn crowns look dead too, so look at the trees that seem to have died standing.")
    return list(dict.fromkeys([*findings, *(text for site in sites for text in site.findings), *dates[0].findings]))


def _figures(sites: Sequence[Compared], zones: Zones | None, years: int | None) -> list[Figure]:
    figures = []
    for zone, name in [(WHOLE_AREA, ""), *enumerate(zones.names if zones else [])]:
        trees, canopies = zip(*(site.within(zones, zone) for site in sites))
        canopy = Canopy(*(np.sum(parts, axis=0) for parts in zip(*(vars(own).values() for own in canopies))))
        own = stand_change(pd.concat(trees, ignore_index=True), canopy, years)
        figures += [replace(figure, area=name, polygon=None if zone == WHOLE_AREA else zone + 1) for figure in own]
    return figures
