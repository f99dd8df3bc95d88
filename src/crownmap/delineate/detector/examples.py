"""Annotated ground, read once into arrays for training."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product

import numpy as np

from crownmap.delineate.detector.inputs import MULTIPLE, RESOLUTION, coarse_grid, spectral_indices
from crownmap.scene.scene import Scene
from crownmap.score.boxes import box_area, intersect

_MAX_SIDE_M = 52.0


@dataclass(frozen=True)
class Example:
    """One annotated patch. `heights` has a layer for each source of height; boxes and extent are in pixels."""

    colour: np.ndarray
    heights: np.ndarray
    spectral: np.ndarray
    boxes: np.ndarray
    extent: np.ndarray
    simulated: bool = False

    @cached_property
    def sensors(self) -> np.ndarray:
        """Whether it has colour, height and spectra."""
        return np.array([np.isfinite(layer).any() for layer in (self.colour, self.heights, self.spectral)])

    @cached_property
    def weight(self) -> float:
        """How often it is drawn: by the root of its boxes, so that neither dense nor open stands swamp the other,
        and more often where it has more sets of sensors to teach.
        """
        return math.sqrt(len(self.boxes)) * (2.5 if self.sensors[2] else 1)


def examples_from(scene: Scene, boxes: np.ndarray) -> Iterator[Example]:
    """Cut a scene into patches. Patches without a box are left out: unannotated is not treeless."""
    west, south, east, north = scene.bounds
    across, up = (np.linspace(a, b, math.ceil((b - a) / _MAX_SIDE_M) + 1) for a, b in ((west, east), (south, north)))
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    annotated = np.histogram2d(centres[:, 0], centres[:, 1], bins=[across, up])[0].ravel() > 0
    for has_boxes, ((left, right), (bottom, top)) in zip(annotated, product(pairwise(across), pairwise(up))):
        if not has_boxes:
            continue
        patch = replace(scene, bounds=(left, bottom, right, top))
        grid = patch.grid(RESOLUTION, multiple=MULTIPLE)
        coarse = coarse_grid(grid)
        sources = [sensor for sensor in ("las", "chm") if patch.files(sensor)] or ["chm"]
        yield Example(
            colour=patch.read_rgb(grid),
            heights=np.stack([patch.only([sensor]).read_height(coarse) for sensor in sources]),
            spectral=spectral_indices(patch, coarse),
            boxes=grid.to_pixels(boxes[box_area(intersect(boxes, np.array(patch.bounds))) > 0]),
            extent=grid.to_pixels(np.array([patch.bounds]))[0],
        )
