"""Naming crowns that the user already has."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crownmap.base.crs import crs_of
from crownmap.base.errors import CrownmapError, UnreadableFileError, some, warn
from crownmap.base.files import PathLike, atomic
from crownmap.base.tables import write_table
from crownmap.classify.classifier import Classifier
from crownmap.classify.features import CONTEXT_M
from crownmap.classify.naming import SPECIES_COLUMNS, TEXT_COLUMNS, Naming
from crownmap.classify.site import write_corrections
from crownmap.crowns.probabilities import write_probabilities
from crownmap.crowns.table import ID, boxes_of
from crownmap.crowns.writing import write_crowns
from crownmap.mapping.delineation import in_one_crs, work_folder
from crownmap.mapping.engine import Engine, open_engine
from crownmap.mapping.placing import Crowns, as_crown_tables, gathered, place_crowns
from crownmap.mapping.sites import SpeciesSettings, naming_key, site_findings, site_namings
from crownmap.mapping.tasks import Job, Task, prefixed
from crownmap.mapping.tiles import Tile, check_tile_size
from crownmap.scene.grid import enclosing, grown
from crownmap.scene.opening import Inputs, Scenes, as_scenes
from crownmap.scene.scene import Scene

_TILE_SIZE_M = 360.0


@dataclass(frozen=True)
class Classified:
    """The crowns with their species columns (a table for each CRS), and by id their probabilities and features."""

    tables: list[gpd.GeoDataFrame]
    probabilities: pd.DataFrame
    features: pd.DataFrame
    findings: list[str]
    damaged: list[UnreadableFileError]

    @property
    def crowns(self) -> gpd.GeoDataFrame:
        """All crowns in one table."""
        return in_one_crs(self.tables)

    def write(self, out: PathLike, *, probabilities: PathLike | None = None, features: PathLike | None = None) -> None:
        """Write the crowns and, as CSV, the other tables asked for. If one cannot be written, none is."""
        with ExitStack() as pending:
            if probabilities:
                write_probabilities(self.probabilities, pending.enter_context(atomic(probabilities)))
            if features:
                write_table(self.features.reset_index(), pending.enter_context(atomic(features)))
            write_crowns(self.tables, out)


def classify_crowns(
    inputs: Inputs,
    crowns: Crowns,
    *,
    model: PathLike | Classifier | None = None,
    species_list: PathLike | None = None,
    correction: PathLike | bool = True,
    coverage: float = 0.9,
    tile_size: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    resume_beside: PathLike | None = None,
) -> Classified:
    """Name crowns. Those that share an `indvdID` are parts of one tree and get one answer.

    `correction` is True to estimate each site's spectral shift, False for none, or a file to reuse it from (which is
    written if missing). Finished tiles are kept beside the path `resume_beside`, so that an interrupted call resumes.
    """
    scenes = as_scenes(inputs, skip_damaged=True)
    settings = SpeciesSettings.of(model, species_list, correction, coverage)
    size = _TILE_SIZE_M if tile_size is None else check_tile_size(tile_size)
    tables = as_crown_tables(crowns, scenes)
    placed = [(scene, own) for scene, own in zip(scenes, place_crowns(tables, scenes)) if len(own)]
    for scene, _ in placed:
        if obstacle := settings.naming.classifier.obstacle(scene):
            raise CrownmapError(f"The crowns cannot be named: {obstacle}. Train a model on these sensors.")
    warn_of_missing_reflectance([scene for scene, _ in placed], settings.naming.classifier)
    used = Scenes(scene for scene in scenes if scene.site in {own.site for own, _ in placed})
    used.damaged = scenes.damaged if placed else ()
    with (
        work_folder(resume_beside) as folder,
        open_engine(used, folder, workers=workers, scheduler=scheduler) as engine,
    ):

        def work() -> tuple[dict[str, Naming], list[Task]]:
            namings = site_namings(engine, settings)
            tasks = _tasks(engine, placed, namings, size)
            engine.complete(Job(namings=namings), tasks)
            return namings, tasks

        namings, tasks = engine.despite_damage(work)
        species = pd.concat([no_species(settings.naming), *(kept_species(task) for task in tasks)])
    save_corrections(namings, settings, correction)
    order = pd.concat([table[ID] for table in tables]).drop_duplicates()
    species = species.loc[order[order.isin(species.index)]].rename_axis(ID)
    features = pd.concat([prefixed(species, "f:"), prefixed(species, "r:").add_prefix("reflectance_")], axis=1)
    named = [
        with_species(_measured(table, prefixed(species, "t:")), species) for table in _in_scene_crs(tables, placed)
    ]
    return Classified(
        named, prefixed(species, "p:").astype(float), features, site_findings(namings, settings), engine.damaged
    )


def _tasks(
    engine: Engine, placed: Sequence[tuple[Scene, gpd.GeoDataFrame]], namings: dict[str, Naming], size: float
) -> list[Task]:
    """A task for each tile that holds crowns. All parts of a tree go with its first, wherever they lie."""
    current = {(scene.name, scene.bounds): scene for scene in engine.scenes}
    scenes = [current.get((scene.name, scene.bounds)) for scene, _ in placed]
    rows = [
        pd.DataFrame(boxes_of(crowns)[:, :2] // size).assign(
            id=crowns[ID].to_numpy(), scene=index, row=range(len(crowns))
        )
        for index, ((_, crowns), scene) in enumerate(zip(placed, scenes))
        if scene and scene.site in namings
    ]
    if not rows:
        return []
    table = pd.concat(rows, ignore_index=True)
    table["tile"] = table.groupby(["scene", 0, 1]).ngroup().groupby(table["id"]).transform("first")
    tasks = []
    for _, members in table.groupby("tile"):
        given = []
        for index, own in members.groupby("scene"):
            crowns, scene = placed[index][1].iloc[own["row"]][[ID, "geometry"]], scenes[index]
            assert scene
            given.append((scene.near(grown(enclosing(boxes_of(crowns)), CONTEXT_M + 10)), crowns))
        tile = Tile(given[0][0], enclosing(boxes_of(given[0][1])))
        content = [(list(crowns[ID]), b"".join(crowns.geometry.to_wkb())) for _, crowns in given]
        key = naming_key(namings[tile.scene.site])
        tasks.append(
            Task(
                tile, species=engine.kept("species", [s for s, _ in given], tile.core, key, content), given=tuple(given)
            )
        )
    return tasks


def _in_scene_crs(
    tables: Sequence[gpd.GeoDataFrame], placed: Sequence[tuple[Scene, gpd.GeoDataFrame]]
) -> list[gpd.GeoDataFrame]:
    """Every crown that was given, in order, in its scene's CRS. Those off the imagery take the first scene's."""
    systems = list(dict.fromkeys(scene.crs for scene, _ in placed)) or [crs_of(tables[0])]
    system = np.zeros(sum(map(len, tables)), int)
    for scene, crowns in placed:
        system[crowns.index] = systems.index(scene.crs)
    return [gathered(tables, crs)[system == index].reset_index(drop=True) for index, crs in enumerate(systems)]


def _measured(crowns: gpd.GeoDataFrame, tops: pd.DataFrame) -> gpd.GeoDataFrame:
    """With the size columns that they lack, and a field identification moved out of the prediction's way."""
    boxes = boxes_of(crowns)
    if "probability" not in crowns:
        crowns = crowns.rename(columns={"taxonID": "field_taxonID", "scientificName": "field_scientificName"})
    crowns = crowns.join(tops[[name for name in tops if name not in crowns]], on=ID)
    diameters = (boxes[:, 2:] - boxes[:, :2]).mean(axis=1).round(2)
    return crowns.assign(area_m2=shapely.area(crowns.geometry.to_numpy()), diameter_m=diameters)


