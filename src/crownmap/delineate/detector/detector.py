"""The trained detector as a delineator. It runs through ONNX Runtime."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import geopandas as gpd
import numpy as np
import shapely

from crownmap.base.crs import Bounds
from crownmap.base.errors import CrownmapError
from crownmap.base.files import PathLike
from crownmap.crowns.table import crown_table
from crownmap.delineate.detector.inputs import MULTIPLE, RESOLUTION, coarse_grid, spectral_indices
from crownmap.delineate.method import MIN_TREE_HEIGHT, cut_by_edge, owned
from crownmap.models.file import BUNDLED, ModelFile, interpreting, read_model
from crownmap.models.onnx_graph import run_graph
from crownmap.scene.grid import Grid, grown
from crownmap.scene.scene import Scene
from crownmap.scene.source import SENSOR_NAMES

GRAPH = "network.onnx"


@dataclass(frozen=True)
class Detector:
    """Finds boxes from whichever sensors a scene has. Get one from `load` or `train_crowns`."""

    name: ClassVar[str] = "detector"
    tile_size: ClassVar[float] = 200.0  # keeps a worker to about 1 GB
    buffer: ClassVar[float] = 40.0  # the network's field of view, beyond the boxes that can touch a window's own
    model: ModelFile = field(repr=False)
    threshold: float

    def __post_init__(self) -> None:
        if not 0.05 <= self.threshold < 1:
            raise CrownmapError(f"The threshold must be at least 0.05 and below 1, not {self.threshold:g}.")

    @classmethod
    def load(cls, path: PathLike | None = None, *, threshold: float | None = None) -> "Detector":
        """A saved detector, by default the bundled one, at its own threshold unless another is given."""
        path = path or BUNDLED / "crowns.model"
        model = read_model(path, "crowns")
        with interpreting(path):
            if model.manifest["method"] != cls.name or not model.blobs[GRAPH] or not model.manifest["sensors"]:
                raise ValueError("not a detector")
            return cls(model, float(model.manifest["threshold"]) if threshold is None else threshold)

    def save(self, path: PathLike) -> None:
        """Write the model file."""
        ModelFile({**self.model.manifest, "threshold": self.threshold}, blobs=self.model.blobs).save(path)

    @cached_property
    def _digest(self) -> str:
        return self.model.digest()

    def describe(self) -> dict[str, Any]:
        return {"method": self.name, "model": self._digest, "threshold": self.threshold}

    def check(self, scene: Scene) -> None:
        known = self.model.manifest["sensors"]
        if not scene.files(*known):
            needs = " or ".join(SENSOR_NAMES[sensor] for sensor in known)
            raise CrownmapError(f"{scene.name} has no {needs}, which this model was trained on. Use another model.")

    def delineate(self, scene: Scene, within: Bounds | None = None, *, outlines: bool = False) -> gpd.GeoDataFrame:
        """The crowns of a scene, or those whose top lies `within` bounds."""
        from crownmap.delineate.detector.shapes import outlines_in_boxes, tops_in_boxes

        if within is None:
            self.check(scene)
        window = within and grown(within, self.buffer)
        grid = scene.grid(RESOLUTION, window, multiple=MULTIPLE)
        boxes, scores, has_data = self._boxes(scene.only(self.model.manifest["sensors"]), grid)
        native = scene.grid(scene.height_cell, grid.bounds)
        tops, tallest = tops_in_boxes(boxes, scene.read_height(native), native)
        trees = ~(tallest < MIN_TREE_HEIGHT)
        boxes, scores, tops, tallest = boxes[trees], scores[trees], tops[trees], tallest[trees]
        if outlines:
            fine = scene.grid(0.5, grid.bounds)
            shapes = outlines_in_boxes(boxes, tallest, scene.read_height(fine), fine)
        else:
            shapes = shapely.box(*boxes.T)
        own = owned(tops, within)
        at_edge = cut_by_edge(boxes[own], coarse_grid(grid), has_data)
        return crown_table(
            shapes[own], scene.crs, tops=tops[own], score=scores[own], height=tallest[own], at_edge=at_edge
        )

    def _boxes(self, scene: Scene, grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Map boxes cut to the scene, their scores, and which output cells have data."""
        from crownmap.delineate.detector.decoding import decode

        coarse = coarse_grid(grid)
        colour, height, spectral = scene.read_rgb(grid), scene.read_height(coarse), spectral_indices(scene, coarse)
        has_data = np.isfinite(colour[0, ::2, ::2]) | np.isfinite(height) | np.isfinite(spectral[0])
        if not has_data.any():
            return np.empty((0, 4)), np.empty(0), has_data
        inputs = {"colour": colour[None], "height": height[None, None], "spectral": spectral[None]}
        output = run_graph(self.model.blobs[GRAPH], inputs)[0]
        output[0, ~has_data] = -np.inf
        pixels, scores = decode(output, self.threshold)
        boxes = grid.to_map(pixels).round(2).clip(scene.bounds[:2] * 2, scene.bounds[2:] * 2)
        solid = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= RESOLUTION
        return boxes[solid], scores[solid], has_data
