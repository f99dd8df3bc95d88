"""The step that finds a tile's crowns."""

from dataclasses import dataclass
from typing import Any

import geopandas as gpd
import pandas as pd
import pyarrow as pa
import shapely

from crownmap.delineate.method import Delineator
from crownmap.engine.engine import Engine
from crownmap.engine.steps import Step
from crownmap.engine.tiles import Tile, check_tile_size
from crownmap.mapping.checking import warn_of_problems
from crownmap.mapping.planning import ground_tiles, zones_key, zones_of
from crownmap.mapping.zones import Zones
from crownmap.scene.scene import Scene
from crownmap.scene.source import SENSORS


@dataclass(frozen=True)
class FindCrowns(Step[gpd.GeoDataFrame]):
    """The crowns whose tops lie in a ground tile's core and zones."""

    name = "crowns"
    method: Delineator
    outlines: bool = False
    tile_size: float | None = None

    def check(self, scenes: list[Scene]) -> None:
        """Refuse, before any work, what could only fail."""
        if self.tile_size is not None:
            check_tile_size(self.tile_size)
        for scene in scenes:
            self.method.check(scene)

    def tiles(self, engine: Engine, zones: Zones | None, *, buffer: float = 0, all_sensors: bool = False) -> list[Tile]:
        """Tiles for this step, and for later ones that need `buffer` and may read `all_sensors`."""
        wanted = (lambda scene, bounds: bool(zones.around(bounds, scene.crs))) if zones else None
        engine.read_points(wanted)
        if all_sensors or {"rgb", "hsi"} & set(self.reads):
            from crownmap.mapping.aligning import align_sensors

            align_sensors(engine, wanted)
        size = self.tile_size or self.method.tile_size
        tiles = ground_tiles(engine.scenes, size, max(self.method.buffer, buffer), zones)
        warn_of_problems(engine, SENSORS if all_sensors else self.reads, zones)
        return tiles

    @property
    def reads(self) -> tuple[str, ...]:
        return self.method.sensors

    def sensors(self, tile: Tile) -> tuple[str, ...]:
        return self.reads

    def settings(self, tile: Tile) -> Any:
        return self.method.describe(), self.outlines, zones_key(tile)

    def run(self, tile: Tile, *earlier: Any) -> gpd.GeoDataFrame:
        crowns = self.method.delineate(tile.scene, tile.core, outlines=self.outlines)
        if (zones := zones_of(tile)) is None:
            return crowns
        wanted = shapely.union_all(list(zones.values()))
        return crowns[shapely.intersects_xy(wanted, crowns["top_x"], crowns["top_y"])].reset_index(drop=True)

    def to_table(self, result: gpd.GeoDataFrame) -> pa.Table:
        shapes = pa.array(shapely.to_wkb(result.geometry.to_numpy()), pa.binary())
        columns = pd.DataFrame(result).drop(columns="geometry")
        return pa.Table.from_pandas(columns, preserve_index=False, nthreads=1).append_column("geometry", shapes)

    def from_table(self, table: pa.Table, tile: Tile) -> gpd.GeoDataFrame:
        shapes = gpd.array.from_wkb(table["geometry"].to_numpy(), crs=tile.scene.crs)
        return gpd.GeoDataFrame(table.drop_columns("geometry").to_pandas(use_threads=False), geometry=shapes)
