"""From annotated scenes to a finished detector."""

from collections.abc import Sequence

import numpy as np

from crownmap.base.errors import CrownmapError, require_extra
from crownmap.base.progress import track
from crownmap.delineate.detector.detector import GRAPH, Detector
from crownmap.delineate.detector.examples import Example, examples_from
from crownmap.delineate.detector.inputs import INDICES, WAVELENGTHS
from crownmap.models.file import ModelFile
from crownmap.models.onnx_graph import export_graph, graph_weights, run_graph
from crownmap.scene.scene import Scene
from crownmap.score.crowns import in_plot

FRESH_STEPS = 3000
TUNING_STEPS = 600
_MAX_THRESHOLD_EXAMPLES = 300


def fit_detector(
    plots: Sequence[tuple[Scene, np.ndarray]], *, start: Detector | None = None, steps: int | None = None, seed: int = 0
) -> Detector:
    """Train on scenes and their boxes, afresh or from the weights of `start`."""
    require_extra("train", "Training a crown detector", "torch", "onnx")
    import torch

    from crownmap.delineate.detector.network import CrownNetwork
    from crownmap.delineate.detector.training import fit_network

    steps = (TUNING_STEPS if start else FRESH_STEPS) if steps is None else steps
    if steps < 1:
        raise CrownmapError(f"Training needs at least one step, not {steps}.")
    examples = [example for plot in track(plots, "Reading plots") for example in examples_from(*plot)]
    if not examples:
        raise CrownmapError("No crown lies on the imagery, so there is nothing to train on. Check their CRS.")
    torch.manual_seed(seed)
    network = CrownNetwork()
    if start:
        weights = graph_weights(start.model.blobs[GRAPH])
        network.load_state_dict(
            {k: torch.from_numpy(weights[k]) if k in weights else v for k, v in network.state_dict().items()}
        )
    fit_network(network, examples, steps=steps, rate=1e-3 if start else 4e-3, seed=seed)
    blank = {"colour": (3, 64), "height": (1, 32), "spectral": (INDICES, 32)}
    graph = export_graph(
        network,
        {name: torch.zeros(1, bands, size, size) for name, (bands, size) in blank.items()},
        {name: {2: f"{name}_rows", 3: f"{name}_columns"} for name in [*blank, "output"]},
    )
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
        "started_from": start.describe()["model"] if start else None,
        "steps": steps,
        "seed": seed,
    }
    return Detector(ModelFile(manifest, blobs={GRAPH: graph}), threshold)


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
