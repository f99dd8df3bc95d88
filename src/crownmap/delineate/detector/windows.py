"""Cutting training windows out of patches. A window is (left, top, right, bottom) in the layer's own pixels."""

import numpy as np

from crownmap.base.compiled import compiled

_AVERAGING_STEP = 1.4  # source pixels to one of the window's, from which single samples would alias


@compiled(fastmath={"contract", "arcp", "reassoc"})
def cut_colour(packed: np.ndarray, window: np.ndarray, size: int) -> np.ndarray:
    """(3, size, size) colour from 0 to 1, NaN where there is none."""
    rows, columns = packed.shape[:2]
    step_x, step_y = (window[2] - window[0]) / size, (window[3] - window[1]) / size
    averaging = step_x >= _AVERAGING_STEP
    reach_x, reach_y = (step_x / 4, step_y / 4) if averaging else (0.5, 0.5)
    cut = np.full((3, size, size), np.nan, np.float32)
    for row in range(size):
        y = window[1] + (row + 0.5) * step_y
        if not 0 <= y < rows:
            continue
        above, below = max(int(y - reach_y), 0), min(int(y + reach_y), rows - 1)
        down = 0.5 if averaging else (y + 0.5) % 1
        for column in range(size):
            x = window[0] + (column + 0.5) * step_x
            if not 0 <= x < columns:
                continue
            left, right = max(int(x - reach_x), 0), min(int(x + reach_x), columns - 1)
            across = 0.5 if averaging else x + 0.5 - int(x + 0.5)
            if packed[above, left, 0] and packed[below, right, 0]:
                for band in range(3):
                    upper = packed[above, left, band] * (1 - across) + packed[above, right, band] * across
                    lower = packed[below, left, band] * (1 - across) + packed[below, right, band] * across
                    cut[band, row, column] = (upper * (1 - down) + lower * down) / 255
    return cut


@compiled()
def cut_layers(layers: np.ndarray, window: np.ndarray, size: int) -> np.ndarray:
    """(band, size, size), interpolated between the cells that have a value."""
    bands, rows, columns = layers.shape
    cut = np.full((bands, size, size), np.nan, np.float32)
    for row in range(size):
        y = window[1] + (row + 0.5) * (window[3] - window[1]) / size - 0.5
        top = int(np.floor(y))
        for column in range(size):
            x = window[0] + (column + 0.5) * (window[2] - window[0]) / size - 0.5
            left = int(np.floor(x))
            for band in range(bands):
                total = weights = 0.0
                for r in range(max(top, 0), min(top + 2, rows)):
                    for c in range(max(left, 0), min(left + 2, columns)):
                        if np.isfinite(layers[band, r, c]):
                            weight = (1 - abs(y - r)) * (1 - abs(x - c))
                            total, weights = total + weight * layers[band, r, c], weights + weight
                if weights > 0.2:
                    cut[band, row, column] = total / weights
    return cut
