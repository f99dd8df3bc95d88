"""The bundled networks, and the calibration that turns their scores into evidence."""

from dataclasses import asdict, dataclass
from functools import cache

import numpy as np
from scipy.special import expit

from crownmap.models.file import BUNDLED, ModelFile, read_model
from crownmap.models.onnx_graph import run_graph

TASK = "traits"
GRAPHS = LEAF, DEAD, HEIGHT = "leaf.onnx", "dead.onnx", "height.onnx"
MAX_LOG_RATIO = 2.0  # about 7 to 1: whole sites look like the other leaf type too often for more
_BATCH = 32  # chips at a time: their layers then stay in the processor's cache


@dataclass(frozen=True)
class Calibration:
    """Fitted on held-out sites. The lists give a value for each of `pixel_m`, the imagery's own pixel size."""

    pixel_m: list[float]
    leaf_slope: list[float]
    dead_slope: list[float]
    dead_offset: list[float]
    height_slope: float
    unaided_gains: list[float]  # of colour and of height, where no flora has told what the site holds
    shared_weight: float  # of colour and of height where a crown has both, since they partly say the same


@dataclass(frozen=True)
class TraitModel:
    """Each method takes views of crowns from `views.py`, and gives a number for each crown."""

    graphs: dict[str, bytes]
    calibration: Calibration

    def conifer_by_colour(self, chips: np.ndarray, sides: np.ndarray, pixel_m: np.ndarray) -> np.ndarray:
        """Log likelihood ratios of conifer against broadleaf."""
        slope = np.interp(pixel_m, self.calibration.pixel_m, self.calibration.leaf_slope)
        return log_ratios(self._scores(LEAF, chips, sides), slope)

    def conifer_by_height(self, profiles: np.ndarray) -> np.ndarray:
        """Log likelihood ratios of conifer against broadleaf."""
        return log_ratios(run_graph(self.graphs[HEIGHT], {"profiles": profiles}), self.calibration.height_slope)

    def dead(self, chips: np.ndarray, sides: np.ndarray, pixel_m: np.ndarray) -> np.ndarray:
        """Probabilities of being dead."""
        own = self.calibration
        slope, offset = (np.interp(pixel_m, own.pixel_m, values) for values in (own.dead_slope, own.dead_offset))
        return expit(slope * self._scores(DEAD, chips, sides) + offset)

    def _scores(self, name: str, chips: np.ndarray, sides: np.ndarray) -> np.ndarray:
        batches = (slice(start, start + _BATCH) for start in range(0, len(chips), _BATCH))
        inputs = ({"chips": chips[rows], "sides": sides[rows]} for rows in batches)
        return np.concatenate([run_graph(self.graphs[name], batch) for batch in inputs])

    def to_file(self, about: dict) -> ModelFile:
        """With `about` in its manifest."""
        return ModelFile({"task": TASK, "calibration": asdict(self.calibration), **about}, blobs=self.graphs)


def log_ratios(scores: np.ndarray, slope: np.ndarray | float) -> np.ndarray:
    """From the scores of a network that was shown both leaf types equally often."""
    return np.clip(slope * scores, -MAX_LOG_RATIO, MAX_LOG_RATIO)


@cache
def bundled_model() -> TraitModel:
    """The model that benchmarks/build_traits.py builds."""
    file = read_model(BUNDLED / "traits.model", TASK)
    return TraitModel(file.blobs, Calibration(**file.manifest["calibration"]))
