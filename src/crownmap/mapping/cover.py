"""How much ground was mapped, and how much of it lies under canopy."""

from dataclasses import asdict, dataclass
from typing import Any

import geopandas as gpd
import numpy as np
import pyarrow as pa
import shapely

from crownmap.crowns.columns import our_columns
from crownmap.delineate.method import MIN_TREE_HEIGHT
from crownmap.engine.steps import Step
from crownmap.engine.tiles import Tile
from crownmap.mapping.planning import zones_key, zones_of
from crownmap.scene.grid import Grid

WHOLE_AREA = -1
_SEEN_AT_NM = 800  # any spectrometer has a band here


@dataclass(frozen=True)
class Ground:
    """Square metres of a zone, or of `WHOLE_AREA`, that have data, and of those the ones with a tree's height."""

    zone: int
    mapped_m2: float
    tall_m2: float


@dataclass(frozen=True)
class Cells:
    """Which cells of a grid were `mapped`, and which of those are as `tall` as a tree."""

    grid: Grid
    mapped: np.ndarray
    tall: np.ndarray


@dataclass(frozen=True)
class MapGround(Step[Cells]):
    """The cells whose centre lies in a tile's core and zones. Any grid's cover can be counted from them."""

    name = "cells"
    min_height: float = MIN_TREE_HEIGHT

    def sensors(self, tile: Tile) -> tuple[str, ...]:
        return "chm", "las", "rgb" if tile.scene.files("rgb") else "hsi"

    def settings(self, tile: Tile) -> Any:
        return zones_key(tile), self.min_height

    def run(self, tile: Tile, *earlier: Any) -> Cells:
        scene, (west, south, east, north), zones = tile.scene, tile.core, zones_of(tile)
        grid = scene.height_grid(tile.core)
        x, y = grid.centres(*np.indices(grid.shape, sparse=True))
        heights = scene.read_height(grid)
        mapped = ((x >= west) & (x < east)) & ((y >= south) & (y < north))
        if (mapped & np.isnan(heights)).any():
            seen = scene.read_rgb(grid)[0] if scene.files("rgb") else scene.read_reflectance(grid, [_SEEN_AT_NM])[0]
            mapped &= np.isfinite(heights) | np.isfinite(seen)
        if zones is not None:
            mapped &= shapely.intersects_xy(shapely.union_all(list(zones.values())), x, y)
        return Cells(grid, mapped, mapped & (heights >= self.min_height))

    def to_table(self, result: Cells) -> pa.Table:
        return pa.table({"mapped": result.mapped.ravel(), "tall": result.tall.ravel()})

    def from_table(self, table: pa.Table, tile: Tile) -> Cells:
        grid = tile.scene.height_grid(tile.core)
        return Cells(grid, *(column.to_numpy().reshape(grid.shape) for column in table.columns))


@dataclass(frozen=True)
class MeasureGround(Step[list[Ground]]):
    """The ground of a tile and of each zone in it, counted in cells whose centre lies there."""

    name = "ground"
    min_height: float = MIN_TREE_HEIGHT

    @property
    def follows(self) -> tuple[Step, ...]:
        return (MapGround(self.min_height),)

    def sensors(self, tile: Tile) -> tuple[str, ...]:
        return ()

    def settings(self, tile: Tile) -> Any:
        return None

    def run(self, tile: Tile, *earlier: Any) -> list[Ground]:
        (cells,) = earlier
        x, y = cells.grid.centres(*np.indices(cells.grid.shape, sparse=True))
        zones, area = zones_of(tile) or {}, cells.grid.resolution**2
        inside = {zone: cells.mapped & shapely.intersects_xy(shape, x, y) for zone, shape in zones.items()}
        inside[WHOLE_AREA] = cells.mapped
        return [Ground(zone, area * int(own.sum()), area * int(cells.tall[own].sum())) for zone, own in inside.items()]

    def to_table(self, result: list[Ground]) -> pa.Table:
        return pa.Table.from_pylist([asdict(ground) for ground in result])

    def from_table(self, table: pa.Table, tile: Tile) -> list[Ground]:
        return [Ground(**row) for row in table.to_pylist()]


def outline_areas(crowns: gpd.GeoDataFrame) -> np.ndarray:
    """The ground under each crown's outline; NaN for a box whose outline is unknown."""
    shapes = crowns.geometry.to_numpy()
    areas = shapely.area(shapes)
    drawn = np.where(np.isclose(areas, shapely.area(shapely.envelope(shapes))), np.nan, areas)
    known = crowns["crown_area_m2"].to_numpy(float) if "crown_area_m2" in our_columns(crowns) else drawn
    return np.where(np.isnan(known), drawn, known)


def crown_ground(crowns: gpd.GeoDataFrame) -> np.ndarray:
    """The square metres under each crown. A box whose outline is unknown counts as its ellipse."""
    areas = outline_areas(crowns)
    return np.where(np.isnan(areas), shapely.area(crowns.geometry.to_numpy()) * np.pi / 4, areas)
