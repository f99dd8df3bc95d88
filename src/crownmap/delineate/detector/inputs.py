"""What the network sees: colour in pixels of 20 cm, or 40 cm for coarse images, and all else in cells of two by two."""

from dataclasses import dataclass

import numpy as np

from crownmap.scene.grid import Grid
from crownmap.scene.scene import Scene

RESOLUTION = 0.2
COARSE_RESOLUTION = 0.4  # finer pixels would show no more of a coarse image, at four times the cost
STRIDE = 2  # pixels along the side of an output cell
CELL = RESOLUTION * STRIDE
MULTIPLE = 16  # the network's coarsest stride, which windows align to
OUTPUTS = 8
CANOPY = 7  # the output that marks canopy
WAVELENGTHS = (550.0, 670.0, 720.0, 800.0, 1650.0, 2200.0)
INDICES = 6
LAYER_NAMES = ("colour", "height", "spectral", "greenness")
_BAND_WIDTH_NM = 120.0  # broad bands look alike from any spectrometer
_SOFT_FROM_M, _COARSE_FROM_M = 0.25, 0.45
_DARKEST = 0.02  # of red and near infrared together: below it their ratio is noise


@dataclass(frozen=True)
class Layers:
    """The network's inputs for one window, each as (band, row, column). NaN marks a missing sensor."""

    colour: np.ndarray
    height: np.ndarray
    spectral: np.ndarray
    greenness: np.ndarray

    @classmethod
    def read(cls, scene: Scene, grid: Grid, *, infrared: bool = True) -> "Layers":
        cells, colour = cell_grid(grid), scene.read_rgb(grid)
        greenness = np.full((1, *cells.shape), np.nan, np.float32)
        if infrared and scene.has_near_infrared:
            red = colour[0].reshape(cells.height, STRIDE, cells.width, STRIDE).mean(axis=(1, 3))
            greenness[0] = greenness_of(red, scene.read_near_infrared(cells))
        return cls(colour, scene.read_height(cells)[None], spectral_indices(scene, cells), greenness)

    def present(self) -> np.ndarray:
        """For each cell, a bit for each of `LAYER_NAMES` that has data there."""
        firsts = self.colour[0, ::STRIDE, ::STRIDE], self.height[0], self.spectral[0], self.greenness[0]
        bits = np.zeros(firsts[0].shape, np.uint8)
        for bit, first in enumerate(firsts):
            bits |= np.isfinite(first).view(np.uint8) << bit
        return bits


def sharpness(pixel: float) -> str:
    """The range that an image's pixel size in metres falls in: 'sharp', 'soft' or 'coarse'."""
    return "sharp" if pixel < _SOFT_FROM_M else "soft" if pixel < _COARSE_FROM_M else "coarse"


def is_coarse(scene: Scene) -> bool:
    """Whether the whole scene is coarse imagery and nothing else."""
    return scene.all_sensors == ("rgb",) and sharpness(scene.colour_resolution) == "coarse"


def cell_grid(grid: Grid) -> Grid:
    """The output's grid over the same ground."""
    return Grid(grid.left, grid.top, grid.resolution * STRIDE, grid.width // STRIDE, grid.height // STRIDE)


def greenness_of(red: np.ndarray, near_infrared: np.ndarray) -> np.ndarray:
    """NDVI from a camera's own values."""
    return (near_infrared - red) / np.maximum(near_infrared + red, _DARKEST)


def spectral_indices(scene: Scene, grid: Grid) -> np.ndarray:
    """NDVI, then the logarithms of near-infrared brightness and of four band ratios that tell species apart."""
    if not scene.files("hsi"):
        return np.full((INDICES, *grid.shape), np.nan, np.float32)
    green, red, edge, near, short, shorter = np.maximum(
        scene.read_reflectance(grid, WAVELENGTHS, width=_BAND_WIDTH_NM), 0.003
    )
    ratios = np.log([near, green / red, edge / near, short / near, shorter / short])
    return np.concatenate([((near - red) / (near + red))[None], ratios])
