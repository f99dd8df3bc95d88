"""What the classes of LAS 1.4 mean for trees."""

import numpy as np

UNCLASSIFIED = (0, 1)  # never classified, and unassigned
GROUND_CLASSES = (2, 9)  # ground and water
BUILT_CLASSES = (6, 17)  # buildings and bridge decks: they hide the ground, and no tree grows there
LEFT_OUT = (7, 13, 14, 15, 16, 18)  # noise; guard wires, conductors, towers and insulators, under which trees may grow


def among(classes: np.ndarray, wanted: tuple[int, ...]) -> np.ndarray:
    """`np.isin` for a few classes, in a fraction of its time."""
    found = classes == wanted[0]
    for other in wanted[1:]:
        found |= classes == other
    return found
