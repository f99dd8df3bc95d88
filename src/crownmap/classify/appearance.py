"""A crown's structure and colour, alone and against its surroundings."""

import numpy as np
from scipy import ndimage

from crownmap.classify.cover import Cover
from crownmap.scene.grid import Grid
from crownmap.scene.scene import Scene

STRUCTURE = (
    "height",
    "log_height",
    "prominence",
    "below_peak",
    "roughness",
    "cover",
    "spread",
    "log_area",
    "log_width",
)
COLOUR = ("brightness", "red", "green", "blue", "fine_texture", "coarse_texture")
COLOUR_NAMES = (*COLOUR, *(f"{name}_contrast" for name in COLOUR))


def _blurred(values: np.ndarray, size: int) -> np.ndarray:
    """The local mean of what is not NaN."""
    known = np.isfinite(values)
    if known.all():
        return ndimage.uniform_filter(values, size)
    share = ndimage.uniform_filter(known.astype(values.dtype), size)
    return ndimage.uniform_filter(np.where(known, values, 0), size) / np.where(known, share, np.nan)


def structure_features(heights: np.ndarray, cover: Cover, bounds: np.ndarray) -> np.ndarray:
    """A row for each crown, with the columns of STRUCTURE."""
    heights = heights.astype(float)
    layers = [
        heights,
        np.log1p(heights),
        heights - _blurred(heights, 11),
        heights - ndimage.maximum_filter(np.nan_to_num(heights), 5),
        np.log(abs(heights - _blurred(heights, 3)) + 0.1),
        _blurred(np.clip(heights - 1.5, 0, 1), 11),
        heights**2,
    ]
    means = cover.mean(np.stack(layers, axis=-1).reshape(-1, len(layers)))
    means[:, -1] = np.sqrt(np.maximum(means[:, -1] - means[:, 0] ** 2, 0))
    sides = bounds[:, 2:] - bounds[:, :2]
    return np.column_stack([means, np.log(sides.prod(axis=1) + 1), np.log(sides.max(axis=1) + 0.5)])


def colour_features(scene: Scene, grid: Grid, cover: Cover) -> np.ndarray:
    """A row for each crown, with the columns of COLOUR_NAMES."""
    if not scene.near(grid.bounds).files("rgb"):
        return np.full((cover.crowns, len(COLOUR_NAMES)), np.nan)

    def per_metre(values: np.ndarray) -> np.ndarray:
        rows = values.reshape(grid.height, 5, -1).sum(axis=1, dtype=float)
        return np.add.reduce([rows[:, start::5] for start in range(5)]) / 25

    colours = scene.read_rgb(Grid(grid.left, grid.top, 0.2, grid.width * 5, grid.height * 5))
    grey = colours.mean(axis=0)
    smooth, brightness = _blurred(grey, 3), per_metre(grey)
    textures = [np.log(per_metre(abs(detail)) + 1e-3) for detail in (grey - smooth, smooth - _blurred(grey, 9))]
    layers = [brightness, *(per_metre(band) / (brightness + 0.02) for band in colours), *textures]
    layers += [layer - _blurred(layer, 13) for layer in layers]
    return cover.mean(np.stack(layers, axis=-1).reshape(-1, len(layers)))
