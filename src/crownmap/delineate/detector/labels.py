"""What is known of the trees on some ground: boxes, points, and a model's guesses, each with its own trust."""

from dataclasses import dataclass, replace

import numpy as np

from crownmap.score.boxes import box_area, grow, intersect, iou
from crownmap.score.matching import detections

POINT_CROWN_M = 6.0  # a street tree's width; it sets only how far from a point its centre may be guessed
_LONE_BOX_TRUST = 0.7  # most partial boxes are right, but one that the model has no match for is less likely to be
_DOUBT_LEFT_BY_AGREEMENT = 0.2
_DOUBT_LEFT_BY_STEM = 0.6
_FRAGMENT_TRUST = 0.4  # a guess inside a better box is usually a bough of that tree
_INSIDE = 0.7  # of a box's area


@dataclass(frozen=True)
class Labels:
    """Boxes, the chance that each is a tree, and whether its size is known, which a point's is not.

    Unless they are `complete`, canopy outside the boxes may hold more trees.
    """

    boxes: np.ndarray
    trust: np.ndarray
    sized: np.ndarray
    complete: bool = True

    @classmethod
    def drawn(cls, boxes: np.ndarray, *, complete: bool = True) -> "Labels":
        """People's labels. A box with no extent is a point."""
        sized = (boxes[:, 2:] - boxes[:, :2]).max(axis=1) > 0
        reach = np.zeros(len(boxes))
        if not sized.all():
            from scipy.spatial import KDTree

            spacing = KDTree(boxes[:, :2] + boxes[:, 2:]).query(2 * boxes[~sized, :2], k=2)[0][:, 1] / 2
            reach[~sized] = spacing.clip(1, POINT_CROWN_M / 2)
        return cls(grow(boxes, reach), np.ones(len(boxes)), sized, complete)

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, chosen: np.ndarray) -> "Labels":
        return replace(self, boxes=self.boxes[chosen], trust=self.trust[chosen], sized=self.sized[chosen])

    @property
    def centres(self) -> np.ndarray:
        return (self.boxes[:, :2] + self.boxes[:, 2:]) / 2


def reconciled(guesses: np.ndarray, trust: np.ndarray, partial: np.ndarray, stems: np.ndarray) -> Labels:
    """One set of labels from a model's boxes, people's partial boxes, and the positions of sunlit stems."""
    guesses, trust = guesses.copy(), trust.copy()
    partner = detections(partial, guesses)
    agreed, lone = partner[partner >= 0], partial[partner < 0]
    guesses[agreed] += (partial[partner >= 0] - guesses[agreed]) / 3  # partial boxes are drawn loosely
    trust[agreed] = 1 - (1 - trust[agreed]) * _DOUBT_LEFT_BY_AGREEMENT
    boxes, trust = np.vstack([guesses, lone]), np.r_[trust, np.full(len(lone), _LONE_BOX_TRUST)]
    middles = grow(boxes, -(boxes[:, 2:] - boxes[:, :2]).min(axis=1) / 4)[:, None]
    has_stem = (np.minimum(stems - middles[..., :2], middles[..., 2:] - stems).min(axis=2) >= 0).any(axis=1)
    trust[has_stem] = 1 - (1 - trust[has_stem]) * _DOUBT_LEFT_BY_STEM
    common, areas = box_area(intersect(boxes[:, None], boxes)), box_area(boxes)
    rivals = (common > _INSIDE * np.minimum(areas[:, None], areas)) | (iou(boxes[:, None], boxes) > 0.4)
    trust[(rivals & (trust > trust[:, None])).any(axis=1)] *= _FRAGMENT_TRUST
    return Labels(boxes, trust, np.ones(len(boxes), bool))
