"""From annotated scenes to a finished detector."""

from collections.abc import Callable, Sequence

import numpy as np

from crownmap.base.errors import CrownmapError, require_extra
from crownmap.base.progress import track
from crownmap.delineate.detector.detector import GRAPH, Detector
from crownmap.delineate.detector.examples import Example, examples_from
from crownmap.delineate.detector.inputs import WAVELENGTHS
from crownmap.models.file import BUNDLED, ModelFile, read_model
from crownmap.models.onnx_graph import run_graph
from crownmap.scene.scene import Scene
from crownmap.score.boxes import box_area
from crownmap.score.crowns import in_plot

FRESH_STEPS = 2400
TUNING_STEPS = 600
PRETRAINED = BUNDLED / "start.model"
_SMALL_WINDOW, _LARGE_WINDOW = 96, 144  # pixels
_MAX_THRESHOLD_EXAMPLES = 300


def fit_detector(
    plots: Sequence[tuple[Scene, np.ndarray]], *, start: Detector | None = None, steps: int | None = None, seed: int = 0
) -> Detector:
    """Train on scenes and their boxes, from the weights of `start` or else from a network that saw no real plot."""
    require_extra("train", "Training a crown detector", "torch", "onnx")
    from crownmap.delineate.detector.network import CrownNetwork
    from crownmap.delineate.detector.rendering import simulated_examples
    from crownmap.delineate.detector.training import fit_network

    steps = (TUNING_STEPS if start else FRESH_STEPS) if steps is None else steps
    if steps < 1:
        raise CrownmapError(f"Training needs at least one step, not {steps}.")
    examples = [example for plot in track(plots, "Reading plots") for example in examples_from(*plot)]
    if not examples:
        raise CrownmapError("No crown lies on the imagery, so there is nothing to train on. Check their CRS.")
    origin = start.model if start else read_model(PRETRAINED, "pretraining")
    network = CrownNetwork.of(origin.blobs[GRAPH])
    simulated = [] if start else simulated_examples(steps // 8, seed)
    fit_network(network, _batch_chooser(examples, simulated), steps=steps, rate=5e-4 if start else 1.5e-3, seed=seed)
    graph = network.to_graph()
    sensors = {sensor for scene, _ in plots for sensor in scene.sensors}
    threshold = _matching_threshold(graph, examples[:: len(examples) // _MAX_THRESHOLD_EXAMPLES + 1])
    inherited = start.model.manifest["training_plots"] if start else []
    manifest = {
        "task": "crowns",
        "method": Detector.name,
        "sensors": sorted(sensors | {"chm", "las"} if sensors & {"chm", "las"} else sensors),
        "wavelengths": list(WAVELENGTHS),
        "threshold": threshold,
        "training_plots": list(dict.fromkeys([*inherited, *(scene.name for scene, boxes in plots if len(boxes))])),
        "training_crowns": sum(len(boxes) for _, boxes in plots),
        "started_from": origin.digest(),
        "steps": steps,
        "seed": seed,
    }
    return Detector(ModelFile(manifest, blobs={GRAPH: graph}), threshold)


def _batch_chooser(
    real: Sequence[Example], simulated: Sequence[Example]
) -> Callable[[np.random.Generator], list[tuple[Sequence[Example], int]]]:
    """Small windows of real patches, and a large one: on small ones alone the network leans on their edges."""
    weights, areas = np.array([(example.weight, box_area(example.extent)) for example in real]).T

    def choose(random: np.random.Generator) -> list[tuple[Sequence[Example], int]]:
        if simulated and random.random() < 0.6:
            large = _drawn(simulated, np.ones(len(simulated)), 1, random)
        else:
            large = _drawn(real, weights * areas, 1, random)
        return [(_drawn(real, weights, 6, random), _SMALL_WINDOW), (large, _LARGE_WINDOW)]

    return choose


def _drawn(examples: Sequence[Example], weights: np.ndarray, count: int, random: np.random.Generator) -> list[Example]:
    return [examples[index] for index in random.choice(len(examples), count, p=weights / weights.sum())]


def _matching_threshold(graph: bytes, examples: Sequence[Example]) -> float:
    """The score at which the training patches get as many boxes as they have crowns, so that counts are unbiased."""
    from crownmap.delineate.detector.decoding import decode

    found, crowns = [], 0
    for example in examples:
        inputs = {"colour": example.colour, "height": example.heights[:1], "spectral": example.spectral}
        boxes, scores = decode(run_graph(graph, {name: layer[None] for name, layer in inputs.items()})[0], 0.05)
        found.extend(scores[in_plot(boxes, example.extent)])
        crowns += int(in_plot(example.boxes, example.extent).sum())
    return round(float(sorted(found, reverse=True)[:crowns][-1]), 3) if found and crowns else 0.05
