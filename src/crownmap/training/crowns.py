"""Training a crown detector on a user's annotated plots."""

import numpy as np
import shapely

from crownmap.base.errors import CrownmapError, warn
from crownmap.base.files import PathLike
from crownmap.corrections.file import Corrections
from crownmap.delineate.detector.detector import Detector
from crownmap.delineate.methods import named_detector
from crownmap.pipeline.layers.crowns import Crowns
from crownmap.scene.alignment.estimation import aligned
from crownmap.scene.opening import Inputs, as_scenes
from crownmap.scene.scene import Scene
from crownmap.training.corrected import corrections_among, labelled_ground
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

    About a fifth of the labels join the training only after the network has been scored on them. If it does
    worse there than the model that it began from, that model is returned.

    Parameters
    ----------
    inputs : path, paths, Scene or list of Scene
        The imagery and LiDAR. The model will use only the sensors that are among them.
    crowns : path, paths, GeoDataFrame or list of them, optional
        The labels; by default those that lie beside the imagery. Of a report's `corrections.csv`, the checked areas
        are complete labels, and the crowns that were edited elsewhere are partial ones.
    start : path, Detector, 'bundled' or 'detector-fast', optional
        A model to fine-tune; by default the starting network.
    steps : int, optional
        How long to train; by default under ten minutes on two cores.
    seed : int
        Fixes every random choice.
    partial : bool
        Whether only some trees are labelled. Other canopy is then not taught as background.

    Returns
    -------
    Detector
        A delineator, with `save(path)`. Its `manifest.held_out` is the score, or None if no label could be spared.
    """
    from crownmap.delineate.detector.training.fitting import fit_detector

    if start is not None and not isinstance(start, Detector):
        start = named_detector(start)
    scenes, (saved, others), pieces = as_scenes(inputs, join=False), corrections_among(crowns), []
    if others is not None or not saved:
        pieces += [(plot.scene, plot.shapes, partial) for plot in annotated_plots(scenes, others, points=True)]
    if saved:
        pieces += _corrected(saved, aligned(scenes), alone=not pieces)
    labelled, in_part = [piece[:2] for piece in pieces], [piece[2] for piece in pieces]
    return fit_detector(labelled, start=start, steps=steps, seed=seed, partial=in_part, scored=True)


def _corrected(saved: list[Corrections], scenes: list[Scene], *, alone: bool) -> list[tuple[Scene, np.ndarray, bool]]:
    pieces = [piece for corrections in saved for piece in labelled_ground(corrections, scenes)]
    if alone and not pieces:
        raise CrownmapError(
            f"{saved[0].path} has no crown to learn from. Rejections teach only within an area that is marked as "
            "fully checked, so mark one in the report."
        )
    if alone and all(in_part for _, _, in_part in pieces):
        warn(
            "No area is marked as fully checked, so nothing shows how many trees there are, and the model may find "
            "too many. Check a plot or two in the report."
        )
    return [(scene, shapely.box(*boxes.T), in_part) for scene, boxes, in_part in pieces]
