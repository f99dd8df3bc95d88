"""From labelled scenes to a finished detector."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial as bound

import numpy as np

from crownmap.base.errors import CrownmapError, require_extra, warn
from crownmap.base.progress import track
from crownmap.delineate.detector.detector import Detector
from crownmap.delineate.detector.layout import CURRENT
from crownmap.delineate.detector.manifest import Manifest
from crownmap.delineate.detector.running import GRAPH
from crownmap.delineate.detector.training.examples import Example
from crownmap.delineate.detector.training.patches import examples_from
from crownmap.models.file import ModelFile
from crownmap.scene.scene import Scene

STEPS = 160
_RATE = 1e-3
_FINISHING = 0.3  # of the steps and of the rate: what is spent on all labels, once the held-out ones are scored


def fit_detector(
    plots: Sequence[tuple[Scene, np.ndarray]],
    *,
    start: Detector | None = None,
    steps: int | None = None,
    seed: int = 0,
    partial: bool | Sequence[bool] = False,
    scored: bool = False,
) -> Detector:
    """Train on scenes and their outlines, boxes or points, from `start` or the starting network.

    With `partial`, for all plots or for each, canopy outside the labels is unknown. With `scored`, some labels are
    held out at first, and the network that training began from is kept unless the trained one does as well on them.
    """
    require_extra("train", "Training a crown detector", "torch", "onnx")
    from crownmap.delineate.detector.training.holding_out import held_out, is_as_good, score_on
    from crownmap.delineate.detector.training.tuning import tuned, with_open_ground

    steps, start = STEPS if steps is None else steps, start or Detector.starting()
    if steps < 1:
        raise CrownmapError(f"Training needs at least one step, not {steps}.")
    reading = zip(track(plots, "Reading plots"), np.broadcast_to(partial, len(plots)))
    examples = [one for plot, in_part in reading for one in examples_from(*plot, complete=not in_part)]
    if not examples:
        raise CrownmapError("No crown lies on the imagery, so there is nothing to train on. Check their CRS.")
    origin = _trainable(start)
    manifest = _manifest(origin, plots, examples, steps, seed)
    examples = [one if one.labels.complete else with_open_ground(origin.model.blobs, one) for one in examples]
    train = bound(tuned, teacher=origin.model.blobs[GRAPH])
    seen = (*start.manifest.training_plots, *origin.manifest.training_plots)
    held, apart = held_out(examples, seen) if scored else (np.zeros(len(examples), bool), False)
    first, spared = ([examples[index] for index in np.flatnonzero(own)] for own in (~held, held))
    trained = _calibrated(train(origin.model.blobs, first, steps, _RATE, seed), manifest, first)
    if not spared:
        return trained
    before, after = (score_on(one, spared, apart=apart) for one in (start, trained))
    if not is_as_good(after, before):
        kept = replace(start.manifest, held_out=before, before=before, untrained=True)
        return Detector(ModelFile(kept.stored(), blobs=start.model.blobs), start.chosen)
    graphs = train(trained.model.blobs, examples, int(np.ceil(_FINISHING * steps)), _FINISHING * _RATE, seed + 1)
    finished = _calibrated(graphs, manifest, examples)
    best = finished if is_as_good(score_on(finished, spared, apart=apart), before) else trained
    return Detector(ModelFile(replace(best.manifest, held_out=after, before=before).stored(), blobs=best.model.blobs))


def _trainable(start: Detector) -> Detector:
    if start.manifest.layout == CURRENT.number:
        return start
    warn(
        "That model's network is from an earlier release, and cannot be trained further. Training starts from the "
        "bundled detector, so give it all your labels."
    )
    return Detector.load()


def _manifest(
    origin: Detector, plots: Sequence[tuple[Scene, np.ndarray]], examples: Sequence[Example], steps: int, seed: int
) -> Manifest:
    sensors = {sensor for scene, _ in plots for sensor in scene.sensors}
    return Manifest(
        sensors=tuple(sorted(sensors | {"chm", "las"} if sensors & {"chm", "las"} else sensors)),
        threshold=0,
        layout=CURRENT.number,
        training_plots=tuple(dict.fromkeys([*origin.manifest.training_plots, *(one.plot for one in examples)])),
        training_crowns=sum(len(shapes) for _, shapes in plots),
        started_from=origin.model.digest(),
        steps=steps,
        seed=seed,
    )


def _calibrated(graphs: dict[str, bytes], manifest: Manifest, examples: Sequence[Example]) -> Detector:
    from crownmap.delineate.detector.training.calibration import calibrated

    return Detector(calibrated(graphs, manifest, examples))
