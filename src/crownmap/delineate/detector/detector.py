"""The trained detector as a delineator. It runs through ONNX Runtime."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import geopandas as gpd
import numpy as np

from crownmap.base.crs import Bounds
from crownmap.base.errors import CrownmapError
from crownmap.base.files import PathLike
from crownmap.delineate.detector.blocks import BLOCK_M, MARGIN_M
from crownmap.delineate.detector.bundled import ACCURATE, FAST, START, bundled_model, packed, unpacked
from crownmap.delineate.detector.layout import LAYOUTS, MIN_THRESHOLD
from crownmap.delineate.detector.manifest import Manifest
from crownmap.delineate.detector.running import GRAPH
from crownmap.delineate.treetops import MIN_TREE_HEIGHT
from crownmap.models.file import ModelFile, interpreting, read_model
from crownmap.scene.scene import Scene
from crownmap.scene.source import SENSOR_NAMES


@dataclass(frozen=True)
class Detection:
    """Crowns with a description of each, and which cells of the ground's `height_grid` look like canopy."""

    crowns: gpd.GeoDataFrame
    descriptions: np.ndarray
    canopy: np.ndarray


@dataclass(frozen=True)
class Detector:
    """Finds crowns from whichever sensors a scene has. Get one from `load` or `train_crowns`.

    `chosen` is a threshold to use in place of those that the model has for each set of sensors. A crown that is known
    to be lower than `min_height` metres is no tree.
    """

    name: ClassVar[str] = "detector"
    bundled: ClassVar[str] = ACCURATE
    start: ClassVar[str] = START
    buffer: ClassVar[float] = MARGIN_M
    model: ModelFile = field(repr=False)
    chosen: float | None = None
    min_height: float = MIN_TREE_HEIGHT

    def __post_init__(self) -> None:
        if not MIN_THRESHOLD <= self.threshold < 1:
            raise CrownmapError(f"The threshold must be at least {MIN_THRESHOLD} and below 1, not {self.threshold:g}.")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"model": (self.model.manifest, packed(self.model.blobs))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        manifest, blobs = state["model"]
        vars(self).update(state, model=ModelFile(manifest, blobs=unpacked(blobs)))

    @classmethod
    def load(cls, path: PathLike | None = None, *, threshold: float | None = None) -> "Detector":
        """A saved detector, by default the bundled one, at its own thresholds unless another is given."""
        if not path:
            return cls(bundled_model(cls.bundled), threshold)
        model = read_model(path, "crowns")
        with interpreting(path):
            if Manifest.of(model.manifest).layout not in LAYOUTS or not model.blobs[GRAPH]:
                raise ValueError("no network that this release knows")
            return cls(model, threshold)

    @classmethod
    def starting(cls) -> "Detector":
        """Where training begins, unless it is given a model."""
        return cls(bundled_model(cls.start))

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

    def tile_side(self, asked: float | None) -> float:
        return BLOCK_M * max(round((asked or 0) / BLOCK_M), 1)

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
        return {
            "method": self.name,
            "model": self._digest,
            "threshold": self.threshold,
            "by_sensors": self.chosen is None and bool(self.manifest.calibrations),
            "min_height": self.min_height,
        }

    def check(self, scene: Scene) -> None:
        known = self.manifest.sensors
        if not scene.files(*known):
            needs = " or ".join(SENSOR_NAMES[sensor] for sensor in known)
            raise CrownmapError(f"{scene.name} has no {needs}, which this model was trained on. Use another model.")

    def delineate(self, scene: Scene, within: Bounds | None = None, *, outlines: bool = False) -> gpd.GeoDataFrame:
        """The crowns of a scene, or those whose top lies `within` bounds."""
        return self.detect(scene, within, outlines=outlines).crowns

    def detect(self, scene: Scene, within: Bounds | None = None, *, outlines: bool = False) -> Detection:
        """As `delineate`, with the crowns' descriptions and the canopy mask."""
        from crownmap.delineate.detector.detection import detect

        if within is None:
            self.check(scene)
        return detect(self, scene, within, outlines=outlines)

    def descriptions(self, scene: Scene, boxes: np.ndarray) -> np.ndarray:
        """A row of numbers for each of any crowns' boxes, as `detect` gives for its own."""
        from crownmap.delineate.detector.detection import describe_boxes

        return describe_boxes(self, scene, boxes)


class FastDetector(Detector):
    """The bundled network that has no trunk."""

    name: ClassVar[str] = "detector-fast"
    bundled: ClassVar[str] = FAST
    start: ClassVar[str] = FAST
