"""Labelled ground, read once into arrays for training."""

from dataclasses import dataclass

import numpy as np

from crownmap.delineate.detector.labels import Labels


@dataclass(frozen=True)
class Example:
    """One labelled patch. Places are in metres east and south of its corner; layers but colour are on 40 cm cells."""

    size: tuple[float, float]
    labels: Labels
    colour: np.ndarray | None = None  # from `packed_colour`
    pixel: float = 0.1
    heights: np.ndarray | None = None  # a layer for each source of height
    spectral: np.ndarray | None = None
    greenness: np.ndarray | None = None
    open_ground: np.ndarray | None = None  # 1 where there is surely no canopy
    coarse: bool = False  # whether the network sees it at the coarse resolution
    simulated: bool = False

    @property
    def sensors(self) -> np.ndarray:
        """Whether it has colour, height and spectra."""
        return np.array([layer is not None for layer in (self.colour, self.heights, self.spectral)])


def packed_colour(colour: np.ndarray) -> np.ndarray:
    """(band, row, column) colour from 0 to 1 as (row, column, band) bytes, 0 where it is missing."""
    return np.nan_to_num((colour * 255).round().clip(1, 255)).astype(np.uint8).transpose(1, 2, 0).copy()
