"""What the networks see of a crown: a picture around its centre, and the fall of the canopy around its top."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from crownmap.scene.grid import Grid

PIXEL_M = 0.2
CHIP_PIXELS = 40  # 8 m: most crowns and their shadows' start, at one scale so that texture keeps its meaning
DARKEST = 1 / 255  # 0 stands for no data
_TOP_REACH_CELLS = 3  # the top is sought this near a box's centre, since its corners hold the neighbours
_RING_EDGES_M = (0.5, 1.5, 2.5, 3.5, 5.0)
_RING_QUANTILES = (0.2, 0.5, 0.8)  # gaps, the typical fall, and neighbours
PROFILE_COLUMNS = 2 + (len(_RING_EDGES_M) - 1) * len(_RING_QUANTILES)


def sides_of(boxes: np.ndarray) -> np.ndarray:
    """Each box's width and length in metres."""
    return (boxes[:, 2:] - boxes[:, :2]).astype(np.float32)


def chips_of(colours: np.ndarray, grid: Grid, boxes: np.ndarray, pixels: int = CHIP_PIXELS) -> np.ndarray:
    """(crown, band, row, column) squares of colours on `grid` around the boxes' centres, with 0 for no data."""
    rows, columns = _cells((boxes[:, :2] + boxes[:, 2:] + grid.resolution) / 2, grid)
    chips = _squares(colours, rows + 1 - pixels // 2, columns - pixels // 2, pixels)
    return np.fmax(np.maximum(chips, DARKEST, out=chips), 0, out=chips)


def profiles_of(heights: np.ndarray, grid: Grid, boxes: np.ndarray) -> np.ndarray:
    """From 1 m canopy heights: each crown's height and width, then quantiles of the heights in rings around its top.

    A row holds NaN where the box, or a whole ring, has no height.
    """
    rows, columns = _cells((boxes[:, :2] + boxes[:, 2:]) / 2, grid)
    sides, steps = sides_of(boxes), np.arange(-_TOP_REACH_CELLS, _TOP_REACH_CELLS + 1)
    middle = _squares(heights[None], rows + steps[0], columns + steps[0], len(steps))[:, 0]
    down, across = (steps / np.maximum(sides[:, axis, None] / 2, 0.5) for axis in (1, 0))
    inside = (down[:, :, None] ** 2 + across[:, None] ** 2 <= 1) & np.isfinite(middle)
    middle = np.where(inside, middle, -np.inf).reshape(len(boxes), len(steps) ** 2)
    top, (down, across) = middle.max(axis=1), np.divmod(middle.argmax(axis=1), len(steps))

    reach = int(_RING_EDGES_M[-1])
    around = _squares(heights[None], rows + steps[down] - reach, columns + steps[across] - reach, 2 * reach + 1)[:, 0]
    ring = np.digitize(np.hypot(*(np.indices(around.shape[1:]) - reach)), _RING_EDGES_M)
    rings = [_quantiles(around[:, ring == number]) for number in range(1, len(_RING_EDGES_M))]
    return np.column_stack([np.where(np.isfinite(top), top, np.nan), sides.mean(axis=1), *rings]).astype(np.float32)


def _cells(places: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns, counted from the map's origin first so that rounding is the same in every window."""
    east, north = np.floor(places / grid.resolution).astype(np.int64).T
    return round(grid.top / grid.resolution) - 1 - north, east - round(grid.left / grid.resolution)


def _squares(layers: np.ndarray, tops: np.ndarray, lefts: np.ndarray, side: int) -> np.ndarray:
    """(square, layer, row, column), with NaN beyond the edges."""
    limits = np.array(layers.shape[1:]) - side
    corners = np.column_stack([tops, lefts]).clip(-side, limits + side)
    if margin := max(-corners.min(initial=0), (corners - limits).max(initial=0), -limits.min()):
        layers = np.pad(layers, ((0, 0), (margin, margin), (margin, margin)), constant_values=np.nan)
    windows = sliding_window_view(layers, (side, side), axis=(1, 2)).transpose(1, 2, 0, 3, 4)
    return windows[*(corners + margin).T].astype(np.float32, copy=False)


def _quantiles(values: np.ndarray) -> np.ndarray:
    """Of each row's known values. NumPy's `nanquantile` loops over the rows in Python."""
    last = np.maximum(np.isfinite(values).sum(axis=1, keepdims=True) - 1, 0)
    return np.take_along_axis(np.sort(values, axis=1), np.rint(last * _RING_QUANTILES).astype(int), axis=1)
