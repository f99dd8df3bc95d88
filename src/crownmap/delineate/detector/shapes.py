"""The top and height of the crown inside each detected box."""

import numpy as np

from crownmap.base.compiled import compiled
from crownmap.scene.grid import Grid

_CORE = 0.75  # of the box's half-width: further out, the highest point is often a taller neighbour's flank


@compiled(nogil=True, inline="always")
def radius_in(box: np.ndarray, row: int, column: int) -> float:
    """A cell's distance from the box's centre, 1 on its inscribed ellipse."""
    x = (2 * column + 1 - box[0] - box[2]) / max(box[2] - box[0], 2.0)
    y = (2 * row + 1 - box[1] - box[3]) / max(box[3] - box[1], 2.0)
    return np.sqrt(x * x + y * y)


@compiled(nogil=True)
def _highest(heights: np.ndarray, boxes: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cells, tallest = np.zeros((len(boxes), 2), np.int64), np.full(len(boxes), np.nan)
    for index, box in enumerate(boxes):
        for row in range(spans[index, 1], spans[index, 3]):
            for column in range(spans[index, 0], spans[index, 2]):
                height = heights[row, column]
                if radius_in(box, row, column) <= _CORE and height >= 0 and not height <= tallest[index]:
                    tallest[index], cells[index, 0], cells[index, 1] = height, row, column
    return cells, tallest


def tops_in_boxes(boxes: np.ndarray, heights: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The highest point near each box's middle, and its height. Without canopy height: the centre, and NaN."""
    cells, tallest = _highest(heights, grid.to_pixels(boxes).round(4), grid.spans(boxes))
    tops = np.column_stack(grid.centres(*cells.T)).clip(boxes[:, :2], boxes[:, 2:])
    return np.where(np.isnan(tallest)[:, None], (boxes[:, :2] + boxes[:, 2:]) / 2, tops).round(2), tallest
