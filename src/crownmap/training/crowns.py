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
    partial: bool = False,
) -> Detector:
    """Train a crown detector on boxes, polygons or points. This needs the `train` extra.

    About a fifth of the labels join the training only after the network has been scored on them.

    Parameters
    ----------
    inputs : path, paths, Scene or list of Scene
        The imagery and LiDAR. The model will use only the sensors that are among them.
    crowns : path, paths, GeoDataFrame or list of them, optional
        The labels; by default those that lie beside the imagery.
    start : path, Detector or 'bundled', optional
        A model to fine-tune; by default the starting network.
    steps : int, optional
        How long to train; by default a few minutes on one core.
    seed : int
        Fixes every random choice.
    partial : bool
        Whether only some trees are labelled. Other canopy is then not taught as background.

    Returns
    -------
    Detector
        A delineator, with `save(path)`. Its `manifest.held_out` is the score, or None if no label could be spared.
    """
    from crownmap.delineate.detector.fitting import fit_detector

    if start is not None and not isinstance(start, Detector):
        start = Detector.load(None if str(start) == "bundled" else start)
    plots = annotated_plots(as_scenes(inputs, join=False), crowns, points=True)
    labelled = [(plot.scene, plot.boxes) for plot in plots]
    return fit_detector(labelled, start=start, steps=steps, seed=seed, partial=partial, scored=True)
