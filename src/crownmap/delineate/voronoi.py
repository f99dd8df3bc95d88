"""Sharing cells out among treetops by distance. A label is a top's index; -1 is no crown."""

import numpy as np

_STRIP_CELLS = 65_536  # worked on at a time, which keeps them in the processor's cache


def nearest_top(shape: tuple[int, ...], tops: np.ndarray, reach: float) -> np.ndarray:
    """The Voronoi cells of the tops, out to `reach` pixels. Of tops equally near, the first wins."""
    (height, width), steps = shape, int(reach)
    # One number holds the squared distance in its high bits and the label in its low ones, so a minimum settles both.
    bits = len(tops).bit_length()
    beyond = (int(reach**2) + 1) << bits
    kind = np.int32 if 2 * beyond < 2**31 else np.int64
    # Squared distances add up by axis: first the nearest top in each column, then the best of the columns around.
    in_column = np.full((height + 2 * steps, width + 2 * steps), beyond, kind)
    rows, columns, labels = tops[:, 0] + steps, tops[:, 1] + steps, np.arange(len(tops))
    for down in range(-steps, steps + 1):
        in_column[rows + down, columns] = np.minimum(in_column[rows + down, columns], (down**2 << bits) + labels)
    nearest = in_column[steps : steps + height, steps : steps + width].copy()
    strip = max(_STRIP_CELLS // width, 1)
    for start in range(0, height, strip):
        best = nearest[start : start + strip]
        around = in_column[steps + start :][: len(best)]
        for across in range(1, steps + 1):
            either = np.minimum(around[:, steps - across :][:, :width], around[:, steps + across :][:, :width])
            either += across**2 << bits
            np.minimum(best, either, out=best)
    return np.where(nearest < beyond, nearest & ((1 << bits) - 1), -1).astype(np.int32, copy=False)


def trim(labels: np.ndarray, heights: np.ndarray, tops: np.ndarray, radii: np.ndarray, floors: np.ndarray) -> None:
    """Unlabel the cells beyond their crown's radius or below its floor."""
    if not len(tops):
        return
    top_rows, top_columns = tops.T.astype(np.int32)
    squared_radii, columns = radii**2, np.arange(labels.shape[1], dtype=np.int32)
    strip = max(_STRIP_CELLS // labels.shape[1], 1)
    for start in range(0, len(labels), strip):
        part = labels[start : start + strip]
        own = part.astype(np.intp)
        rows = np.arange(start, start + len(part), dtype=np.int32)[:, None]
        distances = (rows - top_rows[own]) ** 2 + (columns - top_columns[own]) ** 2
        part[(distances > squared_radii[own]) | (heights[start : start + strip] < floors[own])] = -1
