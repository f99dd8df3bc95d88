"""A scene's sensors as arrays with their place on the map, for work in Python."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from affine import Affine

from crownmap.base.crs import Bounds
from crownmap.base.errors import CrownmapError
from crownmap.scene.grid import Grid, overlap

if TYPE_CHECKING:
    from crownmap.scene.scene import Scene

MAX_VALUES = 500_000_000  # 2 GB as float32
_SENSOR_LAYERS = {"hsi": "reflectance", "chm": "height", "las": "height"}
_TERRAIN_CELL_M = 1.0
_AS_STORED_NM = 0.01  # a width under any sensor's, so that no bands are averaged


@dataclass(frozen=True)
class Raster:
    """What `Scene.read` gives.

    Attributes
    ----------
    values : numpy.ndarray
        float32 (band, row, column), north up, with NaN where there is no data.
    transform : affine.Affine
        From columns and rows to map coordinates, as rasterio takes it.
    crs : str or None
        The scene's.
    bounds : tuple of float
        West, south, east and north.
    wavelengths : tuple of float
        Of each band of reflectance, in nm; empty for other layers.
    """

    values: np.ndarray = field(repr=False)
    transform: Affine = field(repr=False)
    crs: str | None
    bounds: Bounds
    wavelengths: tuple[float, ...] = field(default=(), repr=False)


def read_layer(scene: "Scene", layer: str, resolution: float | None, bounds: Bounds | None) -> Raster:
    """See `Scene.read`."""
    layer = _SENSOR_LAYERS.get(layer, layer)
    has = {
        "rgb": scene.files("rgb"),
        "near_infrared": scene.has_near_infrared,
        "reflectance": scene.files("hsi"),
        "height": scene.has_height,
        "terrain": scene.has_terrain,
    }
    if not has.get(layer):
        raise CrownmapError(f"{scene.name} has no layer '{layer}'. It has {', '.join(filter(has.get, has))}.")
    grid = _grid(scene, layer, resolution, bounds)
    wavelengths = scene.files("hsi")[0].wavelengths if layer == "reflectance" else ()
    if (count := grid.width * grid.height * (len(wavelengths) or (3 if layer == "rgb" else 1))) > MAX_VALUES:
        raise CrownmapError(
            f"That is {count:,} values of {scene.name}, past the limit of {MAX_VALUES:,}. "
            "Give smaller bounds or a coarser resolution."
        )
    values = (
        scene.read_reflectance(grid, wavelengths, width=_AS_STORED_NM)
        if wavelengths
        else getattr(scene, f"read_{layer}")(grid)
    )
    transform = Affine(grid.resolution, 0, grid.left, 0, -grid.resolution, grid.top)
    return Raster(values.reshape(-1, *grid.shape), transform, scene.crs, grid.bounds, wavelengths)


def as_bounds(given: Any) -> Bounds:
    """From any four numbers, such as a GeoDataFrame's `total_bounds`."""
    try:
        west, south, east, north = map(float, given)
    except (TypeError, ValueError) as error:
        raise CrownmapError("Bounds are four numbers: west, south, east and north.") from error
    return west, south, east, north


def _grid(scene: "Scene", layer: str, resolution: float | None, bounds: Bounds | None) -> Grid:
    if resolution is not None and not (math.isfinite(resolution) and resolution > 0):
        raise CrownmapError(f"The resolution must be a positive number of metres, not {resolution}.")
    within = scene.bounds if bounds is None else overlap(as_bounds(bounds), scene.bounds)
    if not within:
        raise CrownmapError(f"The bounds {bounds} miss {scene.name}, which has {scene.bounds} in its CRS.")
    if resolution or layer == "terrain":
        return Grid.covering(within, resolution or _TERRAIN_CELL_M)
    if layer == "height":
        return scene.height_grid(within)
    first = scene.files("hsi" if layer == "reflectance" else "rgb")[0]
    pixels = first.pixels(scene.crs)
    if pixels:
        return Grid.covering(within, pixels.resolution, origin=(pixels.left, pixels.top))
    return Grid.covering(within, round(first.resolution(scene.crs), 4))
