"""Training a crown detector on a user's annotated plots."""

from crownmap.base.files import PathLike
from crownmap.delineate.detector.detector import Detector
from crownmap.mapping.placing import Crowns
from crownmap.scene.opening import Inputs, as_scenes
from crownmap.training.plots import annotated_plots


def train_crowns(
    inputs: Inputs,
    *,
    crowns: Crowns | None = None,
    start: PathLike | Detector | None = None,
    steps: int | None = None,
    seed: int = 0,
) -> Detector:
    """Train a crown detector on boxes or polygons: afresh, or from `start` (a model, a file or 'bundled')."""
    from crownmap.delineate.detector.fitting import fit_detector

    if start is not None and not isinstance(start, Detector):
        start = Detector.load(None if str(start) == "bundled" else start)
    plots = annotated_plots(as_scenes(inputs, join=False), crowns)
    return fit_detector([(plot.scene, plot.boxes) for plot in plots], start=start, steps=steps, seed=seed)
