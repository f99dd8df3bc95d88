"""Labelled ground, read once into arrays for training."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np

from crownmap.base.crs import Bounds
from crownmap.delineate.detector import inputs
from crownmap.delineate.detector.labels import Labels
from crownmap.scene.grid import Grid
from crownmap.scene.scene import Scene
from crownmap.score.boxes import box_area, intersect

_MAX_SIDE_M = 52.0
_MAX_COARSE_SIDE_M = 160.0  # cities have wide treeless blocks, which must be learnt too
_FINEST_PIXEL_M = inputs.RESOLUTION / 2  # leaves room to zoom in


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
    invented_heights: bool = False  # they may accompany the colour, but are no truth about the canopy
    plot: str = ""
    place: Bounds = (0, 0, 0, 0)  # on the map

    @property
    def sensors(self) -> np.ndarray:
        """Whether it has colour, height and spectra."""
        return np.array([layer is not None for layer in (self.colour, self.heights, self.spectral)])


def packed_colour(colour: np.ndarray) -> np.ndarray:
    """(band, row, column) colour from 0 to 1 as (row, column, band) bytes, 0 where it is missing."""
    return np.nan_to_num((colour * 255).round().clip(1, 255)).astype(np.uint8).transpose(1, 2, 0).copy()


def examples_from(scene: Scene, boxes: np.ndarray, *, complete: bool = True) -> Iterator[Example]:
    """Cut a scene into patches. A box with no extent is a point. Patches without a label are left out: unlabelled is
    not treeless.
    """
    west, south, east, north = scene.bounds
    side = _MAX_COARSE_SIDE_M if inputs.is_coarse(scene) else _MAX_SIDE_M
    across, up = (np.linspace(a, b, math.ceil((b - a) / side) + 1) for a, b in ((west, east), (south, north)))
    labels = Labels.drawn(boxes, complete=complete)
    x, y = labels.centres.T
    labelled = np.histogram2d(x, y, bins=[across, up])[0].ravel() > 0
    for has_labels, ((left, right), (bottom, top)) in zip(labelled, product(pairwise(across), pairwise(up))):
        if has_labels:
            yield _example(replace(scene, bounds=(left, bottom, right, top)), labels)


def _example(patch: Scene, labels: Labels) -> Example:
    west, south, east, north = patch.bounds

    def grid(pixel: float) -> Grid:
        return Grid.covering(patch.bounds, pixel, origin=(west, north))

    cells, pixel = grid(inputs.CELL), round(max(patch.colour_resolution, _FINEST_PIXEL_M), 2)
    labels = labels[box_area(intersect(labels.boxes, np.array(patch.bounds))) > 0]
    heights = [patch.only([sensor]).read_height(cells) for sensor in ("las", "chm") if patch.files(sensor)]
    greenness = None
    if patch.has_near_infrared:
        greenness = inputs.greenness_of(patch.read_rgb(cells)[:1], patch.read_near_infrared(cells))
    return Example(
        size=(east - west, north - south),
        labels=replace(labels, boxes=Grid(west, north, 1, 1, 1).to_pixels(labels.boxes)),
        colour=packed_colour(patch.read_rgb(grid(pixel))) if patch.files("rgb") else None,
        pixel=pixel,
        heights=np.stack(heights) if heights else None,
        spectral=inputs.spectral_indices(patch, cells) if patch.files("hsi") else None,
        greenness=greenness,
        coarse=inputs.is_coarse(patch),
        plot=patch.name,
        place=patch.bounds,
    )
