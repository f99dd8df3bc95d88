"""Cutting scenes into tiles that share out the ground exactly once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from crownmap.base.crs import Bounds
from crownmap.base.errors import CrownmapError
from crownmap.mapping.zones import Zones
from crownmap.scene.grid import grown, overlap
from crownmap.scene.scene import Scene

TILE_SIZES_M = (10.0, 2000.0)
MAX_TILES = 2_000_000


@dataclass(frozen=True)
class Tile:
    """It owns the trees whose tops lie in `core`. Its scene holds only the files within reach of that."""

    scene: Scene
    core: Bounds
    zones: dict[int, shapely.Geometry] | None = None  # the parts of the user's polygons in and around the core

    @property
    def km2(self) -> float:
        inside = overlap(self.core, self.scene.bounds)
        return shapely.box(*inside).area / 1e6 if inside else 0.0


def check_tile_size(size: float) -> float:
    """The size, if it is allowed."""
    if not TILE_SIZES_M[0] <= size <= TILE_SIZES_M[1]:
        raise CrownmapError(f"The tile size must be from {TILE_SIZES_M[0]:g} to {TILE_SIZES_M[1]:g} m, not {size:g}.")
    return size


def plan_tiles(scenes: Sequence[Scene], size: float, buffer: float, zones: Zones | None = None) -> list[Tile]:
    """The tiles that have data and, given zones, touch one."""
    if sum(scene.footprint.area for scene in scenes) / size**2 > MAX_TILES:
        raise CrownmapError(f"That would be more than {MAX_TILES:,} tiles. Raise --tile-size, or map part of the area.")
    tiles = []
    for scene in scenes:
        for core in _cores(scene, size):
            parts = zones.around(core, scene.crs) if zones else None
            if parts is not None:
                wanted = overlap(core, grown(shapely.union_all(list(parts.values())).bounds, 0.01)) if parts else None
                if not wanted:
                    continue
                core = wanted
            if scene.near(core).sources:
                # The margin covers the snapping of windows to grids, and each reader's own padding.
                tiles.append(Tile(scene.near(grown(core, buffer + 10)), core, parts))
    return tiles


def _cores(scene: Scene, size: float) -> Iterator[Bounds]:
    """Squares of a lattice that is fixed to the map, so that adding files moves no tile."""
    west, south, east, north = scene.bounds
    if max(east - west, north - south) <= size:
        yield grown(scene.bounds, 1)
        return
    cells: set[tuple[int, int]] = set()
    for left, bottom, right, top in scene.extents.clip([west, south] * 2, [east, north] * 2) / size:
        rows, columns = (range(math.floor(a + 1e-9), math.ceil(b - 1e-9)) for a, b in ((bottom, top), (left, right)))
        cells.update((row, column) for row in rows for column in columns)
    for row, column in sorted(cells):
        core = np.round(np.array([column, row, column + 1, row + 1]) * size, 3)
        # A top can lie on the scene's very edge.
        outward = np.r_[core[:2] <= (west, south), core[2:] >= (east, north)] * np.array([-1, -1, 1, 1])
        yield tuple((core + outward).tolist())


def survey_windows(
    scenes: Sequence[Scene], zones: Zones | None, *, side: float = 50.0, km2: float = 0.1
) -> list[Scene]:
    """Small windows with reflectance, scattered over the scenes by a hash of their place, up to a total area."""
    windows = []
    for scene in scenes:
        spectral = scene.only(["hsi"])
        for core in _cores(spectral, side) if spectral.sources else []:
            bounds = overlap(core, scene.bounds)
            if bounds and (not zones or zones.around(core, scene.crs)):
                windows.append((hash((round(core[0]), round(core[1]))) * 2654435761 % 2**32, bounds, scene))
    windows.sort(key=lambda window: window[:2])
    areas = np.cumsum([shapely.box(*bounds).area for _, bounds, _ in windows])
    chosen = windows[: np.searchsorted(areas, km2 * 1e6) + 1]
    return [replace(scene.near(bounds), bounds=bounds) for _, bounds, scene in chosen]
