"""A large site's pictures at every scale, cut along the tiles of the page's map.

Each ground tile is drawn and encoded once, by its worker. The browser joins the pieces, so none is ever encoded again.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from PIL import Image

from crownmap.base.crs import Bounds
from crownmap.report.pictures import LAYERS, Picture, View, data_url, layers_of, picture
from crownmap.scene.grid import Grid, area, overlap
from crownmap.scene.scene import Scene

TILE_PIXELS = 1024  # a few thousand files for 100 km²
# Pixels are powers of two in metres, as the map's zooms are. A quarter of a metre still shows where a crown ends.
_FINEST_M = {"rgb": 0.25, "false": 1.0, "height": 1.0}
_FINEST_OVERVIEW_M, _OVERVIEW_PIXELS = 4.0, 8e6
_QUALITY = 70


def overview_sizes(views: Sequence[View]) -> dict[str, float]:
    """The pixel in metres of the level that the page itself holds."""
    needed = math.sqrt(sum(area(view.bounds) for view in views) / _OVERVIEW_PIXELS)
    return dict.fromkeys(LAYERS, max(2.0 ** math.ceil(math.log2(needed)), _FINEST_OVERVIEW_M))


def draw_pyramids(scene: Scene, bounds: Bounds, overview: Mapping[str, float]) -> list[Picture]:
    """Each layer's overview within bounds, with all `finer` levels. The sensors are read once, for the finest."""
    pictures = []
    for layer in layers_of(scene):
        native = scene.colour_resolution if layer == "rgb" else 0
        finest = 2.0 ** math.floor(math.log2(np.clip(native, _FINEST_M[layer], overview[layer])))
        grid = Grid.covering(bounds, finest)
        level, pieces = Picture(layer, grid, picture(scene, layer, grid)), list[dict[str, Any]]()
        while level.grid.resolution < overview[layer]:
            pieces += _cut(level)
            level = _halved(level)
        pictures.append(replace(level, finer=pieces))
    return pictures


def _cut(level: Picture) -> Iterator[dict[str, Any]]:
    """The part on each tile, with its bounds on the map. Tiles are numbered as Leaflet does, with rows going south."""
    side, bounds = TILE_PIXELS * level.grid.resolution, level.grid.bounds
    columns, rows = (range(int(bounds[axis] // side), math.ceil(bounds[axis + 2] / side)) for axis in (0, 1))
    for x, y in product(columns, rows):
        part = overlap(bounds, (x * side, y * side, (x + 1) * side, (y + 1) * side))
        if part and (pixels := level.within(part))[..., 3].any():
            zoom = -round(math.log2(level.grid.resolution))
            yield {
                "zoom": zoom,
                "x": x,
                "y": -y - 1,
                "bounds": list(map(float, part)),
                "url": data_url(pixels, _QUALITY),
            }


def _halved(level: Picture) -> Picture:
    grid = Grid.covering(level.grid.bounds, 2 * level.grid.resolution)
    even = Grid(grid.left, grid.top, level.grid.resolution, 2 * grid.width, 2 * grid.height)
    padded = Picture(level.layer, even, np.zeros((*even.shape, 4), np.uint8))
    padded.within(level.grid.bounds)[:] = level.pixels
    pixels = np.array(Image.fromarray(padded.pixels).reduce(2))
    pixels[..., 3] = (pixels[..., 3] > 0) * np.uint8(255)  # a pixel that two ground tiles share would be a pale seam
    return Picture(level.layer, grid, pixels)
