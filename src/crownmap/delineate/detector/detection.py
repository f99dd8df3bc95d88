"""One pass of a detector over some ground, block by block."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import shapely

from crownmap.base.crs import Bounds
from crownmap.crowns.table import crown_table
from crownmap.delineate.delineator import owned
from crownmap.delineate.detector import small_trees
from crownmap.delineate.detector.blocks import BLOCK_M, MARGIN_CELLS, MARGIN_M, blocks_of
from crownmap.delineate.detector.detector import Detection, Detector, FastDetector
from crownmap.delineate.detector.inputs import is_coarse, read_layers
from crownmap.delineate.detector.layout import COARSE_SCALE, CURRENT, DESCRIPTION_LENGTH, LAYOUTS, MULTIPLE, sharpness
from crownmap.delineate.detector.running import run_network
from crownmap.delineate.detector.sighting import Crowns, Heights, Sighting
from crownmap.scene.grid import Grid, enclosing, grown, overlap
from crownmap.scene.scene import Scene

_SMALL_PLOT_CELLS = 72  # one that leaves part of the trunk's window empty


def detect(detector: Detector, scene: Scene, within: Bounds | None, *, outlines: bool) -> Detection:
    """What a detector finds in a scene, or `within` bounds."""
    grid, parts = scene.height_grid(within), []
    canopy, (x, y) = np.zeros(grid.shape, bool), grid.axes
    for block in blocks_of(within or grown(scene.bounds, 1), scene.bounds):
        if sighting := _sighting(detector, scene, block):
            native = scene.height_grid(sighting.cells.bounds)
            heights = Heights(scene.read_height(native, provisional=True), native)
            crowns = _crowns(detector, scene, sighting, heights)
            crowns = _with_small_trees(detector, scene, block, crowns, sighting, heights)
            parts.append(crowns[owned(crowns.tops, block)])
            rows, columns = (
                np.flatnonzero((y >= block[1]) & (y < block[3])),
                np.flatnonzero((x >= block[0]) & (x < block[2])),
            )
            canopy[np.ix_(rows, columns)] = sighting.canopy_at(x[columns], y[rows], crowns)
    found = Crowns.joined(parts)
    table = crown_table(
        found.outlines if outlines else shapely.box(*found.boxes.T),
        scene.crs,
        tops=found.tops,
        score=found.scores,
        height=scene.where_measured(found.tallest, found.tops),
        crown_area=shapely.area(found.outlines),
        at_edge=found.at_edge,
    )
    return Detection(table, found.descriptions, canopy)


def describe_boxes(detector: Detector, scene: Scene, boxes: np.ndarray) -> np.ndarray:
    """NaN for a box that no sensor shows, and from a network of an earlier layout."""
    descriptions = np.full((len(boxes), DESCRIPTION_LENGTH), np.nan, np.float16)
    if detector.manifest.layout != CURRENT.number:
        return descriptions
    for rows in pd.DataFrame(boxes[:, :2] // BLOCK_M).groupby([0, 1]).indices.values():
        if sighting := _sighting(detector, scene, enclosing(boxes[rows])):
            descriptions[rows] = sighting.descriptions(boxes[rows])
    return descriptions


def _cells(scene: Scene, block: Bounds, side: float) -> Grid | None:
    """Cells for a block and its margin. They move with the heights' own, so that shifted heights give shifted trees.

    A small plot begins at their corner, as patches do when thresholds are fitted. Set further in, it gets more boxes.
    """
    window = overlap(grown(block, MARGIN_CELLS * side), scene.bounds)
    whole = Grid.covering(scene.bounds, side, origin=scene.height_origin)
    origin = (whole.left, whole.top) if max(whole.shape) <= _SMALL_PLOT_CELLS else scene.height_origin
    return window and Grid.covering(window, side, origin=origin, multiple=MULTIPLE)


def _sighting(detector: Detector, scene: Scene, block: Bounds) -> Sighting | None:
    seen, layout = scene.near(grown(block, MARGIN_M)).only(detector.manifest.sensors), LAYOUTS[detector.manifest.layout]
    coarse = is_coarse(seen, layout)
    cells = _cells(scene, block, layout.cell * (COARSE_SCALE if coarse else 1))
    if cells is None or not (layers := read_layers(seen, cells, layout, coarse=coarse)).present().any():
        return None
    return Sighting(cells, layout, layers, *run_network(detector.model.blobs, layers))


def _crowns(detector: Detector, scene: Scene, sighting: Sighting, heights: Heights) -> Crowns:
    sharp = "coarse" if sighting.layers.coarse else sharpness(scene.colour_resolution)
    thresholds, widenings = detector.manifest.by_presence(sharp)
    present = sighting.layers.present()
    threshold = detector.chosen or thresholds[present]
    return sighting.crowns(threshold, widenings[present], heights, detector.min_height, scene.bounds)


def _with_small_trees(
    detector: Detector, scene: Scene, block: Bounds, crowns: Crowns, sighting: Sighting, heights: Heights
) -> Crowns:
    """Where a magnified view shows more, its small trees take the place of the others."""
    takes_heights = sighting.layout is CURRENT and "chm" in detector.manifest.sensors and scene.has_height
    zoom = small_trees.zoom_for(scene, detector.min_height) if takes_heights else 1
    parts = list(small_trees.low_blocks(block, scene, heights, zoom, detector.min_height)) if zoom > 1 else []
    if not parts:
        return crowns
    # Magnified ground is up to 16 times as much work, which only the fast network does in fair time.
    fast = replace(FastDetector.load(threshold=detector.chosen), min_height=detector.min_height)
    small = Crowns.joined(list(_magnified(fast, scene, parts, zoom)))
    is_redone = (crowns.tallest < small_trees.SMALL_TREE_M) & np.any([owned(crowns.tops, own) for own in parts], axis=0)
    return small_trees.with_small_trees(
        crowns[~is_redone], replace(small, descriptions=sighting.descriptions(small.boxes))
    )


def _magnified(detector: Detector, scene: Scene, parts: list[Bounds], zoom: int) -> Iterator[Crowns]:
    stretch, surface = small_trees.stretch_for(zoom, detector.min_height), scene.only(["chm", "las"])
    for part in parts:
        if cells := _cells(scene, part, CURRENT.cell / zoom):
            layers = read_layers(surface, cells)
            heights, layers = Heights(layers.height[0], cells), replace(layers, height=stretch * layers.height)
            sighting = Sighting(cells, CURRENT, layers, *run_network(detector.model.blobs, layers))
            crowns = _crowns(detector, scene, sighting, heights)
            yield crowns[owned(crowns.tops, part) & (crowns.tallest < small_trees.SMALL_TREE_M)]
