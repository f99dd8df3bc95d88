"""IoU and RandCrowns for pairs of boxes, as rows of (xmin, ymin, xmax, ymax)."""

import numpy as np

HALO_M = 0.1


def box_area(boxes: np.ndarray) -> np.ndarray:
    """Areas; 0 for a box turned inside out."""
    return np.clip(boxes[..., 2:] - boxes[..., :2], 0, None).prod(axis=-1)


def intersect(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The common box of each pair."""
    return np.concatenate([np.maximum(first, second)[..., :2], np.minimum(first, second)[..., 2:]], axis=-1)


def grow(boxes: np.ndarray, margin: float | np.ndarray) -> np.ndarray:
    """Boxes with a margin on every side."""
    return boxes + np.asarray(margin)[..., None] * np.array([-1, -1, 1, 1])


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of each pair; 0 where both are empty.

    >>> float(iou(np.array([0, 0, 2, 2]), np.array([1, 0, 4, 2])))
    0.25
    """
    common = box_area(intersect(first, second))
    return common / np.maximum(box_area(first) + box_area(second) - common, 1e-300)


def ring_width(inside: np.ndarray, area: np.ndarray) -> np.ndarray:
    """The width t of a ring of this area around a W x H box: 4t² + 2(W + H)t = area."""
    sides = (inside[..., 2:] - inside[..., :2]).sum(axis=-1)
    return (np.sqrt(sides**2 + 4 * area) - sides) / 4


def rand_from_halos(predicted: np.ndarray, inner: np.ndarray, outer: np.ndarray, edge: np.ndarray) -> np.ndarray:
    """(a² + b²) / (a² + b² + c² + d²), and 0 where a = 0.

    a and d are the inner halo covered and missed. The ring lies between the outer and edge halos and takes in any
    of the prediction beyond them; c and b are the ring covered and left clear.
    """
    a = box_area(intersect(predicted, inner))
    d = box_area(inner) - a
    within_outer = box_area(intersect(predicted, outer))
    c = box_area(predicted) - within_outer
    b = box_area(edge) - box_area(outer) - (box_area(intersect(predicted, edge)) - within_outer)
    agree = a**2.0 + b**2.0
    return np.where(a > 0, agree / np.maximum(agree + c**2.0 + d**2.0, 1e-300), 0.0)


def halos(truth: np.ndarray, halo: float = HALO_M) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The written rules' inner, outer and edge halos: the ring has the inner halo's area."""
    inner, outer = grow(truth, -halo), grow(truth, halo)
    return inner, outer, grow(outer, ring_width(outer, box_area(inner)))


def rand_by_rules(predicted: np.ndarray, truth: np.ndarray, plot: np.ndarray) -> np.ndarray:
    """RandCrowns by the written rules: exact areas in metres, everything clipped to the plot."""
    return rand_from_halos(*(intersect(boxes, plot) for boxes in (predicted, *halos(truth))))


def rand_by_organisers(predicted: np.ndarray, truth: np.ndarray, plot: np.ndarray) -> np.ndarray:
    """RandCrowns as the organisers' program has it, for boxes and a plot in whole pixels."""
    inner, outer = grow(truth, -1), grow(truth, 1)
    width = ring_width(outer, box_area(truth))[..., None]
    origin = np.trunc(outer[..., :2] - width)
    edge = np.concatenate([origin, origin + np.trunc(outer[..., 2:] - outer[..., :2] + 2 * width)], axis=-1)
    return rand_from_halos(*(_clamp_pixels(boxes, plot[2:]) for boxes in (predicted, inner, outer, edge)))


def _clamp_pixels(boxes: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Move every pixel of a box into the plot, so that a box just outside it still holds the border's pixels."""
    clamped = np.concatenate([np.clip(boxes[..., :2], 0, size - 1), np.clip(boxes[..., 2:], 1, size)], axis=-1)
    return clamped * (box_area(boxes) > 0)[..., None]


def to_whole_pixels(boxes: np.ndarray, plot: np.ndarray) -> np.ndarray:
    """The organisers' 10 cm pixels from the plot's south-west corner: origin and size are each floored."""
    origin = np.floor((boxes[:, :2] - plot[:2]) * 10)
    return np.hstack([origin, origin + np.floor((boxes[:, 2:] - boxes[:, :2]) * 10)])
