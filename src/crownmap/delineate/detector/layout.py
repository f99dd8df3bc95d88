"""What the network takes and gives: colour in pixels of 12.5 cm, and all else in cells of four by four pixels."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Layout:
    """The grids of one generation of networks. A model file names its own."""

    number: int
    cell: float  # metres
    stride: int  # pixels along a cell's side
    max_reach: int  # cells from a crown's centre to its side
    inside: int | None = None  # the output that outlines follow
    canopy: int | None = None  # the output that marks canopy


COARSE_SCALE = 2  # coarse imagery is read on cells this much wider: finer ones would show no more of it
MULTIPLE = 8  # the network's coarsest stride in cells, which windows align to
# The outputs for each cell: a crown's centre is here; its box is right; the distances to that box's left, top, right
# and bottom; the cell lies within an outline; it is canopy; and its height as a share of the tallest nearby.
CENTRE, QUALITY, SIDES, INSIDE, CANOPY, RELIEF = 0, 1, slice(2, 6), 6, 7, 8
OUTPUTS = 9
CURRENT = Layout(3, 0.5, 4, 36, INSIDE, CANOPY)
LAYOUTS = {1: Layout(1, 0.4, 2, 35), 2: Layout(2, 0.4, 2, 40, 7, 7), 3: CURRENT}
CELL, STRIDE = CURRENT.cell, CURRENT.stride
MIN_THRESHOLD = 0.05
DESCRIPTION_LENGTH = 64
DESCRIPTION_CELLS = 4  # along the side of the squares that are described
TRUNK_SQUARES = 20  # of those, along the side of the windows that the trunk sees
WAVELENGTHS = (550.0, 670.0, 720.0, 800.0, 1650.0, 2200.0)
INDICES = 6
LAYER_NAMES = ("colour", "height", "spectral", "greenness")
_HEIGHT_STEPS_PER_M = 64
_SOFT_FROM_M, _COARSE_FROM_M = 0.25, 0.45


@dataclass(frozen=True)
class Layers:
    """The network's inputs for one window, each as (band, row, column). NaN marks a missing sensor."""

    colour: np.ndarray
    height: np.ndarray
    spectral: np.ndarray
    greenness: np.ndarray
    coarse: bool = False

    def present(self) -> np.ndarray:
        """For each cell, a bit for each of `LAYER_NAMES` that has data there."""
        stride = self.colour.shape[-1] // self.height.shape[-1]
        firsts = self.colour[0, ::stride, ::stride], self.height[0], self.spectral[0], self.greenness[0]
        bits = np.zeros(firsts[0].shape, np.uint8)
        for bit, first in enumerate(firsts):
            bits |= np.isfinite(first).view(np.uint8) << bit
        return bits

    def feeds(self) -> dict[str, np.ndarray]:
        """As a batch of one. The hints say whether cells are coarse, and whether to draw boxes as volunteers do."""
        hints = np.array([self.coarse, False], np.float32).reshape(1, 2, 1, 1)
        # Resampling differs in the last bit at the seams of files, and a network in 8 bits would magnify that.
        height = np.round(self.height[None] * _HEIGHT_STEPS_PER_M) / _HEIGHT_STEPS_PER_M
        return {name: getattr(self, name)[None] for name in LAYER_NAMES} | {"height": height, "hints": hints}


def sharpness(pixel: float) -> str:
    """The range that an image's pixel size in metres falls in: 'sharp', 'soft' or 'coarse'."""
    return "sharp" if pixel < _SOFT_FROM_M else "soft" if pixel < _COARSE_FROM_M else "coarse"
