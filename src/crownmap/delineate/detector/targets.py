"""What the network should say in each cell of a training window. Units are cells."""

import numpy as np

from crownmap.base.compiled import compiled
from crownmap.delineate.detector.labels import Labels
from crownmap.delineate.method import MIN_TREE_HEIGHT

# The layers of a target.
HEAT, BOX, BOX_WEIGHT, SIZED, KNOWN, CANOPY, CANOPY_WEIGHT, HEIGHT = 0, slice(1, 5), 5, 6, 7, 8, 9, 10
_LAYERS = 11
_GUESSED_CANOPY_WEIGHT = 0.3  # canopy inferred from labels, against canopy measured by height
_CLEAR_OF_BOX = 3  # cells beyond which unboxed ground is taken to be open


def targets(labels: Labels, visible: np.ndarray, heights: np.ndarray, open_ground: np.ndarray) -> np.ndarray:
    """(layer, row, column), from labels, the cells that have data, and true heights, which may be NaN."""
    target = np.zeros((_LAYERS, *visible.shape), np.float32)
    boxed, near = _paint(target, labels.boxes, labels.trust, labels.sized)
    measured, low = np.isfinite(heights), heights < MIN_TREE_HEIGHT
    target[KNOWN] = visible & (labels.complete | boxed | low | (open_ground > 0.5))
    guessed = (target[CANOPY] > 0) | (~near & (target[KNOWN] > 0)) | (open_ground > 0.5)
    target[CANOPY_WEIGHT] = visible * np.where(measured, 1, _GUESSED_CANOPY_WEIGHT * guessed)
    target[CANOPY] = np.where(measured, ~low, target[CANOPY])
    target[HEIGHT] = heights
    return target


@compiled()
def _paint(target: np.ndarray, boxes: np.ndarray, trust: np.ndarray, sized: np.ndarray) -> tuple:
    """Each cell belongs to the box whose bell is highest there. Returns the cells in a box, and those near one."""
    size = target.shape[1]
    owner = np.full((size, size), -1)
    boxed, near = np.zeros((size, size), np.bool_), np.zeros((size, size), np.bool_)
    bells, totals = np.zeros((size, size)), np.zeros(len(boxes))
    for index in range(len(boxes)):
        left, top, right, bottom = boxes[index]
        width, height = right - left, bottom - top
        # A wide crown's centre is less certain, but not in proportion.
        spread_x, spread_y = 0.6 + width / 10, 0.6 + height / 10
        clear = _CLEAR_OF_BOX if sized[index] else 0.7 * width
        core = 0.25 if sized[index] else 0.04
        for row in range(max(int(top - clear), 0), min(int(bottom + clear) + 1, size)):
            for column in range(max(int(left - clear), 0), min(int(right + clear) + 1, size)):
                x, y = column + 0.5 - (left + right) / 2, row + 0.5 - (top + bottom) / 2
                near[row, column] = True
                boxed[row, column] |= abs(x) <= width / 2 and abs(y) <= height / 2
                if trust[index] > 0.5 and (x / width) ** 2 + (y / height) ** 2 <= core:
                    target[CANOPY, row, column] = 1
                distance = (x / spread_x) ** 2 + (y / spread_y) ** 2
                bell = np.exp(-distance / 2) if distance < 16 else 0.0
                if trust[index] * bell > target[HEAT, row, column]:
                    target[HEAT, row, column], bells[row, column], owner[row, column] = trust[index] * bell, bell, index
    for (row, column), index in np.ndenumerate(owner):
        if bells[row, column] > 0.1:
            totals[index] += bells[row, column]
    for (row, column), index in np.ndenumerate(owner):
        if index >= 0:
            target[SIZED, row, column] = sized[index]
            for side in range(4):
                target[HEAT + 1 + side, row, column] = boxes[index, side]
            if sized[index] and bells[row, column] > 0.1:
                target[BOX_WEIGHT, row, column] = trust[index] * bells[row, column] / totals[index]
    return boxed, near
