"""Growing crowns from treetops over canopy height. A label is a top's index; -1 is no crown."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def nearest_top(heights: np.ndarray, tops: np.ndarray, reach: float) -> np.ndarray:
    """The Voronoi cells of the tops, out to `reach` pixels."""
    labels = np.full(heights.shape, -1, np.int32)
    nearest = np.full(heights.shape, int(reach**2) + 1, np.int32)
    for label in range(len(tops)):
        row, column = tops[label]
        for r in range(max(row - int(reach), 0), min(row + int(reach) + 1, heights.shape[0])):
            for c in range(max(column - int(reach), 0), min(column + int(reach) + 1, heights.shape[1])):
                distance = (r - row) ** 2 + (c - column) ** 2
                if distance < nearest[r, c]:
                    nearest[r, c], labels[r, c] = distance, label
    return labels


@njit(cache=True, nogil=True)
def trim(labels: np.ndarray, heights: np.ndarray, tops: np.ndarray, radii: np.ndarray, floors: np.ndarray) -> None:
    """Unlabel the cells beyond their crown's radius or below its floor."""
    for row in range(labels.shape[0]):
        for column in range(labels.shape[1]):
            label = labels[row, column]
            if label >= 0:
                distance = (row - tops[label, 0]) ** 2 + (column - tops[label, 1]) ** 2
                if distance > radii[label] ** 2 or heights[row, column] < floors[label]:
                    labels[row, column] = -1


@njit(cache=True, nogil=True)
def grow_regions(heights: np.ndarray, tops: np.ndarray, floors: np.ndarray, of_mean: float, reach: float) -> np.ndarray:
    """All crowns grow a ring at a time, taking cells above their floor and a share of their mean height."""
    labels = np.full(heights.shape, -1, np.int32)
    queue = np.empty((heights.size, 2), np.int64)
    total, count = np.zeros(len(tops)), np.ones(len(tops))
    for label in range(len(tops)):
        row, column = tops[label]
        labels[row, column], total[label], queue[label] = label, heights[row, column], tops[label]
    start, end = 0, len(tops)
    while start < end:
        row, column = queue[start]
        start += 1
        label = labels[row, column]
        top_row, top_column = tops[label, 0], tops[label, 1]
        for r, c in ((row - 1, column), (row, column - 1), (row, column + 1), (row + 1, column)):
            if 0 <= r < heights.shape[0] and 0 <= c < heights.shape[1] and labels[r, c] < 0:
                height = heights[r, c]
                fits = max(floors[label], of_mean * total[label] / count[label]) <= height
                near = (r - top_row) ** 2 + (c - top_column) ** 2 <= reach**2
                if fits and near and height <= 1.05 * heights[top_row, top_column]:
                    labels[r, c], queue[end, 0], queue[end, 1] = label, r, c
                    total[label] += height
                    count[label] += 1
                    end += 1
    return labels
