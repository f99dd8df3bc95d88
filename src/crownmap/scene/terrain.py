"""The ground surface under a point cloud, by local plane fits to its lowest returns."""

import numpy as np
from scipy import ndimage

BLOCK = 4  # canopy cells along the side of a terrain cell
_SCALES = (12.0, 4.0, 1.2)  # Gaussian sigmas in terrain cells, coarse to fine


def ground_surface(lowest: np.ndarray, *, classified: bool) -> np.ndarray:
    """Ground elevation on terrain cells, from the lowest return in each canopy cell (NaN where none).

    Where the returns are not classified as ground, those that stand above successively finer fits are dropped.
    """
    rows, columns = (size // BLOCK for size in lowest.shape)
    blocks = lowest.reshape(rows, BLOCK, columns, BLOCK).swapaxes(1, 2).reshape(rows, columns, -1)
    known = np.isfinite(blocks).any(axis=2)
    where = np.where(np.isnan(blocks), np.inf, blocks).argmin(axis=2)
    z = np.take_along_axis(blocks, where[..., None], axis=2)[..., 0].astype(float)
    # A return's place within its cell matters on steep ground.
    y = np.arange(rows)[:, None] + (where // BLOCK + 0.5) / BLOCK - 0.5
    x = np.arange(columns) + (where % BLOCK + 0.5) / BLOCK - 0.5

    def above_fit(used: np.ndarray, scales: tuple[float, ...]) -> np.ndarray:
        return z - _fit(x, y, z, used, scales)

    if not known.any():
        return np.zeros((rows, columns), np.float32)
    for depth in (15.0, 4.0):
        known &= ~_lone_pits(above_fit(known, _SCALES[:2]), known, depth)
    used = known
    if not classified:
        for count, tolerance in [(1, 3.0), (1, 2.0), (2, 1.5), (2, 1.0), (2, 1.0), (3, 0.8), (3, 0.5), (3, 0.4)]:
            kept = known & (above_fit(used, _SCALES[:count]) < tolerance)
            used = kept if kept.any() else used
    return _fit(x, y, z, used, _SCALES).astype(np.float32)


def _lone_pits(residual: np.ndarray, known: np.ndarray, depth: float) -> np.ndarray:
    """Returns far below everything near them: noise, unlike a gully or the floor of a gap."""
    pits = known & (residual < -depth)
    if pits.any():
        third_lowest = ndimage.rank_filter(np.where(known, residual, np.inf), 2, size=7, mode="constant", cval=np.inf)
        pits &= np.isfinite(third_lowest) & (residual < third_lowest - depth)
    return pits


def _fit(x: np.ndarray, y: np.ndarray, z: np.ndarray, used: np.ndarray, scales: tuple[float, ...]) -> np.ndarray:
    """Gaussian-weighted planes. Each scale corrects the coarser one, which so bridges lakes and closed canopy."""
    rows, columns = np.indices(z.shape)
    surface = np.zeros(z.shape)
    for index, sigma in enumerate(scales):
        residual = np.where(used, z - ndimage.map_coordinates(surface, [y, x], order=1, mode="nearest"), 0)
        terms = np.stack([np.ones(z.shape), x, y, residual, x * x, x * y, y * y, x * residual, y * residual]) * used
        sums = ndimage.gaussian_filter(terms, (0, sigma, sigma), mode="constant", truncate=3)
        weight = sums[0]
        mx, my, mz, xx, xy, yy, xz, yz = sums[1:] / np.maximum(weight, 1e-12)
        ridge = 0.02 * sigma**2 if index else 0.05
        xx, yy, xy, xz, yz = xx - mx * mx + ridge, yy - my * my + ridge, xy - mx * my, xz - mx * mz, yz - my * mz
        determinant = xx * yy - xy * xy
        plane = mz + ((xz * yy - yz * xy) * (columns - mx) + (yz * xx - xz * xy) * (rows - my)) / determinant
        if index:
            surface += plane * weight / (weight + 0.05 / sigma**2)
        else:
            nearest = ndimage.distance_transform_edt(weight < 1e-6, return_distances=False, return_indices=True)
            surface = plane[tuple(nearest)]
    return surface
