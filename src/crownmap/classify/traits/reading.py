"""The traits of a block of crowns, from pixels that have been read already."""

import numpy as np

from crownmap.classify.traits.model import bundled_model, log_ratios
from crownmap.classify.traits.views import CHIP_PIXELS, PIXEL_M, chips_of, profiles_of, sides_of
from crownmap.scene.grid import Grid
from crownmap.scene.scene import Scene

TRAITS = ("conifer_by_colour", "conifer_by_height", "dead")
COARSEST_PIXEL_M = 1.25  # of colour or height: beyond it a crown is a few pixels, with no shape or texture
_LOWEST_TREE_M = 2.0  # below it, canopy models hold zeros or shrubs
_CROWNS_AT_ONCE = 512  # 10 MB of chips


def read_traits(
    scene: Scene, grid: Grid, boxes: np.ndarray, colours: np.ndarray | None, heights: np.ndarray | None
) -> np.ndarray:
    """A row for each box, with the columns of TRAITS; NaN where the sensor is missing or too coarse.

    `heights` lie on the 1 m `grid`, and `colours` on the same bounds at 20 cm. The first two columns are log likelihood
    ratios of conifer against broadleaf, to be added to each other and to the prior's log odds. The last is a
    probability. A row depends on nothing further than 8 m from its box.
    """
    traits = np.full((len(boxes), len(TRAITS)), np.nan)
    by_colour, by_height, dead = traits.T
    model = bundled_model()
    if colours is not None:
        fine = Grid(grid.left, grid.top, PIXEL_M, colours.shape[2], colours.shape[1])
        pixel_m = _pixel_sizes(scene, boxes, "rgb")
        usable = np.flatnonzero(pixel_m <= COARSEST_PIXEL_M)
        for rows in np.split(usable, range(_CROWNS_AT_ONCE, len(usable), _CROWNS_AT_ONCE)):
            chips = chips_of(colours, fine, boxes[rows])
            if (seen := chips[:, 0, CHIP_PIXELS // 2, CHIP_PIXELS // 2] > 0).any():
                rows = rows[seen]
                view = chips[seen], sides_of(boxes[rows]), pixel_m[rows]
                by_colour[rows], dead[rows] = model.conifer_by_colour(*view), model.dead(*view)
    if heights is not None:
        profiles = profiles_of(heights, grid, boxes)
        seen = np.isfinite(profiles).all(axis=1) & (profiles[:, 0] >= _LOWEST_TREE_M)
        if (seen := seen & (_pixel_sizes(scene, boxes, "las", "chm") <= COARSEST_PIXEL_M)).any():
            by_height[seen] = model.conifer_by_height(profiles[seen])
    traits[np.isfinite(by_colour + by_height), :2] *= model.calibration.shared_weight
    return traits


def conifer_evidence(traits: np.ndarray, *, shares_known: bool) -> np.ndarray:
    """Each crown's log likelihood ratio of conifer against broadleaf from all of its sensors; 0 where it has none.

    Much of what a crown shows is the look of its whole site. A flora or a list says that already, so the stored ratios
    leave it out. Without `shares_known` it counts.
    """
    gains = 1.0 if shares_known else np.array(bundled_model().calibration.unaided_gains)
    return log_ratios(np.nan_to_num(traits[:, :2]), gains).sum(axis=1)


def _pixel_sizes(scene: Scene, boxes: np.ndarray, *sensors: str) -> np.ndarray:
    """At each box's centre, the finest pixel of these sensors' files, in metres; infinite where there is none."""
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, np.full(len(boxes), np.inf)
    nearby = (scene.extents[:, :2] <= centres.max(axis=0, initial=-np.inf)).all(axis=1)
    nearby &= (scene.extents[:, 2:] >= centres.min(axis=0, initial=np.inf)).all(axis=1)
    for index in np.flatnonzero(nearby):
        if (source := scene.sources[index]).sensor in sensors:
            inside = ((centres >= scene.extents[index, :2]) & (centres <= scene.extents[index, 2:])).all(axis=1)
            sizes[inside] = np.minimum(sizes[inside], source.resolution(scene.crs))
    return sizes
