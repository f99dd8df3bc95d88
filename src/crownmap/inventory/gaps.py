"""Canopy gaps: connected ground with no canopy as tall as a tree. Shapes are in cells, so they join exactly."""

from dataclasses import dataclass

import numpy as np
import shapely

LEAST_GAP_M2 = 10.0  # smaller openings are the spaces between neighbouring crowns


@dataclass(frozen=True)
class Gaps:
    """Polygons; which of them reach the end of the data; and which go on into the next window."""

    shapes: np.ndarray
    at_edge: np.ndarray
    unfinished: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Gaps":
        return Gaps(self.shapes[rows], self.at_edge[rows], self.unfinished[rows])


def find_gaps(heights: np.ndarray, below: float, least_cells: float, corner: tuple[int, int]) -> Gaps:
    """The gaps of a window, whose `heights` have a margin of one cell. `corner` is its north-west one, in cells.

    Cells that touch only at a corner are not connected.
    """
    from rasterio import Affine
    from rasterio.features import shapes
    from scipy.ndimage import label

    low = heights < below
    labels, count = label(low[1:-1, 1:-1])

    def beside(cells: np.ndarray) -> np.ndarray:
        near = cells[:-2, 1:-1] | cells[2:, 1:-1] | cells[1:-1, :-2] | cells[1:-1, 2:]
        return np.bincount(labels[near], minlength=count + 1) > 0

    low[1:-1, 1:-1] = False
    at_edge, unfinished = beside(np.isnan(heights)), beside(low)
    wanted = unfinished | (np.bincount(labels.ravel()) >= least_cells)
    wanted[0] = False
    traced = list(shapes(labels, wanted[labels], transform=Affine(1, 0, corner[0], 0, -1, corner[1])))
    polygons = [shapely.Polygon(shape["coordinates"][0], shape["coordinates"][1:]) for shape, _ in traced]
    own = np.array([value for _, value in traced], int)
    return Gaps(np.array(polygons, object), at_edge[own], unfinished[own])


def joined(parts: list[Gaps], least_cells: float) -> Gaps:
    """The whole gaps that the unfinished ones of several windows make."""
    pieces, at_edge = (np.concatenate([getattr(part, name) for part in parts]) for name in ("shapes", "at_edge"))
    whole = shapely.get_parts(shapely.union_all(pieces))
    whole = shapely.simplify(whole[shapely.area(whole) >= least_cells], 0)
    cut = shapely.STRtree(shapely.point_on_surface(pieces[at_edge])).query(whole, "contains")[0]
    return Gaps(whole, np.isin(np.arange(len(whole)), cut), np.zeros(len(whole), bool))
