"""From labelled cells to boxes and valid polygons, for all crowns at once. A label is a top's index; -1 is no crown."""

import numpy as np
import shapely

from crownmap.scene.grid import Grid


def connected_crowns(labels: np.ndarray, tops: np.ndarray, heights: np.ndarray) -> tuple:
    """Keep the cells joined side by side to their crown's top.

    Returns those labels, each crown's (left, top, right, bottom) in pixels, and its greatest height.
    """
    labels, width = labels.astype(np.int32), labels.shape[1]
    labels[tops[:, 0], tops[:, 1]] = np.arange(len(tops))
    # The work is done on runs: stretches of one label along a row.
    is_start = np.ones(labels.shape, bool)
    is_start[:, 1:] = labels[:, 1:] != labels[:, :-1]
    starts = np.flatnonzero(is_start)
    lengths = np.diff(starts, append=labels.size)
    run_of = np.repeat(np.arange(len(starts), dtype=np.int32), lengths)
    contacts = np.flatnonzero((labels[:-1] == labels[1:]) & (labels[1:] >= 0) & (is_start[:-1] | is_start[1:]))
    joined = _reached(len(starts), run_of[tops[:, 0] * width + tops[:, 1]], run_of[contacts], run_of[contacts + width])

    run_labels = np.where(joined, labels.ravel()[starts], np.int32(-1))
    own, (rows, columns) = run_labels[joined], np.divmod(starts[joined], width)
    left, top, right, bottom = spans = tops.T[[1, 0, 1, 0]].astype(np.int64)
    np.minimum.at(left, own, columns)
    np.minimum.at(top, own, rows)
    np.maximum.at(right, own, columns + lengths[joined])
    np.maximum.at(bottom, own, rows + 1)
    tallest = np.zeros(len(tops))
    np.fmax.at(tallest, own, np.fmax.reduceat(heights.ravel(), starts)[joined].astype(float))
    return np.repeat(run_labels, lengths).reshape(labels.shape), spans.T, tallest


def _reached(count: int, seeds: np.ndarray, upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """Which of `count` runs a chain of contacts links to a seed. It takes a pass for each row of the longest crown."""
    reached = np.zeros(count, bool)
    reached[seeds] = True
    while (crossed := reached[upper] != reached[lower]).any():
        reached[upper[crossed]] = reached[lower[crossed]] = True
        upper, lower = upper[~crossed], lower[~crossed]
    return reached


def trace_outlines(labels: np.ndarray, spans: np.ndarray, chosen: np.ndarray, grid: Grid) -> np.ndarray:
    """The outer boundaries of the chosen crowns from `connected_crowns`, as polygons without holes."""
    if not len(chosen):
        return np.empty(0, object)
    padded = np.pad(labels, 1, constant_values=-1)
    width, cells = padded.shape[1], padded.ravel()
    # A corner is numbered as the padded cell to its north-west. Each walk starts at its crown's first cell.
    first = spans[chosen, 1] * width + spans[chosen, 0]
    while len(early := np.flatnonzero(cells[first + width + 1] != chosen)):
        first[early] += 1
    crowns, corners = _walk(cells, width, chosen, first)
    rows, columns = np.divmod(corners[np.argsort(crowns, kind="stable")], width)
    coordinates = np.column_stack([columns * grid.resolution + grid.left, grid.top - rows * grid.resolution])
    offsets = (np.r_[0, np.bincount(crowns).cumsum()], np.arange(len(chosen) + 1))
    return shapely.from_ragged_array(shapely.GeometryType.POLYGON, coordinates.round(3), offsets)


def _walk(cells: np.ndarray, width: int, labels: np.ndarray, first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Walk all boundaries in step, each with its crown on the right; returns the crown and corner of every turn.

    Turning left first skips pockets, so rings stay simple.
    """
    # By heading: east, south, west, north.
    stride = np.array([1, width, -1, -width])
    ahead_left, ahead_right = np.array([1, width + 1, width, 0]), np.array([width + 1, width, 0, 1])
    crowns, at, heading = np.arange(len(labels)), first, np.zeros(len(labels), np.intp)
    turns = [(crowns, at)]
    while len(crowns):
        at = at + stride[heading]
        left = cells[at + ahead_left[heading]] == labels
        right = ~left & (cells[at + ahead_right[heading]] != labels)
        heading = (heading + right - left) & 3
        turned = left | right
        turns.append((crowns[turned], at[turned]))
        if not (going := at != first).all():
            crowns, at, heading, labels, first = (values[going] for values in (crowns, at, heading, labels, first))
    return np.concatenate([crowns for crowns, _ in turns]), np.concatenate([corners for _, corners in turns])
