"""What the network saw in one window, and the crowns that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import shapely
from scipy import ndimage

from crownmap.base.compiled import compiled
from crownmap.base.crs import Bounds
from crownmap.delineate.delineator import cut_by_edge
from crownmap.delineate.detector.decoding import decode
from crownmap.delineate.detector.dividing import divide_canopy, inner_tops, shares_a_top
from crownmap.delineate.detector.layout import CURRENT, DESCRIPTION_CELLS, DESCRIPTION_LENGTH, SIDES, Layers, Layout
from crownmap.delineate.detector.shapes import radius_in, tops_in_boxes
from crownmap.scene.grid import Grid

_RIM_CELLS = 5
_OWN_MIDDLE = 0.35  # of a box's width: where a crown looks for its top when a neighbour has taken the highest point


@dataclass(frozen=True)
class Crowns:
    """A row for each crown, in map coordinates."""

    boxes: np.ndarray
    scores: np.ndarray
    tops: np.ndarray
    tallest: np.ndarray
    outlines: np.ndarray
    at_edge: np.ndarray
    descriptions: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Crowns":
        return Crowns(*(getattr(self, own.name)[chosen] for own in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence["Crowns"]) -> "Crowns":
        """Several as one, even none."""
        none = cls(
            boxes=np.empty((0, 4)),
            scores=np.empty(0),
            tops=np.empty((0, 2)),
            tallest=np.empty(0),
            outlines=np.empty(0, object),
            at_edge=np.empty(0, bool),
            descriptions=np.empty((0, DESCRIPTION_LENGTH), np.float16),
        )
        return cls(*(np.concatenate([getattr(part, own.name) for part in (none, *parts)]) for own in fields(cls)))


@dataclass(frozen=True)
class Heights:
    """Canopy height on the cells that it is stored on."""

    values: np.ndarray
    grid: Grid


@dataclass(frozen=True)
class Sighting:
    """A network's inputs and outputs on a grid of cells. Networks of earlier layouts give no descriptions."""

    cells: Grid
    layout: Layout
    layers: Layers
    output: np.ndarray
    described: np.ndarray | None

    def crowns(
        self, threshold: float | np.ndarray, widening: np.ndarray, heights: Heights, least: float, bounds: Bounds
    ) -> Crowns:
        """The crowns, cut to `bounds`, but for those known to be lower than `least` metres."""
        cells = self.cells
        boxes, scores = decode(self.output, threshold, widening, self.layout)
        boxes = cells.to_map(boxes).round(2).clip(bounds[:2] * 2, bounds[2:] * 2)
        solid = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= cells.resolution / 2
        boxes, scores = boxes[solid], scores[solid]
        tops, tallest = _own_tops(boxes, scores, heights, cells)
        trees = ~(tallest < least) & ~shares_a_top(tops, scores, cells)
        boxes, scores, tops, tallest = boxes[trees], scores[trees], tops[trees], tallest[trees]
        # Earlier networks guess a box only near its centre, and the first marks nothing.
        sides = self.output[SIDES] * (self.layout is CURRENT)
        inside = self.output[self.layout.inside] if self.layout.inside else np.ones(cells.shape)
        surface = heights.grid.sampled(heights.values, *cells.axes)
        outlines = divide_canopy(boxes, tops, tallest, surface, inside, sides, cells)
        at_edge = cut_by_edge(boxes, cells, self.layers.present() > 0)
        return Crowns(boxes, scores, tops, tallest, outlines, at_edge, self.descriptions(boxes))

    def canopy_at(self, x: np.ndarray, y: np.ndarray, crowns: Crowns) -> np.ndarray:
        """Whether the network takes each (y, x) for canopy or, if it marks none, for part of its crowns."""
        if not self.layout.canopy:
            return shapely.intersects_xy(shapely.union_all(crowns.outlines), x, y[:, None])
        present = self.layers.present() > 0
        votes = present * np.where(self.output[self.layout.canopy] > 0, 1.0, -1.0)
        # A cell of the map can straddle the data's edge. It takes after its neighbours, or the rim would count as open.
        nearby = ndimage.uniform_filter(votes, _RIM_CELLS) > 0.5 / _RIM_CELLS**2
        return self.cells.sampled(np.where(present, votes > 0, nearby), x, y)

    def descriptions(self, boxes: np.ndarray) -> np.ndarray:
        """The mean description of each box's middle; NaN if the network gives none."""
        if self.described is None:
            return np.full((len(boxes), DESCRIPTION_LENGTH), np.nan, np.float16)
        squares = np.ascontiguousarray(self.described.transpose(1, 2, 0))
        pixels, spans = self.cells.to_pixels(boxes), self.cells.spans(boxes)
        return _pooled(squares, self.layers.present() > 0, pixels, spans).astype(np.float16)


def _own_tops(boxes: np.ndarray, scores: np.ndarray, heights: Heights, cells: Grid) -> tuple[np.ndarray, np.ndarray]:
    tops, tallest = tops_in_boxes(boxes, heights.values, heights.grid)
    second = shares_a_top(inner_tops(tops, boxes, cells), scores, cells)
    inset = (boxes[second, 2:] - boxes[second, :2]) * (1 - _OWN_MIDDLE) / 2
    middles = boxes[second] + np.hstack([inset, -inset])
    tops[second], tallest[second] = tops_in_boxes(middles, heights.values, heights.grid)
    return inner_tops(tops, boxes, cells), tallest


@compiled(nogil=True)
def _pooled(squares: np.ndarray, present: np.ndarray, boxes: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Means over the cells of each box, weighted towards its centre."""
    means = np.zeros((len(boxes), squares.shape[2]), np.float32)
    for index, box in enumerate(boxes):
        total = 0.0
        for row in range(spans[index, 1], spans[index, 3]):
            for column in range(spans[index, 0], spans[index, 2]):
                weight = present[row, column] * np.exp(-(radius_in(box, row, column) ** 4))
                total += weight
                for feature in range(squares.shape[2]):
                    means[index, feature] += (
                        weight * squares[row // DESCRIPTION_CELLS, column // DESCRIPTION_CELLS, feature]
                    )
        means[index] *= 1 / total if total > 0 else np.nan
    return means
