"""What the network sees: colour at 20 cm, and height and spectral indices at 40 cm. NaN marks a missing sensor."""

import numpy as np

from crownmap.scene.grid import Grid
from crownmap.scene.scene import Scene

RESOLUTION = 0.2
STRIDE = 2  # pixels along the side of an output cell
MULTIPLE = 16  # the network's coarsest stride, which windows align to
WAVELENGTHS = (550.0, 670.0, 720.0, 800.0, 1650.0, 2200.0)
INDICES = 6
OUTPUTS = 8
CELL = RESOLUTION * STRIDE
COARSE_RESOLUTION = 0.4
_BAND_WIDTH_NM = 120.0  # broad bands look alike from any spectrometer


def coarse_grid(grid: Grid) -> Grid:
    """The 40 cm grid over the same ground."""
    return Grid(grid.left, grid.top, grid.resolution * 2, grid.width // 2, grid.height // 2)


def spectral_indices(scene: Scene, grid: Grid) -> np.ndarray:
    """NDVI, then the logarithms of near-infrared brightness and of four band ratios that tell species apart."""
    if not scene.files("hsi"):
        return np.full((INDICES, *grid.shape), np.nan, np.float32)
    green, red, edge, near, short, shorter = np.maximum(
        scene.read_reflectance(grid, WAVELENGTHS, width=_BAND_WIDTH_NM), 0.003
    )
    ratios = np.log([near, green / red, edge / near, short / near, shorter / short])
    return np.concatenate([((near - red) / (near + red))[None], ratios])
