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
# Trained models rest on these, so none can change without a new model format.
_FINE = 5  # colour pixels a metre
_STAND_M, _PEAK_M, _SMOOTH_M = 11, 5, 3  # windows of height: the neighbouring crowns, one crown, its branches
_CANOPY_FROM_M = 1.5  # cover rises from 0 here to 1 a metre higher
_TWIG_PIXELS, _BRANCH_PIXELS = 3, 9  # windows of the two textures
_SURROUNDINGS_M = 13  # the window that colour is contrasted with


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
        heights - _blurred(heights, _STAND_M),
        heights - ndimage.maximum_filter(np.nan_to_num(heights), _PEAK_M),
        np.log(abs(heights - _blurred(heights, _SMOOTH_M)) + 0.1),
        _blurred(np.clip(heights - _CANOPY_FROM_M, 0, 1), _STAND_M),
        heights**2,
    ]
    means = cover.mean(np.stack(layers, axis=-1).reshape(-1, len(layers)))
    means[:, -1] = np.sqrt(np.maximum(means[:, -1] - means[:, 0] ** 2, 0))
    sides = bounds[:, 2:] - bounds[:, :2]
    return np.column_stack([means, np.log(sides.prod(axis=1) + 1), np.log(sides.max(axis=1) + 0.5)])


def read_colours(scene: Scene, grid: Grid) -> np.ndarray | None:
    """RGB at 20 cm on the bounds of a 1 m grid; None where there is none."""
    if not scene.near(grid.bounds).files("rgb"):
        return None
    return scene.read_rgb(Grid(grid.left, grid.top, 1 / _FINE, grid.width * _FINE, grid.height * _FINE))


def colour_features(colours: np.ndarray | None, grid: Grid, cover: Cover) -> np.ndarray:
    """A row for each crown, with the columns of COLOUR_NAMES."""
    if colours is None:
        return np.full((cover.crowns, len(COLOUR_NAMES)), np.nan)

    def per_metre(values: np.ndarray) -> np.ndarray:
        rows = values.reshape(grid.height, _FINE, -1).sum(axis=1, dtype=float)
        return np.add.reduce([rows[:, start::_FINE] for start in range(_FINE)]) / _FINE**2

    grey = colours.mean(axis=0)
    smooth, brightness = _blurred(grey, _TWIG_PIXELS), per_metre(grey)
    textures = [
        np.log(per_metre(abs(detail)) + 1e-3) for detail in (grey - smooth, smooth - _blurred(grey, _BRANCH_PIXELS))
    ]
    layers = [brightness, *(per_metre(band) / (brightness + 0.02) for band in colours), *textures]
    layers += [layer - _blurred(layer, _SURROUNDINGS_M) for layer in layers]
    return cover.mean(np.stack(layers, axis=-1).reshape(-1, len(layers)))
