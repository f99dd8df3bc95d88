"""The trained detector as a delineator. It runs through ONNX Runtime."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import geopandas as gpd
import numpy as np
import shapely

from crownmap.base.crs import Bounds
from crownmap.base.errors import CrownmapError
from crownmap.base.files import PathLike
from crownmap.crowns.table import crown_table
from crownmap.delineate.detector import inputs
from crownmap.delineate.detector.manifest import Manifest
from crownmap.delineate.detector.running import FAST_GRAPH, GRAPH, SYMMETRIES, run_network
from crownmap.delineate.method import MIN_TREE_HEIGHT, cut_by_edge, owned
from crownmap.models.file import BUNDLED, ModelFile, interpreting, read_model
from crownmap.scene.grid import Grid, grown
from crownmap.scene.scene import Scene
from crownmap.scene.source import SENSOR_NAMES

MIN_THRESHOLD = 0.05
_MARGIN_PIXELS = 160  # how far the network sees; with less, results would depend on where tiles end
_FIRST_MARGIN_PIXELS = 200  # what networks of layout 1 have always been given
_OWN_MIDDLE = 0.35  # of a box's width: where a crown looks for its top when a neighbour has taken the highest point


@dataclass(frozen=True)
class Detector:
    """Finds crowns from whichever sensors a scene has. Get one from `load` or `train_crowns`.

    `chosen` is a threshold to use in place of those that the model has for each set of sensors.
    """

    name: ClassVar[str] = "detector"
    views: ClassVar[int] = 1
    tile_size: ClassVar[float] = 200.0  # keeps a worker to about 400 MB
    buffer: ClassVar[float] = _MARGIN_PIXELS * inputs.COARSE_RESOLUTION  # the most; sharper data is given half
    model: ModelFile = field(repr=False)
    chosen: float | None = None

    def __post_init__(self) -> None:
        if not MIN_THRESHOLD <= self.threshold < 1:
            raise CrownmapError(f"The threshold must be at least {MIN_THRESHOLD} and below 1, not {self.threshold:g}.")

    @classmethod
    def load(cls, path: PathLike | None = None, *, threshold: float | None = None) -> "Detector":
        """A saved detector, by default the bundled one, at its own thresholds unless another is given."""
        path = path or BUNDLED / "crowns.model"
        model = read_model(path, "crowns")
        with interpreting(path):
            if Manifest.of(model.manifest).layout not in (1, 2) or not model.blobs[GRAPH]:
                raise ValueError("no network that this release knows")
            return cls(model, threshold)

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.of(self.model.manifest)

    @property
    def threshold(self) -> float:
        """The lowest score of a crown; unless one was chosen, that for the fullest set of sensors."""
        return self.manifest.threshold if self.chosen is None else self.chosen

    @property
    def sensors(self) -> tuple[str, ...]:
        """Those that the network learnt from, and heights, which give any crown its top."""
        return tuple(dict.fromkeys([*self.manifest.sensors, "chm", "las"]))

    def save(self, path: PathLike) -> None:
        """Write the model file."""
        stored = self.model.manifest
        if self.chosen is not None:
            calibrations = tuple(replace(one, threshold=self.chosen) for one in self.manifest.calibrations)
            stored = stored | replace(self.manifest, threshold=self.chosen, calibrations=calibrations).stored()
        ModelFile(stored, blobs=self.model.blobs).save(path)

    @cached_property
    def _digest(self) -> str:
        return self.model.digest()

    def describe(self) -> dict[str, Any]:
        by_sensors = self.chosen is None and bool(self.manifest.calibrations)
        return {"method": self.name, "model": self._digest, "threshold": self.threshold, "by_sensors": by_sensors}

    def check(self, scene: Scene) -> None:
        known = self.manifest.sensors
        if not scene.files(*known):
            needs = " or ".join(SENSOR_NAMES[sensor] for sensor in known)
            raise CrownmapError(f"{scene.name} has no {needs}, which this model was trained on. Use another model.")

    def delineate(self, scene: Scene, within: Bounds | None = None, *, outlines: bool = False) -> gpd.GeoDataFrame:
        """The crowns of a scene, or those whose top lies `within` bounds."""
        from crownmap.delineate.detector.dividing import divide_canopy

        if within is None:
            self.check(scene)
        seen, is_current = scene.only(self.manifest.sensors), self.manifest.layout > 1
        pixel = inputs.COARSE_RESOLUTION if is_current and inputs.is_coarse(seen) else inputs.RESOLUTION
        margin = pixel * (_MARGIN_PIXELS if is_current else _FIRST_MARGIN_PIXELS)
        grid = scene.grid(pixel, within and grown(within, margin), multiple=inputs.MULTIPLE)
        cells, layers = inputs.cell_grid(grid), inputs.Layers.read(seen, grid, infrared=is_current)
        boxes, scores, marked = self._boxes(seen, layers, grid)
        boxes, scores, tops, tallest = _with_tops(boxes, scores, scene, cells)
        heights = layers.height[0] if seen.has_height else scene.read_height(cells)
        shapes = divide_canopy(boxes, tops, tallest, heights, marked, cells, scene.bounds)
        own = owned(tops, within)
        return crown_table(
            shapes[own] if outlines else shapely.box(*boxes[own].T),
            scene.crs,
            tops=tops[own],
            score=scores[own],
            height=tallest[own],
            crown_area=shapely.area(shapes[own]),
            at_edge=cut_by_edge(boxes[own], cells, layers.present() > 0),
        )

    def _boxes(
        self, scene: Scene, layers: inputs.Layers, grid: Grid
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Map boxes cut to the scene, their scores, and the cells marked as canopy if the network marks any."""
        from crownmap.delineate.detector.decoding import decode

        present, layout = layers.present(), self.manifest.layout
        if not present.any():
            return np.empty((0, 4)), np.empty(0), None
        output = run_network(self.model.blobs.get(FAST_GRAPH) or self.model.blobs[GRAPH], layers, layout, self.views)
        thresholds, widenings = self.manifest.by_presence(inputs.sharpness(scene.colour_resolution))
        pixels, scores = decode(output, self.chosen or thresholds[present], widenings[present], layout)
        boxes = grid.to_map(pixels).round(2).clip(scene.bounds[:2] * 2, scene.bounds[2:] * 2)
        solid = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= inputs.RESOLUTION
        return boxes[solid], scores[solid], (output[inputs.CANOPY] > 0) & (present > 0) if layout > 1 else None


