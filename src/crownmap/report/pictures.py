"""A scene's sensors as pictures."""

import base64
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from crownmap.base.crs import Bounds
from crownmap.scene.grid import Grid, area
from crownmap.scene.scene import Scene

LAYERS = {"rgb": "RGB", "false": "False colour", "height": "Canopy height"}
MAX_PICTURED_KM2 = 4
TALLEST_SHADE_M = 40
_PIXEL_BUDGET = 14_000_000  # of RGB in a page: about 6 MB
_PIECE_PIXELS = 1500


def layers_of(scene: Scene) -> list[str]:
    """The pictures that a scene can give."""
    has = {"rgb": scene.files("rgb"), "false": scene.files("hsi"), "height": scene.has_height}
    return [layer for layer in LAYERS if has[layer]]


def picture(scene: Scene, layer: str, grid: Grid) -> np.ndarray:
    """(row, column, RGBA) bytes, transparent where there is no data."""
    if layer == "rgb":
        channels = scene.read_rgb(grid)
    elif layer == "false":
        stretch = np.array([0.55, 0.2, 0.2], np.float32)[:, None, None]
        channels = (scene.read_reflectance(grid, (830, 660, 550)).clip(0) / stretch) ** 0.7
    else:
        # Grey leaves colour to the crowns.
        channels = np.repeat(0.12 + 0.88 * (scene.read_height(grid)[None] / TALLEST_SHADE_M) ** 0.8, 3, axis=0)
    bands = [np.nan_to_num(band * 255).clip(0, 255).astype(np.uint8) for band in channels]
    return np.dstack([*bands, np.isfinite(channels[0]) * np.uint8(255)])


def page_pictures(views: Sequence[tuple[Scene, Bounds]]) -> list[dict[str, list[dict[str, Any]]]]:
    """For each view, each layer's pieces as data URLs, with bounds in metres from the view's south-west corner."""
    total = sum(area(bounds) for _, bounds in views)
    if total > MAX_PICTURED_KM2 * 1e6:
        return [{} for _ in views]
    finest = max(math.ceil(math.sqrt(total / _PIXEL_BUDGET) * 10) / 10, 0.1)
    pictures = []
    for scene, bounds in views:
        sizes = {"rgb": finest, "false": 1.0, "height": max(scene.height_cell, 1.0 if total > 1e6 else 0.5)}
        grids = {layer: Grid.covering(bounds, sizes[layer]) for layer in layers_of(scene)}
        pictures.append({layer: _pieces(scene, layer, grid, bounds) for layer, grid in grids.items()})
    return pictures


def _pieces(scene: Scene, layer: str, grid: Grid, view: Bounds) -> list[dict[str, Any]]:
    pieces = []
    for row in range(0, grid.height, _PIECE_PIXELS):
        for column in range(0, grid.width, _PIECE_PIXELS):
            left, top = grid.left + column * grid.resolution, grid.top - row * grid.resolution
            size = min(grid.width - column, _PIECE_PIXELS), min(grid.height - row, _PIECE_PIXELS)
            part = Grid(left, top, grid.resolution, *size)
            pixels = picture(scene, layer, part)
            if pixels[..., 3].any():
                bounds = (np.array(part.bounds) - np.tile(view[:2], 2)).round(3).tolist()
                pieces.append({"url": _data_url(pixels), "bounds": bounds})
    return pieces


def _data_url(pixels: np.ndarray) -> str:
    """JPEG is far quicker to write; WebP is for pictures with holes."""
    kind, buffer = "jpeg" if pixels[..., 3].all() else "webp", io.BytesIO()
    image = Image.fromarray(pixels[..., :3] if kind == "jpeg" else pixels)
    image.save(buffer, kind, quality=75 if pixels.size > 1e6 else 88, method=0)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def figure_url(figure: Any) -> str:
    """A matplotlib figure as a data URL."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
