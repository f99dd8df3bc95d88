"""The top, height and outline of the crown inside each detected box."""

import numpy as np
import shapely
from numba import njit

from crownmap.delineate.outlines import connected_crowns, trace_outlines
from crownmap.scene.grid import Grid

_CORE = 0.75  # of the box's half-width: further out, the highest point is often a taller neighbour's flank
_CROWN_FLOOR = 0.35  # of the tree's height


@njit(cache=True, nogil=True, inline="always")
def _radius(box: np.ndarray, row: int, column: int) -> float:
    """A cell's distance from the box's centre, 1 on its inscribed ellipse."""
    x = (2 * column + 1 - box[0] - box[2]) / max(box[2] - box[0], 2.0)
    y = (2 * row + 1 - box[1] - box[3]) / max(box[3] - box[1], 2.0)
    return np.sqrt(x * x + y * y)


@njit(cache=True, nogil=True)
def _highest(heights: np.ndarray, boxes: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cells, tallest = np.zeros((len(boxes), 2), np.int64), np.full(len(boxes), np.nan)
    for index, box in enumerate(boxes):
        for row in range(spans[index, 1], spans[index, 3]):
            for column in range(spans[index, 0], spans[index, 2]):
                height = heights[row, column]
                if _radius(box, row, column) <= _CORE and height >= 0 and not height <= tallest[index]:
                    tallest[index], cells[index, 0], cells[index, 1] = height, row, column
    return cells, tallest


def tops_in_boxes(boxes: np.ndarray, heights: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The highest point near each box's middle, and its height. Without canopy height: the centre, and NaN."""
    cells, tallest = _highest(heights, grid.to_pixels(boxes).round(4), grid.spans(boxes))
    tops = np.column_stack(grid.centres(*cells.T)).clip(boxes[:, :2], boxes[:, 2:])
    return np.where(np.isnan(tallest)[:, None], (boxes[:, :2] + boxes[:, 2:]) / 2, tops).round(2), tallest


@njit(cache=True, nogil=True)
def _claim(heights: np.ndarray, boxes: np.ndarray, spans: np.ndarray, floors: np.ndarray) -> tuple:
    """Each cell goes to the box it is most central in. Returns labels, and each crown's most central cell."""
    labels, nearest = np.full(heights.shape, -1, np.int32), np.full(heights.shape, np.inf)
    seeds = np.zeros((len(boxes), 2), np.int64)
    for index, box in enumerate(boxes):
        for row in range(spans[index, 1], spans[index, 3]):
            for column in range(spans[index, 0], spans[index, 2]):
                radius, height = _radius(box, row, column), heights[row, column]
                inside = radius <= 1.05 if np.isnan(height) else radius <= 1.25 and not height < floors[index]
                if inside and radius < nearest[row, column]:
                    nearest[row, column], labels[row, column] = radius, index
    best = np.full(len(boxes), np.inf)
    for row in range(heights.shape[0]):
        for column in range(heights.shape[1]):
            index = labels[row, column]
            if index >= 0 and nearest[row, column] < best[index]:
                best[index], seeds[index, 0], seeds[index, 1] = nearest[row, column], row, column
    return labels, seeds, np.isfinite(best)


def outlines_in_boxes(boxes: np.ndarray, tallest: np.ndarray, heights: np.ndarray, grid: Grid) -> np.ndarray:
    """The canopy in each box, shared out among overlapping boxes. A crown left with none gets its box's ellipse."""
    labels, seeds, has_cells = _claim(
        heights, grid.to_pixels(boxes).round(4), grid.spans(boxes), _CROWN_FLOOR * tallest
    )
    renumbered = np.append(np.cumsum(has_cells) - 1, -1).astype(np.int32)[labels]
    renumbered, spans, _ = connected_crowns(renumbered, seeds[has_cells], heights)
    outlines = np.full(len(boxes), None, object)
    traced = trace_outlines(renumbered, spans, np.arange(len(spans)), grid)
    outlines[has_cells] = shapely.intersection(traced, shapely.box(*boxes[has_cells].T))
    unusable = (shapely.get_type_id(outlines) != shapely.GeometryType.POLYGON) | shapely.is_empty(outlines)
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    circle = (np.column_stack([np.cos(angles), np.sin(angles)]) + 1) / 2
    corner, size = boxes[unusable, None, :2], boxes[unusable, None, 2:] - boxes[unusable, None, :2]
    outlines[unusable] = shapely.polygons((corner + size * circle).round(3))
    return outlines