class LargeDetector(Detector):
    """The same network averaged over eight turned and mirrored views, in which its errors differ."""

    name: ClassVar[str] = "detector-large"
    views: ClassVar[int] = len(SYMMETRIES)


def _with_tops(boxes: np.ndarray, scores: np.ndarray, scene: Scene, cells: Grid) -> tuple[np.ndarray, ...]:
    """The boxes and scores of the crowns that are tall enough and have a top of their own; the tops; their heights."""
    from crownmap.delineate.detector.dividing import inner_tops, shares_a_top
    from crownmap.delineate.detector.shapes import tops_in_boxes

    native = scene.height_grid(cells.bounds)
    heights = scene.read_height(native)
    tops, tallest = tops_in_boxes(boxes, heights, native)
    second = shares_a_top(inner_tops(tops, boxes, cells), scores, cells)
    inset = (boxes[second, 2:] - boxes[second, :2]) * (1 - _OWN_MIDDLE) / 2
    tops[second], tallest[second] = tops_in_boxes(boxes[second] + np.hstack([inset, -inset]), heights, native)
    tops = inner_tops(tops, boxes, cells)
    trees = ~(tallest < MIN_TREE_HEIGHT) & ~shares_a_top(tops, scores, cells)
    return boxes[trees], scores[trees], tops[trees], tallest[trees]
