"""Cutting a user's labelled scenes into examples."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import shapely

from crownmap.delineate.detector import inputs
from crownmap.delineate.detector.layout import CELL
from crownmap.delineate.detector.training.examples import OUTLINE_PIXEL_M, Example, packed_colour
from crownmap.delineate.detector.training.labels import Labels
from crownmap.scene.grid import Grid
from crownmap.scene.scene import Scene
from crownmap.score.boxes import box_area, intersect

_MAX_SIDE_M = 52.0
_MAX_COARSE_SIDE_M = 160.0  # cities have wide treeless blocks, which must be learnt too
_FINEST_PIXEL_M = 0.1  # leaves room to zoom in
_BOX_LIKE = 0.95  # of the least rectangle around it: a shape that fills as much is a box, not an outline


def examples_from(scene: Scene, shapes: np.ndarray, *, complete: bool = True) -> Iterator[Example]:
    """Patches with their outlines, boxes and points. Those without a label are left out: unlabelled is not treeless."""
    west, south, east, north = scene.bounds
    side = _MAX_COARSE_SIDE_M if inputs.is_coarse(scene) else _MAX_SIDE_M
    across, up = (np.linspace(a, b, math.ceil((b - a) / side) + 1) for a, b in ((west, east), (south, north)))
    labels = Labels.drawn(shapely.bounds(shapes), complete=complete)
    x, y = labels.centres.T
    labelled = np.histogram2d(x, y, bins=[across, up])[0].ravel() > 0
    for has_labels, ((left, right), (bottom, top)) in zip(labelled, product(pairwise(across), pairwise(up))):
        if has_labels:
            own = box_area(intersect(labels.boxes, np.array([left, bottom, right, top]))) > 0
            yield _example(replace(scene, bounds=(left, bottom, right, top)), labels[own], shapes[own])


def _example(scene: Scene, labels: Labels, shapes: np.ndarray) -> Example:
    picture = inputs.pictured(scene.near(scene.bounds)) if scene.sensors == ("hsi",) else scene
    patch = picture if picture.sources else scene
    west, south, east, north = patch.bounds

    def grid(pixel: float) -> Grid:
        return Grid.covering(patch.bounds, pixel, origin=(west, north))

    cells, pixel = grid(CELL), round(max(patch.colour_resolution, _FINEST_PIXEL_M), 2)
    heights = [patch.only([sensor]).read_height(cells, pits=True) for sensor in ("las", "chm") if patch.files(sensor)]
    return Example(
        size=(east - west, north - south),
        labels=replace(labels, boxes=Grid(west, north, 1, 1, 1).to_pixels(labels.boxes)),
        colour=packed_colour(patch.read_rgb(grid(pixel))) if patch.files("rgb") else None,
        pixel=pixel,
        height=np.stack(heights) if heights else None,
        spectral=inputs.read_spectral(patch, cells),
        greenness=inputs.read_greenness(patch, grid(max(pixel, CELL))),
        outlines=painted_outlines(shapes, grid(OUTLINE_PIXEL_M)),
        coarse=inputs.is_coarse(patch),
        plot=patch.name,
        scene=scene,
    )


def painted_outlines(shapes: np.ndarray, grid: Grid) -> np.ndarray | None:
    """The numbers of those shapes that are outlines, small ones on top; None if there is none."""
    from rasterio import features, transform

    areas = shapely.area(shapes)
    drawn = np.flatnonzero(areas < _BOX_LIKE * shapely.area(shapely.oriented_envelope(shapes)))
    if not len(drawn):
        return None
    numbered = [(shapes[index], index + 1) for index in drawn[np.argsort(-areas[drawn])]]
    corner = transform.from_origin(grid.left, grid.top, grid.resolution, grid.resolution)
    return features.rasterize(numbered, grid.shape, transform=corner, dtype="int16")[None]
