"""Which tree each cell of the ground belongs to."""

import numpy as np
import shapely

from crownmap.scene.grid import Grid

_NOBODY = np.iinfo(np.int64).max


def tree_cells(grid: Grid, shapes: np.ndarray, tops: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """(row, column) number of the crown that holds each cell's centre, or 0. Of several, the nearest top's wins."""
    boxes = shapely.bounds(shapes).reshape(-1, 4)
    left, top, right, bottom = np.ceil(grid.to_pixels(boxes) - 0.5).clip(0, [grid.width, grid.height] * 2).astype(int).T
    sizes = (right - left) * (bottom - top)
    crown = np.repeat(np.arange(len(shapes)), sizes)
    rows, columns = np.divmod(np.arange(len(crown)) - (sizes.cumsum() - sizes)[crown], (right - left)[crown])
    rows, columns = rows + top[crown], columns + left[crown]
    x, y = grid.centres(rows, columns)
    inside = np.isclose(shapely.area(shapes), (boxes[:, 2:] - boxes[:, :2]).prod(axis=1))[crown]
    if not inside.all():
        shapely.prepare(outlines := shapely.transform(shapes, np.copy))  # copies, since threads share the shapes
        inside[~inside] = shapely.intersects_xy(outlines[crown[~inside]], x[~inside], y[~inside])
    # The squared distance in cm² is in the high bits and the number in the low ones, so one minimum settles both.
    claims = (((x - tops[crown, 0]) ** 2 + (y - tops[crown, 1]) ** 2) * 1e4).astype(np.int64) << 32 | numbers[crown]
    best = np.full(grid.height * grid.width, _NOBODY)
    np.minimum.at(best, (rows * grid.width + columns)[inside], claims[inside])
    return np.where(best == _NOBODY, 0, best).astype(np.uint32).reshape(grid.shape)
