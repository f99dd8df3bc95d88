"""From labelled cells to boxes and valid polygons."""

import numpy as np
import shapely
from numba import njit

from crownmap.scene.grid import Grid


@njit(cache=True, nogil=True)
def connected_crowns(labels: np.ndarray, tops: np.ndarray, heights: np.ndarray) -> tuple:
    """Keep the cells joined side by side to their crown's top.

    Returns those labels, each crown's (left, top, right, bottom) in pixels, and its greatest height.
    """
    kept = np.full(labels.shape, -1, np.int32)
    spans, tallest = np.zeros((len(tops), 4), np.int64), np.zeros(len(tops))
    stack = np.empty((labels.size + 1, 2), np.int64)
    for label in range(len(tops)):
        kept[tops[label, 0], tops[label, 1]] = label
    for label in range(len(tops)):
        stack[0], size = tops[label], 1
        left, top = tops[label, 1], tops[label, 0]
        right, bottom = left, top
        while size:
            size -= 1
            row, column = stack[size, 0], stack[size, 1]
            left, top, right, bottom = min(left, column), min(top, row), max(right, column), max(bottom, row)
            tallest[label] = max(tallest[label], heights[row, column])
            for r, c in ((row - 1, column), (row, column - 1), (row, column + 1), (row + 1, column)):
                if 0 <= r < labels.shape[0] and 0 <= c < labels.shape[1] and labels[r, c] == label and kept[r, c] < 0:
                    kept[r, c], stack[size, 0], stack[size, 1] = label, r, c
                    size += 1
        spans[label, 0], spans[label, 1], spans[label, 2], spans[label, 3] = left, top, right + 1, bottom + 1
    return kept, spans, tallest


def trace_outlines(labels: np.ndarray, spans: np.ndarray, chosen: np.ndarray, grid: Grid) -> np.ndarray:
    """The outer boundaries of the chosen crowns from `connected_crowns`, as polygons without holes."""
    corners, starts = _trace(np.pad(labels, 1, constant_values=-1), spans, chosen)
    coordinates = corners * np.array([grid.resolution, -grid.resolution]) + np.array([grid.left, grid.top])
    offsets = (starts, np.arange(len(starts)))
    return shapely.from_ragged_array(shapely.GeometryType.POLYGON, coordinates.round(3), offsets)


@njit(cache=True, nogil=True)
def _trace(padded: np.ndarray, spans: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Walk each boundary with the crown on the right. Turning left first skips pockets, so rings stay simple."""
    corners = np.empty((4 * padded.size + len(chosen), 2), np.int32)
    starts = np.zeros(len(chosen) + 1, np.int64)
    count = 0
    for index, label in enumerate(chosen):
        first_x, first_y = spans[label, 0], spans[label, 1]
        while padded[first_y + 1, first_x + 1] != label:
            first_x += 1
        x, y, dx, dy = first_x, first_y, 1, 0
        corners[count, 0], corners[count, 1] = x, y
        count += 1
        while True:
            x, y = x + dx, y + dy
            ahead_left = padded[y + (1 + dy - dx) // 2, x + (1 + dx + dy) // 2] == label
            ahead_right = padded[y + (1 + dy + dx) // 2, x + (1 + dx - dy) // 2] == label
            if ahead_left or not ahead_right:
                dx, dy = (dy, -dx) if ahead_left else (-dy, dx)
                corners[count, 0], corners[count, 1] = x, y
                count += 1
                if x == first_x and y == first_y:
                    break
        starts[index + 1] = count
    return corners[:count], starts
