"""Dividing the canopy among detected crowns, into outlines that do not overlap and that each hold their own top."""

import numpy as np
import shapely

from crownmap.base.compiled import compiled
from crownmap.base.crs import Bounds
from crownmap.delineate.cells import connected_crowns, trace_outlines
from crownmap.delineate.detector.shapes import radius_in
from crownmap.scene.grid import Grid
from crownmap.score.boxes import grow, intersect

_CROWN_FLOOR = 0.35  # of the tree's height: lower canopy in its box is undergrowth
# Radii, where a box's inscribed ellipse is 1.
_MEASURED_RADIUS = 1.25  # a box's very corners are more often its neighbours'
_UNMARKED_RADIUS = 1.05  # where nothing says what is canopy
_SURE_RADIUS = 0.6  # a crown's middle is canopy, marked or not
_SPREAD_M = 1.0  # how far beyond its box a crown without height takes in marked canopy, which is mostly in shade
_HAIR_M = 0.01


def inner_tops(tops: np.ndarray, boxes: np.ndarray, grid: Grid) -> np.ndarray:
    """The tops, moved a centimetre where they lie on a box's or a cell's edge, which an outline may follow."""
    tops = tops.clip(boxes[:, :2] + 2 * _HAIR_M, boxes[:, 2:] - 2 * _HAIR_M).round(2)
    steps = (tops - (grid.left, grid.top)) / grid.resolution
    return (tops + _HAIR_M * (abs(steps - steps.round()) * grid.resolution < _HAIR_M / 2)).round(2)


def cells_of(points: np.ndarray, grid: Grid) -> np.ndarray:
    """The row and column of each point."""
    cells = np.floor(grid.to_pixels(np.tile(points, 2))[:, [1, 0]]).astype(np.int64)
    return cells.clip(0, np.array(grid.shape) - 1)


def shares_a_top(tops: np.ndarray, scores: np.ndarray, grid: Grid) -> np.ndarray:
    """Which crowns have their top in the same cell as a surer one's."""
    order = np.argsort(-scores, kind="stable")
    shared = np.ones(len(tops), bool)
    shared[order[np.unique(np.ravel_multi_index(cells_of(tops, grid)[order].T, grid.shape), return_index=True)[1]]] = 0
    return shared


def divide_canopy(
    boxes: np.ndarray,
    tops: np.ndarray,
    tallest: np.ndarray,
    heights: np.ndarray,
    marked: np.ndarray | None,
    grid: Grid,
    bounds: Bounds,
) -> np.ndarray:
    """Each crown's outline. Canopy is known by its height or, where there is none, is what the network `marked`.

    No two tops may share a cell. A crown with a height stays within its box, and every crown within `bounds`.
    """
    spread = np.where(np.isnan(tallest) & (marked is not None), _SPREAD_M, 0)
    limits = intersect(grow(boxes, spread), np.array(bounds))
    seeds, centres = cells_of(tops, grid), cells_of((boxes[:, :2] + boxes[:, 2:]) / 2, grid)
    labels = _claim(
        heights,
        np.zeros(grid.shape, bool) if marked is None else marked,
        _UNMARKED_RADIUS if marked is None else _SURE_RADIUS,
        grid.to_pixels(boxes).round(4),
        grid.spans(limits),
        _CROWN_FLOOR * tallest,
    )
    _join_tops(labels, seeds, centres)
    labels, spans, _ = connected_crowns(labels, seeds, heights)
    outlines = trace_outlines(labels, spans, np.arange(len(spans)), grid)
    corners, owner = shapely.get_coordinates(outlines, return_index=True)
    outlines = shapely.set_coordinates(outlines, corners.clip(limits[owner, :2], limits[owner, 2:]).round(3))
    # Tracing fills holes, and a small crown can lie wholly within a large one.
    outer, inner = shapely.STRtree(shapely.points(tops)).query(outlines, "contains")
    for around, within in zip(outer[outer != inner], inner[outer != inner]):
        parts = shapely.get_parts(shapely.difference(outlines[around], outlines[within]))
        outlines[around] = parts[shapely.distance(parts, shapely.points(tops[around])).argmin()]
    return outlines


@compiled(nogil=True)
def _claim(
    heights: np.ndarray, marked: np.ndarray, sure: float, boxes: np.ndarray, spans: np.ndarray, floors: np.ndarray
) -> np.ndarray:
    """Each cell of canopy goes to the box that it is most central in."""
    labels, nearest = np.full(heights.shape, -1, np.int32), np.full(heights.shape, np.inf, np.float32)
    for index, box in enumerate(boxes):
        for row in range(spans[index, 1], spans[index, 3]):
            for column in range(spans[index, 0], spans[index, 2]):
                radius, height = radius_in(box, row, column), heights[row, column]
                if np.isnan(height):
                    inside = marked[row, column] or radius <= sure
                else:
                    inside = radius <= _MEASURED_RADIUS and not height < floors[index]
                if inside and radius < nearest[row, column]:
                    nearest[row, column], labels[row, column] = radius, index
    return labels


@compiled(nogil=True)
def _join_tops(labels: np.ndarray, tops: np.ndarray, centres: np.ndarray) -> None:
    """Give each crown its top's cell and a path from there to its centre, unless it meets another crown's."""
    taken = np.zeros(labels.shape, np.bool_)
    for index, (row, column) in enumerate(tops):
        labels[row, column], taken[row, column] = index, True
    for index, (row, column) in enumerate(tops):
        while row != centres[index, 0] or column != centres[index, 1]:
            down, across = centres[index, 0] - row, centres[index, 1] - column
            if abs(down) > abs(across):
                row += np.sign(down)
            else:
                column += np.sign(across)
            if taken[row, column]:
                break
            labels[row, column], taken[row, column] = index, True
