"""Resampling layers onto a grid, seamlessly across files."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from crownmap.scene.grid import Grid
from crownmap.scene.source import Layer

_STRIP_VALUES = 12_000_000  # read at a time, so that a 2 cm mosaic needs no more memory than a 10 cm one


class Mosaic:
    """Area-weighted sums of layers on one grid. Coarser layers are interpolated linearly."""

    def __init__(self, grid: Grid, bands: int) -> None:
        self.grid = grid
        self.total = np.zeros((bands, *grid.shape), np.float32)
        self.weight = np.zeros(grid.shape, np.float32)

    def add(self, layer: Layer, stored_bands: int, convert: Callable[[np.ndarray], np.ndarray] | None = None) -> None:
        """Add a layer's pixels; `convert` maps its bands to the mosaic's."""
        grid, size = self.grid, self.grid.resolution
        down = _weights(layer.top - grid.top, size, grid.height, layer.pixel_height, layer.shape[0])
        across = _weights(grid.left - layer.left, size, grid.width, layer.pixel_width, layer.shape[1])
        if not (down.nnz and across.nnz):
            return
        (out_columns, columns), out_rows = _spans(across), _spans(down)[0]
        across = across[out_columns, columns]
        per_row = stored_bands * across.shape[1] * max(size / layer.pixel_height, 1)
        step = max(int(_STRIP_VALUES / per_row), 1)
        for start in range(out_rows.start, out_rows.stop, step):
            strip = slice(start, min(start + step, out_rows.stop))
            rows = _spans(down[strip])[1]
            values = layer.read(rows, columns)
            missing = np.isnan(values[0])
            weights = down[strip][:, rows]
            if convert:
                values = convert(values)
            if missing.any():
                values = np.where(missing, np.float32(0), values)
                self.weight[strip, out_columns] += _apply(weights, (~missing)[None].astype(np.float32), across)[0]
            else:
                self.weight[strip, out_columns] += np.outer(weights.sum(axis=1), across.sum(axis=1))
            self.total[:, strip, out_columns] += _apply(weights, values, across)

    def result(self) -> np.ndarray:
        """(band, row, column) means, NaN where less than about half of a pixel has data."""
        self.total /= np.where(self.weight > 0.35, self.weight, np.float32(np.nan))
        return self.total


def _weights(start: float, size: float, count: int, pixel: float, pixels: int) -> sparse.csr_array:
    """The share of each of `count` output cells that each of `pixels` input cells supplies, along one axis."""
    width = max(round(size / pixel, 6), 1.0)
    # Rounding removes float noise, so that a cell gets the same weights from any window.
    low = np.round((start + (np.arange(count) + 0.5) * size) / pixel - width / 2, 4)[:, None]
    cells = np.floor(low).astype(np.int64) + np.arange(int(np.ceil(width)) + 1)
    share = (np.minimum(cells + 1, low + width) - np.maximum(cells, low)) / width
    used = (share > 1e-5) & (cells >= 0) & (cells < pixels)
    return sparse.csr_array((share[used].astype(np.float32), (np.nonzero(used)[0], cells[used])), (count, pixels))


def _spans(weights: sparse.csr_array) -> tuple[slice, slice]:
    outputs, inputs = weights.nonzero()
    return slice(int(outputs.min()), int(outputs.max()) + 1), slice(int(inputs.min()), int(inputs.max()) + 1)


def _apply(down: sparse.csr_array, values: np.ndarray, across: sparse.csr_array) -> np.ndarray:
    if all(
        weights.nnz == weights.shape[0] == weights.shape[1] and weights.data.min() == 1 for weights in (down, across)
    ):
        return values
    return np.stack([(across @ (down @ band).T).T for band in values])
