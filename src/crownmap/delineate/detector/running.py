"""Running the network on one window."""

import numpy as np

from crownmap.delineate.detector.inputs import LAYER_NAMES, Layers
from crownmap.models.onnx_graph import run_graph

GRAPH = "network.onnx"
FAST_GRAPH = "network-int8.onnx"  # if a model has this too, it maps with it, and is trained on from the other


def run_network(graph: bytes, layers: Layers, layout: int = 2) -> np.ndarray:
    """The (channel, row, column) output. No crown is centred where there is no data."""
    names = LAYER_NAMES if layout > 1 else LAYER_NAMES[:3]
    output = run_graph(graph, {name: getattr(layers, name)[None] for name in names})[0]
    output[0, layers.present() == 0] = -np.inf
    return output
