"""From labelled scenes to a finished detector."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from crownmap.base.errors import CrownmapError, require_extra
from crownmap.base.progress import track
from crownmap.delineate.detector.batches import SMALL_PATCH_M, Mixture
from crownmap.delineate.detector.detector import Detector
from crownmap.delineate.detector.examples import Example, examples_from
from crownmap.delineate.detector.manifest import Calibration, Manifest
from crownmap.delineate.detector.running import GRAPH
from crownmap.models.file import BUNDLED, ModelFile, read_model
from crownmap.scene.scene import Scene
from crownmap.score.folds import spatial_blocks

if TYPE_CHECKING:
    from crownmap.delineate.detector.network import CrownNetwork

FRESH_STEPS = 550
TUNING_STEPS = 400
PRETRAINED = BUNDLED / "start.model"
_FRESH_RATE, _TUNING_RATE = 3e-3, 1.5e-3
_STEP_PIXELS = 70_000
_HELD_OUT = 0.2  # of the labels
_FINISHING = 0.3  # of the steps and of the rate: what is spent on all labels, once the held-out ones are scored
_SIMULATED_SHARE = 0.15
_STEPS_PER_SIMULATED_PATCH = 16


def fit_detector(
    plots: Sequence[tuple[Scene, np.ndarray]],
    *,
    start: Detector | None = None,
    steps: int | None = None,
    seed: int = 0,
    partial: bool | Sequence[bool] = False,
    scored: bool = False,
) -> Detector:
    """Train on scenes and their boxes, of which those with no extent are points, from `start` or the starting network.

    With `partial`, for all plots or for each, canopy outside the labels is unknown. With `scored`, some labels join
    only after they are scored.
    """
    require_extra("train", "Training a crown detector", "torch", "onnx")
    from crownmap.delineate.detector.calibration import calibrate, held_out_score, with_open_ground
    from crownmap.delineate.detector.network import CrownNetwork

    steps = (TUNING_STEPS if start else FRESH_STEPS) if steps is None else steps
    if steps < 1:
        raise CrownmapError(f"Training needs at least one step, not {steps}.")
    reading = zip(track(plots, "Reading plots"), np.broadcast_to(partial, len(plots)))
    examples = [one for plot, in_part in reading for one in examples_from(*plot, complete=not in_part)]
    if not examples:
        raise CrownmapError("No crown lies on the imagery, so there is nothing to train on. Check their CRS.")
    origin = start.model if start else read_model(PRETRAINED, "pretraining")
    network, rate = CrownNetwork.of(origin.blobs[GRAPH]), _TUNING_RATE if start else _FRESH_RATE
    inherited = tuple(origin.manifest.get("training_plots", ()))
    sensors = {sensor for scene, _ in plots for sensor in scene.sensors}
    manifest = Manifest(
        sensors=tuple(sorted(sensors | {"chm", "las"} if sensors & {"chm", "las"} else sensors)),
        threshold=0,
        layout=2,
        training_plots=tuple(dict.fromkeys([*inherited, *(example.plot for example in examples)])),
        training_crowns=sum(len(boxes) for _, boxes in plots),
        started_from=origin.digest(),
        steps=steps,
        seed=seed,
    )
    if np.any(partial):
        graph = network.to_graph()
        examples = [one if one.labels.complete else with_open_ground(graph, one) for one in examples]
    simulated = _simulated(examples, steps, seed)
    held, apart = _held_out(examples, inherited) if scored else (np.zeros(len(examples), bool), False)
    first = [example for example, is_held in zip(examples, held) if not is_held]
    graph = _trained(network, first, simulated, steps, rate, seed)
    if held.any():
        so_far = replace(manifest, calibrations=calibrate(graph, first))
        score = held_out_score(graph, so_far, [examples[index] for index in np.flatnonzero(held)], apart=apart)
        manifest = replace(manifest, held_out=score)
        graph = _trained(network, examples, simulated, int(np.ceil(_FINISHING * steps)), _FINISHING * rate, seed + 1)
    return calibrated_detector(graph, manifest, calibrate(graph, examples))


def calibrated_detector(graph: bytes, manifest: Manifest, calibrations: tuple[Calibration, ...]) -> Detector:
    """A network and what `calibrate` found for it, as a detector."""
    manifest = replace(manifest, threshold=calibrations[0].threshold, calibrations=calibrations)
    return Detector(ModelFile(manifest.stored(), blobs={GRAPH: graph}))


def _simulated(examples: Sequence[Example], steps: int, seed: int) -> list[Example]:
    """Simulated forests, if every real patch is small: on those alone the network learns to lean on their edges."""
    from crownmap.delineate.detector.rendering import simulated_examples

    needed = all(max(example.size) < SMALL_PATCH_M for example in examples)
    return simulated_examples(steps // _STEPS_PER_SIMULATED_PATCH, seed) if needed else []


def _trained(
    network: "CrownNetwork", real: Sequence[Example], simulated: Sequence[Example], steps: int, rate: float, seed: int
) -> bytes:
    from crownmap.delineate.detector.training import fit_network

    mixture = Mixture.of([(real, 1 - _SIMULATED_SHARE), (simulated, _SIMULATED_SHARE)], _STEP_PIXELS)
    fit_network(network, mixture, steps=steps, rate=rate, seed=seed)
    return network.to_graph()


def _held_out(examples: Sequence[Example], seen: Sequence[str]) -> tuple[np.ndarray, bool]:
    """Which patches to score, and whether they lie apart from the rest: whole blocks if some fit, else the eastern end.

    Those on plots that the network has `seen` cannot be scored.
    """
    places, counts = np.array([one.place for one in examples]), np.array([len(one.labels) for one in examples])
    unseen, wanted = ~np.isin([one.plot for one in examples], seen), _HELD_OUT * counts.sum()
    blocks = spatial_blocks(places, np.zeros(len(places)))
    held = np.zeros(len(examples), bool)
    for block in np.random.default_rng(0).permutation(blocks.max() + 1):
        own = blocks == block
        if unseen[own].all() and counts[held].sum() < wanted and counts[held | own].sum() <= 2 * wanted:
            held |= own
    if counts[held].sum() >= wanted / 2:
        return held, True
    eastern = [index for index in np.argsort(-places[:, 0], kind="stable")[:-1] if unseen[index]]
    return np.isin(np.arange(len(examples)), eastern[: np.searchsorted(counts[eastern].cumsum(), wanted) + 1]), False
