"""The tiles of a job: all the ground or the user's zones of it, or the ground under given crowns."""

from collections.abc import Sequence
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crownmap.base.crs import Bounds
from crownmap.base.errors import CrownmapError
from crownmap.crowns.table import ID, boxes_of
from crownmap.delineate.detector.blocks import BLOCK_M
from crownmap.engine.engine import Engine
from crownmap.engine.tiles import Tile, tile_cores
from crownmap.pipeline.layers.zones import Zones
from crownmap.scene.grid import enclosing, grown, overlap
from crownmap.scene.scene import Scene

CROWN_TILE_M = 2 * BLOCK_M  # about 120 MB of reflectance
_ID_PRECISION_M = 0.01  # tops are rounded to this, so one on a zone's very edge must still fall in the core
Placed = Sequence[tuple[Scene, gpd.GeoDataFrame]]


def ground_tiles(scenes: Sequence[Scene], size: float, buffer: float, zones: Zones | None = None) -> list[Tile]:
    """The tiles that have data and, given zones, touch one. A tile's cargo is its parts of the zones, by number."""
    tiles = []
    for scene, core in tile_cores(scenes, size):
        parts = zones.around(core, scene.crs) if zones else None
        wanted = core if parts is None else parts and overlap(core, _around(list(parts.values())))
        if wanted and scene.has_data(wanted):
            tiles.append(Tile.of(scene, wanted, buffer, parts))
    if not tiles:
        raise CrownmapError("No polygon of the area of interest lies on the data. Check the file and its CRS.")
    return tiles


def _around(shapes: list[shapely.Geometry]) -> tuple[float, float, float, float]:
    return grown(enclosing(shapely.bounds(shapes)), _ID_PRECISION_M)


def zones_of(tile: Tile) -> dict[int, shapely.Geometry] | None:
    """The parts of the user's polygons in and around a ground tile's core; None where all the ground is mapped."""
    return tile.cargo


def zones_key(tile: Tile) -> dict[int, bytes] | None:
    """`zones_of`, as part of a step's key."""
    return tile.cargo and {zone: shape.wkb for zone, shape in tile.cargo.items()}


def crown_tiles(placed: Placed, size: float, buffer: float) -> list[Tile]:
    """A tile for each square that holds given crowns. All parts of a tree go with its first, wherever they lie.

    A tile's cargo is the crowns on each of its scenes.
    """
    rows = [
        pd.DataFrame(boxes_of(crowns)[:, :2] // size, columns=["x", "y"]).assign(
            id=crowns[ID].to_numpy(), scene=index, row=np.arange(len(crowns))
        )
        for index, (_, crowns) in enumerate(placed)
    ]
    if not rows:
        return []
    table = pd.concat(rows, ignore_index=True)
    table["square"] = table.groupby(["scene", "y", "x"]).ngroup()
    table["tile"] = table.groupby("id")["square"].transform("first")
    tiles = []
    for _, members in table.groupby("tile"):
        parts = [
            (placed[index][0], placed[index][1].iloc[own["row"]][[ID, "geometry"]])
            for index, own in members.groupby("scene")
        ]
        scenes = tuple(Tile.of(scene, enclosing(boxes_of(crowns)), buffer).scene for scene, crowns in parts)
        scene, crowns = placed[members["scene"].min()]
        core = enclosing(boxes_of(crowns.iloc[members["row"][members["square"] == members["tile"]]]))
        cargo = tuple(own for _, own in parts)
        tiles.append(replace(Tile.of(scene, core, buffer, cargo), scene=scenes[0], elsewhere=scenes[1:]))
    return tiles


def crowns_of(tile: Tile) -> Placed:
    """The scenes of a crown tile, each with its given crowns."""
    return list(zip(tile.scenes, tile.cargo))


def crowns_key(tile: Tile) -> list[tuple[list[str], bytes]]:
    """`crowns_of`, as part of a step's key."""
    return [(list(crowns[ID]), b"".join(crowns.geometry.to_wkb())) for crowns in tile.cargo]


def read_points_under(engine: Engine, placed: Placed) -> Placed:
    """Read the points and align the sensors near given crowns. Returns the crowns on the scenes as they then are."""
    from crownmap.pipeline.steps.aligning import align_sensors

    boxes = {scene.crs: shapely.STRtree([]) for scene in engine.scenes}
    for crs in {scene.crs for scene, _ in placed}:
        boxes[crs] = shapely.STRtree(np.concatenate([own.geometry.to_numpy() for s, own in placed if s.crs == crs]))

    def wanted(scene: Scene, bounds: Bounds) -> bool:
        return bool(len(boxes[scene.crs].query(shapely.box(*bounds))))

    engine.read_points(wanted)
    align_sensors(engine, wanted)
    return [(engine.now(scene), crowns) for scene, crowns in placed if len(crowns) and engine.now(scene).sources]
