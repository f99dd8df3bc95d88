"""How far a sensor lies from where it should, and reading it as if it lay there."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from crownmap.base.crs import Bounds
from crownmap.scene.grid import Grid

# An offset that varies is held constant over squares of this side, fixed to the map. At 2 m a kilometre, which is
# much, neighbouring squares differ by 10 cm.
_SQUARE_M = 50.0


@dataclass(frozen=True)
class Offset:
    """What `sensors` show at a place lies `east` and `north` metres from where `reference` shows it.

    That is so at the middle of `measured`. Across those bounds it changes by `drift` metres a kilometre: the eastward
    offset going east, then going north, and the northward likewise. Beyond them it stays as at their edge.
    """

    what: str
    reference: str
    sensors: tuple[str, ...]
    east: float
    north: float
    measured: Bounds = (0, 0, 0, 0)
    drift: tuple[float, float, float, float] = (0, 0, 0, 0)

    def at(self, x: float, y: float) -> np.ndarray:
        """Metres east and north at a place."""
        low, high = np.reshape(self.measured, (2, 2))
        kilometres = (np.clip([x, y], low, high) - (low + high) / 2) / 1000
        return np.array([self.east, self.north]) + np.reshape(self.drift, (2, 2)) @ kilometres

    @property
    def largest(self) -> float:
        """Its greatest length anywhere."""
        return max(float(np.hypot(*self.at(x, y))) for x in self.measured[::2] for y in self.measured[1::2])

    def in_words(self) -> str:
        varying = f" at the middle of the site, and at most {self.largest:.1f} m" if any(self.drift) else ""
        return (
            f"{self.what} lies {np.hypot(self.east, self.north):.1f} m from {self.reference} "
            f"({self.east:+.1f} m east, {self.north:+.1f} m north){varying}"
        )

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def total_at(offsets: Sequence[Offset], x: float, y: float) -> np.ndarray:
    """The sum of offsets in the square that holds a place."""
    centre = (np.floor(np.array([x, y]) / _SQUARE_M) + 0.5) * _SQUARE_M
    return np.sum([offset.at(*centre) for offset in offsets], axis=0).round(3)


def read_moved(read: Callable[[Grid], np.ndarray], grid: Grid, offsets: Sequence[Offset], *, whole: bool) -> np.ndarray:
    """What `read` gives on a grid once offsets are undone; by `whole` cells only, if values must not be blended."""
    varies = any(any(offset.drift) for offset in offsets)
    x, y = grid.centres(np.arange(grid.height), np.arange(grid.width))
    rows, columns = ([0, *(np.flatnonzero(np.diff(at // _SQUARE_M)) + 1 if varies else ()), len(at)] for at in (y, x))

    def part(top: int, bottom: int, left: int, right: int) -> np.ndarray:
        side, shift = grid.resolution, total_at(offsets, x[left], y[top])
        east, north = (shift / side).round() * side if whole else shift
        return read(
            Grid(grid.left + left * side + east, grid.top - top * side + north, side, right - left, bottom - top)
        )

    return np.block([[part(*down, *across) for across in pairwise(columns)] for down in pairwise(rows)])
