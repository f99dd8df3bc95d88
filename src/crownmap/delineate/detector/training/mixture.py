"""Which windows each training step sees: of which patches, where, how large and with which sensors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from crownmap.delineate.detector.layout import CELL, COARSE_SCALE, DESCRIPTION_CELLS, STRIDE, TRUNK_SQUARES
from crownmap.delineate.detector.training.examples import Example
from crownmap.delineate.detector.training.labels import Labels
from crownmap.delineate.detector.training.targets import painted
from crownmap.score.boxes import box_area, intersect

WINDOW_CELLS = TRUNK_SQUARES * DESCRIPTION_CELLS
_SMALL_WINDOW_CELLS, _SMALL_PATCH_M = WINDOW_CELLS // 2, 25.0
# The share of windows that keep each set of colour, height and spectra.
_SENSOR_SETS = {
    (1, 1, 1): 0.3,
    (1, 1, 0): 0.1,
    (1, 0, 0): 0.25,
    (0, 1, 0): 0.26,
    (1, 0, 1): 0.03,
    (0, 1, 1): 0.03,
    (0, 0, 1): 0.03,
}
# The shares of windows that are changed in each way.
_ZOOMED = 0.3  # to crowns of 0.6 to 2.3 times their width, since very small and very wide ones are rarely labelled
_TURNED = 0.4  # by any angle, not only by right ones
_BLURRED = 0.08  # to pixels of 20 cm to 1 m
_OTHER_CELLS = 0.08  # a sharp image on coarse cells, or a coarse one on fine cells
_SLIVER = 0.15  # of a crown: less than this at an edge is not labelled


class Plan(NamedTuple):
    """One step's windows. Each array has a row for each."""

    patches: list[int]
    frames: np.ndarray  # (2, 3) matrices from a window's places, -1 to 1, to its patch's metres
    shown: np.ndarray  # whether it keeps colour, height and spectra
    hints: np.ndarray
    blur: np.ndarray  # in its pixels
    magnified: np.ndarray
    painted: np.ndarray
    boxes: np.ndarray  # by the number of each outline: its box in cells, and the weight of each of its cells


@dataclass(frozen=True)
class Mixture:
    """Patches and the share of training that each gets. Indexed by a step, it gives that step's plan."""

    examples: Sequence[Example]
    shares: np.ndarray
    cells: int  # along a window's side
    windows: int
    seed: int

    @classmethod
    def of(cls, groups: Sequence[tuple[Sequence[Example], float]], step_cells: int, seed: int) -> "Mixture":
        """Each group gets its share. Within one, patches weigh by the fourth root of their labels, so that neither
        dense nor open stands swamp the other, and more where they have more sets of sensors to teach.
        """
        shares = []
        for own, share in groups:
            weights = np.array([(1 + one.labels.trust.sum()) ** 0.25 * len(one.layer_names) for one in own])
            shares.extend(share * weights / weights.sum())
        examples = [one for own, _ in groups for one in own]
        small = np.average([max(one.size) < _SMALL_PATCH_M for one in examples], weights=shares) > 0.5
        cells = _SMALL_WINDOW_CELLS if small else WINDOW_CELLS
        return cls(examples, np.array(shares) / sum(shares), cells, 4 * max(round(step_cells / cells**2 / 4), 1), seed)

    def __getitem__(self, step: int) -> Plan:
        random = np.random.default_rng([self.seed, step])
        patches = random.choice(len(self.shares), self.windows, p=self.shares).tolist()
        *parts, boxes = zip(*(self._window(self.examples[patch], random) for patch in patches))
        boxes = tuple(np.pad(own, ((1, max(map(len, boxes)) - len(own)), (0, 0))) for own in boxes)
        return Plan(patches, *(np.array(part, np.float32) for part in (*parts, boxes)))

    def _window(self, example: Example, random: np.random.Generator) -> tuple:
        coarse = example.coarse != (example.colour is not None and random.random() < _OTHER_CELLS)
        zoom = random.uniform(-0.85, 0.5) if random.random() < _ZOOMED else random.normal(0, 0.1)
        cell = CELL * (COARSE_SCALE if coarse else 1) * np.exp(zoom)
        frame = _frame(example, self.cells * cell / 2, random)
        soft = random.uniform(0.45, 1) if coarse else random.uniform(0.2, 1) if random.random() < _BLURRED else 0
        blur = 0.45 * np.sqrt(max(soft**2 - example.pixel**2, 0)) * STRIDE / cell
        labels, kept = _labels_in(example, frame, self.cells)
        weights = kept * labels.trust / box_area(labels.boxes).clip(4)
        outlined = np.zeros(len(labels) + 1, bool)
        if example.outlines is not None:
            outlined[example.outlines[0, ::2, ::2]] = True
        return (
            frame,
            (1, 0, 0) if coarse else _kept_sensors(example, random),
            (coarse, example.loose),
            blur,
            np.exp(-zoom),
            painted(labels[kept], outlined[1:][kept], self.cells),
            np.column_stack([labels.boxes, weights]),
        )


def _kept_sensors(example: Example, random: np.random.Generator) -> np.ndarray:
    sets = np.array(list(_SENSOR_SETS)) * [name in example.layer_names for name in ("colour", "height", "spectral")]
    chances = np.array(list(_SENSOR_SETS.values())) * sets.any(axis=1)
    return sets[random.choice(len(sets), p=chances / chances.sum())]


def _frame(example: Example, reach: float, random: np.random.Generator) -> np.ndarray:
    """A window that often passes the patch's edge, as windows do where the data ends."""
    angle = np.pi / 2 * (random.uniform(0, 4) if random.random() < _TURNED else random.integers(4))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    axes = turn * reach * np.exp(random.normal(0, 0.04, 2)) * [1, 1 if random.random() < 0.5 else -1]
    middle = np.array(example.size) / 2
    slack = abs(middle - reach) + reach / 12
    centre = random.uniform(middle - slack, middle + slack)
    if len(example.labels) and (middle > 1.8 * reach).all() and random.random() < 0.6:  # it can be mostly empty
        centre = (random.choice(example.labels.centres) + random.uniform(-reach, reach, 2)).clip(
            middle - slack, middle + slack
        )
    return np.column_stack([axes, centre])


def _labels_in(example: Example, frame: np.ndarray, cells: int) -> tuple[Labels, np.ndarray]:
    """The labels in the window's cells, and which of them show. A box turns as its inscribed ellipse does.

    Boxes are cut at the edges, as people cut them; points stay where they are.
    """
    labels, to_cells = example.labels, np.linalg.inv(frame[:, :2]) * cells / 2
    cut = np.where(labels.sized[:, None], intersect(labels.boxes, np.r_[0, 0, example.size]), labels.boxes)
    centres = ((cut[:, :2] + cut[:, 2:]) / 2 - frame[:, 2]) @ to_cells.T + cells / 2
    reach = np.sqrt((cut[:, 2:] - cut[:, :2]).clip(0) ** 2 @ to_cells.T**2) / 2
    whole = np.hstack([centres - reach, centres + reach])
    boxes = intersect(whole, np.array([0, 0, cells, cells]))
    shown = box_area(boxes) * box_area(cut) > _SLIVER * box_area(whole) * box_area(labels.boxes)
    kept = shown & ((boxes[:, 2:] - boxes[:, :2]).min(axis=1) > 0.75)
    return replace(labels, boxes=np.where(labels.sized[:, None], boxes, whole)), kept