def kept_species(task: Task) -> pd.DataFrame:
    """What a finished task found of its crowns' species, by id."""
    assert task.species
    return pd.read_feather(task.species).set_index(ID)


def no_species(naming: Naming) -> pd.DataFrame:
    """The species table of no trees."""
    names = [*SPECIES_COLUMNS, *(f"p:{name}" for name in [*naming.classifier.classes, "Other"])]
    return pd.DataFrame({name: pd.Series(dtype="string" if name in TEXT_COLUMNS else float) for name in names})


def with_species(crowns: gpd.GeoDataFrame, species: pd.DataFrame) -> gpd.GeoDataFrame:
    """Crowns with the species columns, empty for those that have none."""
    columns = species[list(SPECIES_COLUMNS)].reindex(crowns[ID]).set_axis(crowns.index)
    return crowns.assign(**dict(columns.items()))


def warn_of_missing_reflectance(scenes: Sequence[Scene], classifier: Classifier) -> None:
    """Say where species rest on the weaker sensors."""
    lacking = [scene.name for scene in scenes if not scene.files("hsi")]
    if lacking and "hsi" in classifier.model.manifest["sensors"]:
        warn(
            f"No reflectance at {some(lacking)}: species there rest on colour and height alone, and are much less sure."
        )


def save_corrections(namings: dict[str, Naming], settings: SpeciesSettings, path: PathLike | bool) -> None:
    """Add newly estimated corrections to the user's file."""
    corrections = {site: naming.correction for site, naming in namings.items() if naming.correction}
    if not isinstance(path, bool) and (set(corrections) - set(settings.saved) or not Path(path).exists()):
        write_corrections((corrections | settings.saved).values(), path)
