"""The work done on one tile. It runs on a worker, and leaves its result in the work folder."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crownmap.base.files import atomic, write_json
from crownmap.classify.samples import Samples, concatenated
from crownmap.crowns.table import ID, boxes_of
from crownmap.delineate.method import MIN_TREE_HEIGHT, Delineator
from crownmap.mapping.tiles import Tile
from crownmap.scene.grid import Grid, enclosing, overlap
from crownmap.scene.points import PointSource
from crownmap.scene.scene import Scene

if TYPE_CHECKING:  # delineation alone should not wait for the classifiers to load
    from crownmap.classify.naming import Naming

WHOLE_AREA = -1


@dataclass(frozen=True)
class Job:
    """What all tiles share. `namings` is by site."""

    method: Delineator | None = None
    outlines: bool = False
    namings: dict[str, Naming] = field(default_factory=dict)


@dataclass(frozen=True)
class Task:
    """A tile, and the files for the results that are wanted of it.

    `given` holds the user's crowns with the scenes that they lie on, in place of delineation.
    """

    tile: Tile
    crowns: Path | None = None
    species: Path | None = None
    cover: Path | None = None
    given: tuple[tuple[Scene, gpd.GeoDataFrame], ...] = ()

    @property
    def files(self) -> list[Path]:
        return [file for file in (self.crowns, self.species, self.cover) if file]


def do_task(job: Job, task: Task) -> None:
    """Write whichever of the task's files are missing."""
    tile, parts = task.tile, task.given
    if job.method and task.crowns:
        kept = task.crowns.exists()
        crowns = read_kept_crowns(task.crowns, tile.scene.crs) if kept else _delineate(job.method, job.outlines, tile)
        if not kept:
            _keep(pd.DataFrame(crowns.to_wkb()), task.crowns)
        if task.cover and not task.cover.exists():
            write_json(task.cover, measure_cover(tile, crowns))
        parts = ((tile.scene, crowns),)
    if task.species and not task.species.exists():
        species = _name(job.namings[tile.scene.site], parts)
        _keep((species.join(_tops(parts).add_prefix("t:")) if task.given else species).reset_index(), task.species)


def _keep(table: pd.DataFrame, path: Path) -> None:
    with atomic(path) as scratch:
        table.to_feather(scratch)


def read_kept_crowns(path: Path, crs: str | None) -> gpd.GeoDataFrame:
    """The crowns that a task wrote."""
    table = pd.read_feather(path)
    return gpd.GeoDataFrame(table, geometry=gpd.array.from_wkb(table["geometry"].to_numpy(object)), crs=crs)


def _delineate(method: Delineator, outlines: bool, tile: Tile) -> gpd.GeoDataFrame:
    crowns = method.delineate(tile.scene, tile.core, outlines=outlines)
    if tile.zones is None:
        return crowns
    wanted = shapely.union_all(list(tile.zones.values()))
    return crowns[shapely.intersects_xy(wanted, crowns["top_x"], crowns["top_y"])].reset_index(drop=True)


def _name(naming: Naming, parts: tuple[tuple[Scene, gpd.GeoDataFrame], ...]) -> pd.DataFrame:
    """By id: the species columns, then columns 'p:' for probabilities, 'r:' for reflectance and 'f:' for the rest."""
    from crownmap.classify.features import feature_table, read_samples

    wavelengths, needs = naming.classifier.wavelengths, naming.classifier.needs
    samples = concatenated([read_samples(scene, crowns, wavelengths, needs) for scene, crowns in parts]).pooled()
    columns, probabilities = naming.name(samples)
    reflectance, others = feature_table(samples)
    numbers = [probabilities.add_prefix("p:"), reflectance.add_prefix("r:"), others.add_prefix("f:")]
    return pd.concat([columns, *(table.astype(np.float32) for table in numbers)], axis=1).rename_axis(ID)


def _tops(parts: tuple[tuple[Scene, gpd.GeoDataFrame], ...]) -> pd.DataFrame:
    """By id, the height and top of the user's crowns, measured as the detector's are."""
    from crownmap.delineate.detector.shapes import tops_in_boxes

    tables = []
    for scene, crowns in parts:
        boxes = boxes_of(crowns)
        grid = Grid.covering(enclosing(boxes), scene.height_cell)
        tops, heights = tops_in_boxes(boxes, scene.read_height(grid), grid)
        tables.append(
            pd.DataFrame({"height_m": heights.round(2), "top_x": tops[:, 0], "top_y": tops[:, 1]}, crowns[ID])
        )
    table = pd.concat(tables).sort_values("height_m", ascending=False)
    return table[~table.index.duplicated()]


def prefixed(species: pd.DataFrame, prefix: str) -> pd.DataFrame:
    """One group of the columns that a task wrote, under their own names."""
    names = [name for name in species if name.startswith(prefix)]
    return species[names].set_axis([name[len(prefix) :] for name in names], axis=1)


def measure_cover(tile: Tile, crowns: gpd.GeoDataFrame) -> dict[int, list[float]]:
    """For the tile and each zone in it, the square metres with data and those under canopy.

    Canopy is height of 2 m or more; where there is no height, the area of the crowns, a box counting as its ellipse.
    """
    from rasterio.features import rasterize
    from rasterio.transform import from_origin

    scene = tile.scene
    grid = Grid.covering(overlap(tile.core, scene.bounds) or tile.core, scene.height_cell)
    x, y = grid.centres(*np.indices(grid.shape))
    heights = scene.read_height(grid)
    mapped = (x >= tile.core[0]) & (x < tile.core[2]) & (y >= tile.core[1]) & (y < tile.core[3])
    canopy, unmeasured = (heights >= MIN_TREE_HEIGHT).astype(float), mapped & np.isnan(heights)
    if unmeasured.any():
        seen = scene.read_rgb(grid)[0] if scene.files("rgb") else scene.read_reflectance(grid, [800])[0]
        mapped &= ~(unmeasured & np.isnan(seen))
        if len(crowns) and (mapped & unmeasured).any():
            under = rasterize(
                crowns.geometry,
                grid.shape,
                transform=from_origin(grid.left, grid.top, grid.resolution, grid.resolution),
            )
            boxes = np.allclose(crowns.area, crowns.envelope.area)
            canopy[unmeasured] = under[unmeasured] * (np.pi / 4 if boxes else 1)
    inside = {zone: mapped & shapely.intersects_xy(shape, x, y) for zone, shape in (tile.zones or {}).items()}
    inside[WHOLE_AREA] = mapped if tile.zones is None else np.any(list(inside.values()), axis=0)
    return {
        zone: [grid.resolution**2 * float(v.sum()) for v in (cells, canopy[cells])] for zone, cells in inside.items()
    }


def build_surfaces(_: None, item: tuple[PointSource, str | None]) -> None:
    """Turn a point file into rasters once, before tiles ask for them side by side."""
    item[0].surfaces(item[1])


def survey_canopy(shared: tuple[Delineator, np.ndarray, tuple[str, ...]], window: Scene) -> Samples:
    """The samples of the crowns that the detector finds in a small window."""
    from crownmap.classify.features import read_samples

    detector, wavelengths, needs = shared
    # Points and RGB cost far more to read than they add here.
    crowns = detector.delineate(window.only(["hsi", "chm" if window.files("chm") else "rgb"]))
    return read_samples(window.only(["hsi"]), crowns, wavelengths, needs)
