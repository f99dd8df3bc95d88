"""Training a finished network a little further, on a user's labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from crownmap.base.progress import task
from crownmap.delineate.detector.layout import CANOPY, CELL, sharpness
from crownmap.delineate.detector.running import GRAPH, TRUNK_GRAPH, run_network
from crownmap.delineate.detector.training import losses
from crownmap.delineate.detector.training.examples import Example
from crownmap.delineate.detector.training.mixture import WINDOW_CELLS, Mixture
from crownmap.delineate.detector.training.network import CrownNetwork
from crownmap.delineate.detector.training.steps import fast_precision, training_device, training_steps
from crownmap.delineate.detector.training.trials import cell_for, layers_of
from crownmap.delineate.detector.training.windows import Batch

_STEP_CELLS = 4 * WINDOW_CELLS**2


def tuned(
    graphs: Mapping[str, bytes], examples: Sequence[Example], steps: int, rate: float, seed: int, *, teacher: bytes
) -> dict[str, bytes]:
    """A model's graphs after training. A trunk stays as it is.

    Outlines, canopy and descriptions are held near the `teacher`'s, since few users' labels can teach them.
    """
    device, network, trunk = training_device(), CrownNetwork.of(graphs[GRAPH]), graphs.get(TRUNK_GRAPH)
    former = CrownNetwork.of(teacher).to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]

    def loss_of(output: Tensor, description: Tensor, batch: Batch) -> Tensor:
        with torch.no_grad(), fast_precision(device):
            taught, described = former(*batch.inputs)
        shown = losses.visible(batch)
        held = losses.mask_imitation(output, taught, shown) + losses.description_error(description, described, shown)
        return losses.label_loss(output, batch) + held

    with task("Training", steps) as advance:
        mixture = Mixture.of([(examples, 1)], _STEP_CELLS, seed)
        for _ in training_steps(network, mixture, loss_of, steps=steps, rate=rate, trunk=trunk):
            advance(1)
    return {GRAPH: network.cpu().to_graph(context=bool(trunk))} | ({TRUNK_GRAPH: trunk} if trunk else {})


def with_open_ground(graphs: Mapping[str, bytes], example: Example) -> Example:
    """A patch with the ground marked that a network is fairly sure holds no canopy."""
    names, sharp = example.layer_names, sharpness(example.pixel)
    clear = run_network(graphs, layers_of(example, names, sharp))[0][CANOPY] < -1
    repeats = round(cell_for(names, sharp) / CELL)
    return replace(example, open_ground=np.kron(clear, np.ones((1, repeats, repeats), np.float32)))
