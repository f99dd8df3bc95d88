"""From the network's dense output to one box for each tree. Every step is local, so tiling changes nothing."""

import numpy as np
from scipy import ndimage
from scipy.special import expit

from crownmap.delineate.detector.inputs import STRIDE
from crownmap.score.boxes import iou
from crownmap.score.matching import touching_pairs

_MAX_REACH_CELLS = 35  # 14 m from a cell to its box's side
_SAME_TREE_IOU = 0.4
_WIDENING = 1.06  # the network draws boxes about this much too small
_VOTERS = np.indices((5, 5)).reshape(2, 1, -1) - 2


def decode(output: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Boxes as (left, top, right, bottom) pixels, and their scores, from the (channel, row, column) output."""
    centre, quality = expit(output[:2])
    score = np.cbrt(centre**2 * quality)
    rows, columns = np.nonzero((score >= threshold) & (score == ndimage.maximum_filter(score, 3)))
    near_rows = np.clip(rows[:, None] + _VOTERS[0], 0, score.shape[0] - 1)
    near_columns = np.clip(columns[:, None] + _VOTERS[1], 0, score.shape[1] - 1)
    reach = np.minimum(_WIDENING * output[2:6, near_rows, near_columns], _MAX_REACH_CELLS).transpose(1, 2, 0)
    votes = np.stack([near_columns, near_rows] * 2, axis=-1) + 0.5 + reach * np.array([-1, -1, 1, 1])
    # Neighbouring cells vote for the box, as far as they are confident and mean the same tree.
    agreement = iou(votes, votes[:, [votes.shape[1] // 2]])
    weights = ((centre * quality)[near_rows, near_columns] * agreement) ** 2 + 1e-12
    boxes = (votes * weights[..., None]).sum(axis=1) / weights.sum(axis=1, keepdims=True)
    scores = score[rows, columns].astype(float)
    first, second = touching_pairs(boxes, boxes)
    stronger = (scores[second] > scores[first]) | ((scores[second] == scores[first]) & (second < first))
    kept = np.ones(len(boxes), bool)
    kept[first[stronger & (iou(boxes[first], boxes[second]) > _SAME_TREE_IOU)]] = False
    return boxes[kept] * STRIDE, scores[kept]
