"""The canopy height of a simulated orchard at two dates, with planted changes."""

import numpy as np
from helpers import write_raster
from rasterio.transform import from_origin

WEST, SOUTH, GROWTH_M, SHIFT = 500_000, 4_000_000, 0.9, (2.0, -1.0)
_RANDOM = np.random.default_rng(0)
_PLACES = np.mgrid[8:60:10, 8:60:10].reshape(2, -1).T + _RANDOM.integers(-3, 4, (36, 2)) / 2 + 0.25 + (WEST, SOUTH)
# Rows of x, y and height.
TREES = np.column_stack([np.delete(_PLACES, [9, 22], axis=0), _RANDOM.uniform(12, 22, 34)])
PLANTED = np.column_stack([_PLACES[[9, 22]], [5, 6]])
FELLED = [7, 14, 26]


def canopy(*, later=False):
    """64 m of heights, and their transform. The later flight shows everything `SHIFT` metres off."""
    trees = np.vstack([np.delete(TREES, FELLED, axis=0) + np.array([0, 0, GROWTH_M]), PLANTED]) if later else TREES
    x, y = np.meshgrid(WEST + np.arange(0.25, 64, 0.5), SOUTH + np.arange(63.75, 0, -0.5))
    east, north, height = (trees + np.array([*SHIFT, 0]) * later).T[..., None, None]
    out = np.hypot(x - east, y - north) / 3
    heights = np.where(out < 1, height - 2.5 * out**2, 0).max(axis=0, keepdims=True)
    return heights.astype(np.float32), from_origin(WEST, SOUTH + 64, 0.5, 0.5)


def write_dates(folder):
    """The folders of 2018 and of 2021."""
    return [write_raster(folder / year / "chm.tif", *canopy(later=year == "2021")).parent for year in ("2018", "2021")]
