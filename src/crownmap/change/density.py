"""Fewer points miss more of a treetop, so a denser flight makes the same trees look taller."""

from dataclasses import dataclass

import numpy as np
import shapely

from crownmap.base.crs import Bounds
from crownmap.scene.grid import area, overlap
from crownmap.scene.points import PointSource
from crownmap.scene.scene import Scene

SAMPLE_M = 100.0  # the side of the square whose points are thinned: a few hundred trees
_ALIKE = 1.2  # ratio of densities under which the bias is a few centimetres
_TOP_M = 1.5  # within which a tree's highest returns lie
_LEAST_TREES = 5


@dataclass(frozen=True)
class DensityBias:
    """Returns per m² at each date, and the metres by which that alone raises the later date's tops."""

    before: float
    after: float
    metres: float

    def in_words(self) -> str:
        return (
            f"The flights have {self.before:.1f} and {self.after:.1f} returns per m², which alone would show as growth "
            f"of {self.metres:+.2f} m. That is taken off every later height."
        )


def densities_differ(before: Scene, after: Scene, within: Bounds) -> bool:
    """By the files' headers, so that flights that are alike need not be read again."""
    low, high = sorted(_stated_density(scene, within) for scene in (before, after))
    return low > 0 and high > _ALIKE * low


def _stated_density(scene: Scene, within: Bounds) -> float:
    clouds = [(source, source.bounds(scene.crs)) for source in scene.sources if isinstance(source, PointSource)]
    return sum(source.count * area(overlap(bounds, within)) / area(bounds) for source, bounds in clouds)


def density_bias(before: np.ndarray, after: np.ndarray, tops: np.ndarray) -> DensityBias | None:
    """From each date's rows of x, y and height in one square, and the (n, 2) treetops there; None with too few."""
    if not (len(before) and len(after)):
        return None
    first, second = _density(before), _density(after)
    lead = median_lead(after if second > first else before, tops, min(first, second) / (first + second))
    return None if lead is None else DensityBias(first, second, lead if second > first else -lead)


def _density(points: np.ndarray, side: float = 5.0) -> float:
    """Over the squares that have any, so that a flight's edge does not count as sparse."""
    return len(points) / len(np.unique(points[:, :2] // side @ [1, 1j])) / side**2


def median_lead(points: np.ndarray, tops: np.ndarray, share: float) -> float | None:
    """The median by which tops are higher in the rest of a cloud than in a random `share` of it; None with too few.

    Counting a top's returns down from 0, one part has the highest and the other first has the k-th with probability
    p^k (1 - p), where p is the first part's share. So no points need be drawn.
    """
    from scipy.spatial import KDTree

    trees = [np.sort(points[near, 2])[::-1] for near in KDTree(points[:, :2]).query_ball_point(tops, _TOP_M)]
    if len(trees := [heights for heights in trees if len(heights) > 1]) < _LEAST_TREES:
        return None
    drops = np.concatenate([heights[0] - heights[1:] for heights in trees])
    ranks = np.concatenate([np.arange(1, len(heights)) for heights in trees])
    leads, chances = np.r_[drops, -drops], np.r_[(1 - share) ** ranks * share, share**ranks * (1 - share)]
    order = np.argsort(leads)
    return float(leads[order][np.searchsorted(chances[order].cumsum(), chances.sum() / 2)])


def sample_square(tops: np.ndarray) -> tuple[Bounds, np.ndarray]:
    """The square of the map that holds most of these tops, and those that lie well inside it."""
    squares, counts = np.unique(tops // SAMPLE_M, axis=0, return_counts=True)
    west, south = (squares[counts.argmax()] * SAMPLE_M).tolist()
    bounds = west, south, west + SAMPLE_M, south + SAMPLE_M
    return bounds, tops[shapely.contains_xy(shapely.box(*bounds).buffer(-_TOP_M), *tops.T)]
