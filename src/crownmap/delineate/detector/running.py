"""Running a model's networks on one window."""

from collections.abc import Mapping
from itertools import product

import numpy as np

from crownmap.delineate.detector.layout import CENTRE, DESCRIPTION_CELLS, STRIDE, TRUNK_SQUARES, Layers
from crownmap.models.onnx_graph import graph_outputs, run_graph

GRAPH = "network.onnx"
FAST_GRAPH = "network-int8.onnx"  # if a model has this too, it maps with it, and is trained on from the other
TRUNK_GRAPH = "trunk.onnx"  # the fast detector has none
_TRUNK_STEP = 17  # squares at most from one of the trunk's windows to the next, so that they overlap


def run_network(graphs: Mapping[str, bytes], layers: Layers) -> tuple[np.ndarray, np.ndarray | None]:
    """The (channel, row, column) output, and the descriptions if the network gives any.

    No crown is centred where there is no data.
    """
    feeds = layers.feeds()
    if TRUNK_GRAPH in graphs:
        feeds["context"] = trunk_context(graphs[TRUNK_GRAPH], feeds["colour"], feeds["height"])
    output, *described = (batch[0] for batch in graph_outputs(graphs.get(FAST_GRAPH) or graphs[GRAPH], feeds))
    output[CENTRE, layers.present() == 0] = -np.inf
    return output, described[0] if described else None


def trunk_context(trunk: bytes, colour: np.ndarray, height: np.ndarray) -> np.ndarray:
    """What the trunk sees in each square. Its windows have one size, and fade into each other."""
    rows, columns = (side // DESCRIPTION_CELLS for side in height.shape[2:])
    taper = np.minimum(np.arange(TRUNK_SQUARES, 0, -1), np.arange(TRUNK_SQUARES) + 1).astype(np.float32) ** 2
    total, weights = None, np.zeros((rows, columns), np.float32)
    for top, left in product(_trunk_starts(rows), _trunk_starts(columns)):
        feeds = {"colour": _cut(colour, top, left, STRIDE), "height": _cut(height, top, left, 1)}
        place = np.s_[..., top : top + TRUNK_SQUARES, left : left + TRUNK_SQUARES]
        if total is None or any(np.isfinite(layer).any() for layer in feeds.values()):
            shown = np.s_[..., : rows - top, : columns - left]
            context, weight = run_graph(trunk, feeds)[shown], np.outer(taper, taper)[shown]
            total = np.zeros((1, context.shape[1], rows, columns), np.float32) if total is None else total
            total[place] += context * weight
            weights[place] += weight
    return total / np.maximum(weights, 1)


def _trunk_starts(squares: int) -> list[int]:
    last = max(squares - TRUNK_SQUARES, 0)
    return np.linspace(0, last, -(-last // _TRUNK_STEP) + 1).round().astype(int).tolist()


def _cut(layer: np.ndarray, top: int, left: int, stride: int) -> np.ndarray:
    scale = DESCRIPTION_CELLS * stride
    side = TRUNK_SQUARES * scale
    part = layer[..., top * scale :, left * scale :][..., :side, :side]
    return np.pad(part, [(0, 0), (0, 0), *((0, side - own) for own in part.shape[2:])], constant_values=np.nan)
