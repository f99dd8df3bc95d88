"""The squares of the map that the network sees one at a time. They are the same however a job is tiled."""

import math
from itertools import pairwise, product

from crownmap.base.crs import Bounds
from crownmap.delineate.detector.layout import CELL, COARSE_SCALE
from crownmap.scene.grid import overlap

BLOCK_M = 200.0  # keeps a worker to under 1 GB
MARGIN_CELLS = 64  # around a block: the widest crown, and what the network must see beyond it
MARGIN_M = MARGIN_CELLS * CELL * COARSE_SCALE + 10  # on the widest cells, with room to snap to them


def blocks_of(within: Bounds, scene: Bounds, side: float = BLOCK_M) -> list[Bounds]:
    """`within`, cut along the blocks' edges. A scene no larger than a block is not cut.

    >>> blocks_of((150, 0, 450, 90), (0, 0, 400, 90))
    [(150, 0, 200.0, 90), (200.0, 0, 450, 90)]
    """
    common = overlap(within, scene)
    if common is None or max(scene[2] - scene[0], scene[3] - scene[1]) <= side:
        return [within] if common else []
    across, up = (
        [within[axis], *(line * side for line in range(first + 1, last)), within[axis + 2]]
        for axis in (0, 1)
        for first, last in [(math.floor(common[axis] / side + 1e-9), math.ceil(common[axis + 2] / side - 1e-9))]
    )
    return [(west, south, east, north) for (south, north), (west, east) in product(pairwise(up), pairwise(across))]
