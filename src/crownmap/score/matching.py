"""One-to-one matching of boxes or points, in time that grows with the number of overlaps."""

import numpy as np
import shapely
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from crownmap.score.boxes import iou

MATCH_IOU = 0.4
MATCH_DISTANCE_M = 6.0  # as Ventura et al. (2024) match street trees


def touching_pairs(truth: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices of the true and predicted boxes that touch."""
    rows, columns = shapely.STRtree(shapely.box(*predicted.T)).query(shapely.box(*truth.T))
    return rows, columns


def best_matching(
    rows: np.ndarray, columns: np.ndarray, gains: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The Hungarian assignment: for each of `count` rows, its column (-1 for none) and gain, maximising their sum."""
    useful = gains > 0
    rows, columns, gains = rows[useful], columns[useful], gains[useful]
    if not len(rows):
        return np.full(count, -1), np.zeros(count)
    # Each row also has a spare column of its own, so that a full matching always exists.
    width, own = columns.max() + 1, np.arange(count)
    ceiling = gains.max() + 1
    costs = np.r_[ceiling - gains, np.full(count, ceiling)]
    graph = sparse.csr_matrix(
        (costs, (np.r_[rows, own].astype(np.int32), np.r_[columns, width + own].astype(np.int32)))
    )
    partner = min_weight_full_bipartite_matching(graph)[1]
    chosen = partner[rows] == columns
    return np.where(partner < width, partner, -1), np.bincount(rows[chosen], gains[chosen], count)


def detections(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """For each true box its predicted one, or -1: as many one-to-one matches at IoU >= 0.4 as there can be."""
    rows, columns = touching_pairs(truth, predicted)
    overlap = iou(truth[rows], predicted[columns])
    # Overlap only breaks ties between matchings of one size.
    gains = np.where(overlap >= MATCH_IOU - 1e-9, 1 + overlap / (len(truth) + 1), 0)
    return best_matching(rows, columns, gains, len(truth))[0]


def point_detections(truth: np.ndarray, predicted: np.ndarray, within: float = MATCH_DISTANCE_M) -> np.ndarray:
    """For each true point its predicted one, or -1: as many one-to-one matches `within` a distance as there can be."""
    rows, columns = shapely.STRtree(shapely.points(predicted)).query(shapely.points(truth), "dwithin", within)
    nearness = 1 - np.hypot(*(truth[rows] - predicted[columns]).T) / within
    return best_matching(rows, columns, 1 + nearness / (len(truth) + 1), len(truth))[0]
