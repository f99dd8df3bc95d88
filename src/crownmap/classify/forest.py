"""scikit-learn's decision trees as plain arrays, so that a model file needs no pickle."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from crownmap.base.compiled import compiled
from crownmap.base.errors import CrownmapError


def export_trees(trees: Sequence[Any], columns: Sequence[Any], width: int, scale: float) -> dict[str, np.ndarray]:
    """Arrays for fitted trees whose leaf values, times `scale`, add into the given columns of the result."""
    parts = [tree.tree_ for tree in trees]
    roots = np.cumsum([0] + [part.node_count for part in parts])
    blocks = []
    for part, own in zip(parts, columns):
        values = np.zeros((part.node_count, width), np.float32)
        values[:, own] = part.value[:, 0] * scale * (part.children_left < 0)[:, None]
        blocks.append(sparse.csr_array(values))
    leaves = sparse.vstack(blocks, format="csr")
    children = [np.column_stack([part.children_left, part.children_right]) for part in parts]
    return {
        "roots": roots[:-1].astype(np.int32),
        "steps": np.vstack([np.where(c < 0, 0, c - np.arange(len(c))[:, None]) for c in children]).astype(np.int32),
        "feature": np.concatenate([part.feature for part in parts]).clip(0).astype(np.int32),
        "threshold": np.concatenate([part.threshold for part in parts]),
        "leaf_counts": np.diff(leaves.indptr).astype(np.int32),
        "leaf_columns": leaves.indices.astype(np.int32),
        "leaf_values": leaves.data,
    }


def export_forest(forest: Any, width: int) -> dict[str, np.ndarray]:
    """Arrays that give a fitted forest's class probabilities."""
    trees = forest.estimators_
    return export_trees(trees, [forest.classes_] * len(trees), width, 1 / len(trees))


def sum_trees(trees: dict[str, np.ndarray], inputs: np.ndarray, width: int) -> np.ndarray:
    """The (row, width) sum of the leaves that each row of inputs reaches."""
    roots, steps, feature = trees["roots"], trees["steps"], trees["feature"]
    starts, columns = np.r_[0, np.cumsum(trees["leaf_counts"])], trees["leaf_columns"]
    nodes = len(steps)
    # The compiled walk checks no bounds, and a model file may come from anywhere.
    ranges = [(roots, nodes), (steps, nodes - np.arange(nodes)[:, None]), (feature, inputs.shape[1]), (columns, width)]
    sizes = (
        {len(feature), len(trees["threshold"]), len(starts) - 1},
        {len(columns), len(trees["leaf_values"]), starts[-1]},
    )
    sound = (
        steps.shape[1:] == (2,)
        and (steps[:, 0] > 0).tolist() == (steps[:, 1] > 0).tolist()
        and (np.diff(starts) >= 0).all()
    )
    if not (sound and sizes == ({nodes}, {len(columns)}) and all(((v >= 0) & (v < end)).all() for v, end in ranges)):
        raise CrownmapError("The model's decision trees are damaged. Train or fetch it again.")
    inputs = np.ascontiguousarray(inputs, np.float32)
    return _walk(roots, steps, feature, trees["threshold"], starts, columns, trees["leaf_values"], inputs, width)


@compiled(nogil=True)
def _walk(
    roots: np.ndarray,
    steps: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    inputs: np.ndarray,
    width: int,
) -> np.ndarray:
    total = np.zeros((len(inputs), width))
    for root in roots:
        for row in range(len(inputs)):
            node = root
            while steps[node, 0]:
                node += steps[node, 0] if inputs[row, feature[node]] <= threshold[node] else steps[node, 1]
            for entry in range(starts[node], starts[node + 1]):
                total[row, columns[entry]] += values[entry]
    return total
