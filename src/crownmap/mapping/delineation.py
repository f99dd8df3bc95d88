"""Finding the crowns of an area of any size."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import geopandas as gpd

from crownmap.base.crs import crs_label, crs_of
from crownmap.base.errors import CrownmapError, UnreadableFileError, warn
from crownmap.base.files import PathLike, protect_inputs
from crownmap.crowns.writing import check_output, crown_writer
from crownmap.delineate.method import Delineator
from crownmap.delineate.methods import delineator
from crownmap.mapping.engine import Engine, open_engine
from crownmap.mapping.placing import gathered
from crownmap.mapping.tasks import Job, Task, read_kept_crowns
from crownmap.mapping.tiles import check_tile_size, plan_tiles
from crownmap.mapping.zones import Zones, read_zones
from crownmap.scene.opening import Inputs, Scenes, as_scenes


def delineation_tasks(
    engine: Engine, job: Job, tile_size: float | None, zones: Zones | None, *, cover: bool
) -> list[Task]:
    """A task for each tile that has data."""
    assert job.method
    tiles = plan_tiles(engine.scenes, tile_size or job.method.tile_size, job.method.buffer, zones)
    if not tiles:
        raise CrownmapError("No polygon of the area of interest lies on the data. Check the file and its CRS.")
    tasks, described = [], job.method.describe()
    for tile in tiles:
        parts = tile.zones and {zone: shape.wkb for zone, shape in tile.zones.items()}
        crowns = engine.kept("crowns", [tile.scene], tile.core, described, job.outlines, parts)
        tasks.append(Task(tile, crowns, cover=crowns.with_suffix(".cover") if cover else None))
    return tasks


def check_delineation(scenes: Scenes, method: Delineator, tile_size: float | None) -> None:
    """Refuse, before any work, what could only fail."""
    if tile_size is not None:
        check_tile_size(tile_size)
    for scene in scenes:
        method.check(scene)


def kept_crowns(task: Task) -> gpd.GeoDataFrame:
    """The crowns of a finished task."""
    assert task.crowns
    return read_kept_crowns(task.crowns, task.tile.scene.crs)


@contextmanager
def work_folder(out: PathLike | None) -> Iterator[Path]:
    """Where finished tiles wait: hidden beside the output, so that a run can resume, or else in a temporary folder."""
    if out:
        yield Path(out).with_name(f".{Path(out).name}.crownmap")
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, "tiles")


def in_one_crs(tables: Sequence[gpd.GeoDataFrame]) -> gpd.GeoDataFrame:
    """Tables as one, in the first one's CRS."""
    crs = crs_of(tables[0])
    if any(crs_of(table) != crs for table in tables):
        warn(
            f"The inputs are in several CRSs; the table is in {crs_label(crs)}. Write to a file to keep each one's own."
        )
    return gathered(tables, crs)


def _delineate(
    scenes: Scenes,
    job: Job,
    out: PathLike | None,
    collect: Callable[[list[Task]], None],
    zones: Zones | None,
    tile_size: float | None,
    workers: int | None,
    scheduler: str | None,
) -> list[UnreadableFileError]:
    assert job.method
    check_delineation(scenes, job.method, tile_size)
    with work_folder(out) as folder, open_engine(scenes, folder, workers=workers, scheduler=scheduler) as engine:

        def work() -> list[Task]:
            tasks = delineation_tasks(engine, job, tile_size, zones, cover=bool(zones and out))
            engine.complete(job, tasks)
            return tasks

        collect(engine.despite_damage(work))
    return engine.damaged


def find_crowns(
    inputs: Inputs,
    *,
    method: str | Delineator | None = None,
    outlines: bool = False,
    aoi: PathLike | None = None,
    tile_size: float | None = None,
    workers: int | None = None,
) -> gpd.GeoDataFrame:
    """The crowns of files, folders or scenes, as one table in memory. `method` is a name or a delineator."""
    scenes = as_scenes(inputs)
    tables: list[gpd.GeoDataFrame] = []
    job, zones = Job(delineator(method), outlines), read_zones(aoi) if aoi else None
    _delineate(scenes, job, None, lambda tasks: tables.extend(map(kept_crowns, tasks)), zones, tile_size, workers, None)
    return in_one_crs(tables)


def delineate_to_file(
    inputs: Inputs,
    out: PathLike,
    *,
    method: str | Delineator | None = None,
    outlines: bool = False,
    aoi: PathLike | None = None,
    tile_size: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> tuple[int, list[UnreadableFileError]]:
    """Stream crowns to a file, and with `aoi` a table beside it. Returns their number and the damaged files."""
    scenes, target, counts = as_scenes(inputs, skip_damaged=True), check_output(out), []
    job, zones = Job(delineator(method), outlines), read_zones(aoi) if aoi else None
    protect_inputs([target, zone_table_path(target)], [aoi or "", *scenes.paths])

    def write(tasks: list[Task]) -> None:
        from crownmap.mapping.summary import Summary

        summary = Summary(zones) if zones else None
        with crown_writer(target, (task.tile.scene.crs for task in tasks)) as writer:
            for task in tasks:
                crowns = kept_crowns(task)
                writer.write(crowns)
                counts.append(len(crowns))
                if summary:
                    summary.add(task, crowns)
            if summary:
                summary.write_zones(zone_table_path(writer.path))

    damaged = _delineate(scenes, job, target, write, zones, tile_size, workers, scheduler)
    return sum(counts), damaged


def zone_table_path(crowns: Path) -> Path:
    """Where the table of polygons goes, beside a crown file."""
    return crowns.with_name(f"{crowns.stem}_aoi.csv")
