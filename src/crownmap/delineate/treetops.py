"""Treetops as local maxima of canopy height (Popescu and Wynne 2004)."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def find_treetops(heights: np.ndarray, radii: np.ndarray, minimum: float) -> np.ndarray:
    """(n, 2) rows and columns of the cells that are highest within their own radius, in pixels.

    Of equal cells the first in reading order wins, so a level top gives one tree.
    """
    rows, columns = heights.shape
    tops = np.empty((rows * columns // 4 + rows + columns, 2), np.int64)
    count = 0
    for row in range(rows):
        for column in range(columns):
            if heights[row, column] >= minimum and (
                _is_highest(heights, row, column, 1.5) and _is_highest(heights, row, column, radii[row, column])
            ):
                tops[count, 0], tops[count, 1] = row, column
                count += 1
    return tops[:count].copy()


@njit(cache=True, nogil=True, inline="always")
def _is_highest(heights: np.ndarray, row: int, column: int, radius: float) -> bool:
    reach, own = int(radius), heights[row, column]
    for r in range(max(row - reach, 0), min(row + reach + 1, heights.shape[0])):
        for c in range(max(column - reach, 0), min(column + reach + 1, heights.shape[1])):
            beaten = heights[r, c] > own or (heights[r, c] == own and (r < row or (r == row and c < column)))
            if beaten and (r - row) ** 2 + (c - column) ** 2 <= radius**2:
                return False
    return True
