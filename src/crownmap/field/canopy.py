"""The highest canopy within each of many crowns, read a block at a time."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crownmap.base.progress import Advance
from crownmap.crowns.table import boxes_of
from crownmap.scene.grid import Grid, enclosing, grown, overlap
from crownmap.scene.scene import Scene

_BLOCK_M = 250.0  # a read costs as much as a hundred crowns, and a block of this side holds about a thousand
_OVERHANG_M = 100.0  # more than any crown reaches past the data; a stray huge shape costs no more than the scene


def highest_canopy(scene: Scene, crowns: gpd.GeoDataFrame, advance: Advance) -> np.ndarray:
    """The highest of the cells whose centre each crown holds or, if it holds none, of those that its box touches."""
    shapes, boxes = crowns.geometry.to_numpy(), boxes_of(crowns)
    highest = np.full(len(crowns), np.nan)
    for rows in pd.DataFrame(boxes[:, :2] // _BLOCK_M).groupby([0, 1]).indices.values():
        if scene.has_height and (window := overlap(enclosing(boxes[rows]), grown(scene.bounds, _OVERHANG_M))):
            grid = Grid.covering(window, scene.height_cell, origin=scene.height_origin)
            highest[rows] = _highest_within(scene.read_height(grid), grid, shapes[rows], grid.spans(boxes[rows]))
        advance(len(rows))
    return highest


def _highest_within(heights: np.ndarray, grid: Grid, shapes: np.ndarray, spans: np.ndarray) -> np.ndarray:
    heights = np.nan_to_num(heights, nan=-np.inf)
    x, y = grid.centres(np.arange(grid.height), np.arange(grid.width))
    highest = np.full(len(shapes), -np.inf)
    for index, (shape, (left, top, right, bottom)) in enumerate(zip(shapes, spans.tolist())):
        box = heights[top:bottom, left:right]
        if not box.size:
            continue
        row, column = divmod(int(box.argmax()), box.shape[1])
        highest[index] = box[row, column]
        # The box's highest cell is mostly the crown's own top, which spares testing the others.
        if not shapely.intersects_xy(shape, x[left + column], y[top + row]):
            inside = shapely.intersects_xy(shape, x[left:right], y[top:bottom, None])
            highest[index] = box[inside].max() if inside.any() else highest[index]
        shapely.destroy_prepared(shape)  # the test leaves an index on the shape, several times its size
    return np.where(np.isfinite(highest), highest, np.nan)
