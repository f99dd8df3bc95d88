"""Running the network on one window."""

import numpy as np

from crownmap.delineate.detector.inputs import LAYER_NAMES, Layers
from crownmap.models.onnx_graph import run_graph

GRAPH = "network.onnx"
FAST_GRAPH = "network-int8.onnx"  # if a model has this too, it maps with it, and is trained on from the other
# The square's symmetries as (mirrored east to west, north to south, about the diagonal), the most unlike first.
SYMMETRIES = ((0, 0, 0), (1, 1, 0), (1, 0, 1), (0, 1, 1), (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1))
_LEFT, _TOP, _RIGHT, _BOTTOM = range(2, 6)  # among the outputs


def run_network(graph: bytes, layers: Layers, layout: int = 2, views: int = 1) -> np.ndarray:
    """The (channel, row, column) output, averaged over some views. No crown is centred where there is no data."""
    arrays = {name: getattr(layers, name) for name in (LAYER_NAMES if layout > 1 else LAYER_NAMES[:3])}
    output = _viewed(graph, arrays, *SYMMETRIES[0])
    for symmetry in SYMMETRIES[1:views]:
        output += _viewed(graph, arrays, *symmetry)
    output /= views
    output[0, layers.present() == 0] = -np.inf
    return output


def _viewed(graph: bytes, arrays: dict[str, np.ndarray], across: int, down: int, diagonal: int) -> np.ndarray:
    """The output for mirrored inputs, mirrored back. A box's sides change places with the ground."""
    mirror = np.s_[:, :: -1 if down else 1, :: -1 if across else 1]
    axes = (0, 2, 1) if diagonal else (0, 1, 2)
    feeds = {name: np.ascontiguousarray(array[mirror].transpose(axes))[None] for name, array in arrays.items()}
    output = run_graph(graph, feeds)[0].transpose(axes)[mirror]
    swaps = [(_LEFT, _TOP), (_RIGHT, _BOTTOM)] * diagonal + [(_LEFT, _RIGHT)] * across + [(_TOP, _BOTTOM)] * down
    for first, second in swaps:
        output[[first, second]] = output[[second, first]]
    return output
