"""Trying a network on labelled patches: to fit its thresholds and widenings, and to score it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from PIL import Image

from crownmap.delineate.detector import inputs
from crownmap.delineate.detector.decoding import decode
from crownmap.delineate.detector.detector import MIN_THRESHOLD
from crownmap.delineate.detector.examples import Example
from crownmap.delineate.detector.labels import Labels
from crownmap.delineate.detector.manifest import Calibration, HeldOutScore, Manifest
from crownmap.delineate.detector.running import run_network
from crownmap.delineate.detector.windows import cut_colour, cut_layers
from crownmap.delineate.method import MIN_TREE_HEIGHT
from crownmap.score.boxes import box_area, intersect
from crownmap.score.crowns import in_plot
from crownmap.score.matching import MATCH_DISTANCE_M, detections, point_detections

TRIAL_PIXELS = 1_500_000  # for each calibration: about a second, and a thousand crowns
_TYPICAL_PIXEL_M = {"soft": 0.33, "coarse": 0.6}
_COUNTED_PART = 0.25  # of a crown that a patch's edge cuts: the network boxes about this much or more
_COLOUR: tuple[tuple[str, ...], str] = (("colour",), "sharp")
_MIN_MATCHES = 10  # with fewer, a widening would be noise
_WIDENINGS = (0.85, 1.2)  # beyond these the matches are of other things than the crowns
_PARTIAL_RECALL = 0.85  # partial labels give no count, so the threshold is where this share of the findable are found


@dataclass(frozen=True)
class _Trial:
    """A patch's labels, and what the network found there, in metres."""

    labels: Labels
    boxes: np.ndarray
    scores: np.ndarray

    def partners(self) -> np.ndarray:
        """For each label its box, or -1."""
        sized, partners = self.labels.sized, np.full(len(self.labels), -1)
        partners[sized] = detections(self.labels.boxes[sized], self.boxes)
        free = np.setdiff1d(np.arange(len(self.boxes)), partners)
        centres = (self.boxes[free, :2] + self.boxes[free, 2:]) / 2
        partners[~sized] = np.r_[free, -1][point_detections(self.labels.centres[~sized], centres, MATCH_DISTANCE_M)]
        return partners


def calibrate(graph: bytes, examples: Sequence[Example], pixels: int = TRIAL_PIXELS) -> tuple[Calibration, ...]:
    """A calibration for each set of layers and each sharpness that the patches have, or can be reduced to.

    Spectra that only some sharp images have would be fitted to the way that those few were labelled, and count more or
    fewer trees than colour does on the same ground. They are fitted to colour's count there.
    """
    calibrations: dict[tuple[tuple[str, ...], str], Calibration] = {}
    coloured = _able(examples, *_COLOUR)
    for names, sharpness in dict.fromkeys([_COLOUR, *_conditions()]):
        if able := _able(examples, names, sharpness):
            area = sum(math.prod(example.size) / _pixel(names, sharpness) ** 2 for example in able)
            sample = able[:: math.ceil(area / pixels)]
            trials, count = [_trial(graph, example, names, sharpness) for example in sample], None
            if "spectral" in names and {*map(id, able)} < {*map(id, coloured)}:
                count = sum(len(_trial(graph, one, *_COLOUR, calibrations[_COLOUR]).boxes) for one in sample)
            threshold = _threshold(trials, count)
            calibrations[names, sharpness] = Calibration(names, sharpness, threshold, _widening(trials, threshold))
    return tuple(calibrations[condition] for condition in _conditions() if condition in calibrations)


def _able(examples: Sequence[Example], names: tuple[str, ...], sharpness: str) -> list[Example]:
    able = [example for example in examples if set(names) <= set(layer_names(example))]
    if "colour" not in names:
        return [example for example in able if not example.invented_heights]
    native = [example for example in able if inputs.sharpness(example.pixel) == sharpness]
    return native or [example for example in able if example.pixel < _TYPICAL_PIXEL_M.get(sharpness, 0)]


def held_out_score(graph: bytes, manifest: Manifest, examples: Sequence[Example], *, apart: bool) -> HeldOutScore:
    """Score patches with all the layers that they have."""
    found = crowns = boxes = 0
    for example in examples:
        names, sharpness = layer_names(example), inputs.sharpness(example.pixel)
        trial = _trial(graph, example, names, sharpness, manifest.calibration(names, sharpness))
        found += int((trial.partners() >= 0).sum())
        crowns, boxes = crowns + len(trial.labels), boxes + len(trial.boxes)
    recall = round(found / max(crowns, 1), 3)
    if not all(example.labels.complete for example in examples):
        return HeldOutScore(crowns, recall, None, None, None, apart)
    figures = found / max(boxes, 1), 2 * found / max(crowns + boxes, 1), boxes / max(crowns, 1)
    precision, f1, boxes_per_crown = (round(figure, 3) for figure in figures)
    return HeldOutScore(crowns, recall, precision, f1, boxes_per_crown, apart)


def with_open_ground(graph: bytes, example: Example) -> Example:
    """A patch with the ground marked that the network is fairly sure holds no canopy."""
    names, sharpness = layer_names(example), inputs.sharpness(example.pixel)
    clear = run_network(graph, layers_of(example, names, sharpness))[inputs.CANOPY] < -1
    repeats = round(_pixel(names, sharpness) / inputs.RESOLUTION)
    return replace(example, open_ground=np.kron(clear, np.ones((1, repeats, repeats), np.float32)))


def layer_names(example: Example) -> tuple[str, ...]:
    layers = example.colour, example.heights, example.spectral, example.greenness
    return tuple(name for name, layer in zip(inputs.LAYER_NAMES, layers) if layer is not None)


def layers_of(example: Example, names: tuple[str, ...], sharpness: str) -> inputs.Layers:
    """A patch as the network would be shown it with only these layers, and an image no sharper than this."""
    pixel = _pixel(names, sharpness)
    columns, rows = (math.ceil(side / pixel / inputs.MULTIPLE) * inputs.MULTIPLE for side in example.size)
    side = max(columns, rows)
    window = np.array([0, 0, side, side]) * pixel

    def cut(name: str, layers: np.ndarray | None, bands: int) -> np.ndarray:
        if layers is None or name not in names:
            return np.full((bands, rows // 2, columns // 2), np.nan, np.float32)
        return cut_layers(layers[:bands], window / inputs.CELL, side // 2)[:, : rows // 2, : columns // 2]

    colour = np.full((3, rows, columns), np.nan, np.float32)
    if example.colour is not None and "colour" in names:
        image, size = Image.fromarray(example.colour), np.array(example.colour.shape[1::-1])
        if inputs.sharpness(example.pixel) != sharpness:
            across, down = np.ceil(size * example.pixel / _TYPICAL_PIXEL_M[sharpness]).astype(int).tolist()
            image = image.resize((across, down), Image.Resampling.BOX)
        in_pixels = window / example.pixel * np.tile(image.size / size, 2)
        colour = cut_colour(np.array(image), in_pixels, side)[:, :rows, :columns]
    spectral = cut("spectral", example.spectral, inputs.INDICES)
    return inputs.Layers(colour, cut("height", example.heights, 1), spectral, cut("greenness", example.greenness, 1))


def _conditions() -> Iterator[tuple[tuple[str, ...], str]]:
    """The fullest set of layers comes first."""
    for count in (3, 2, 1):
        yield from ((names, "sharp") for names in combinations(inputs.LAYER_NAMES[:3], count))
    for sharpness in ("soft", "coarse"):
        yield from ((("colour", *others), sharpness) for others in (["height"], ["greenness"], []))
    yield ("colour", "greenness"), "sharp"


def _pixel(names: tuple[str, ...], sharpness: str) -> float:
    only_image = set(names) <= {"colour", "greenness"}
    return inputs.COARSE_RESOLUTION if only_image and sharpness == "coarse" else inputs.RESOLUTION


def _trial(
    graph: bytes, example: Example, names: tuple[str, ...], sharpness: str, calibration: Calibration | None = None
) -> _Trial:
    layers, extent, pixel = layers_of(example, names, sharpness), np.r_[0, 0, example.size], _pixel(names, sharpness)
    settings = (calibration.threshold, calibration.widening) if calibration else (MIN_THRESHOLD, 1.0)
    boxes, scores = decode(run_network(graph, layers), *settings)
    columns, rows = ((boxes[:, :2] + boxes[:, 2:]) / 2 // inputs.STRIDE).astype(int).T
    boxes = boxes * pixel
    kept = in_plot(boxes, extent)
    if "height" in names:
        from scipy import ndimage

        tallest = ndimage.maximum_filter(np.nan_to_num(layers.height[0], nan=MIN_TREE_HEIGHT), 5)
        kept[kept] = tallest[rows[kept], columns[kept]] >= MIN_TREE_HEIGHT
    whole = example.labels.boxes
    shown = box_area(intersect(whole, extent)) > _COUNTED_PART * box_area(whole)
    labels = example.labels[np.where(example.labels.sized, shown, in_plot(whole, extent))]
    labels = replace(labels, boxes=np.where(labels.sized[:, None], intersect(labels.boxes, extent), labels.boxes))
    return _Trial(labels, intersect(boxes[kept], extent), scores[kept])


def _threshold(trials: Sequence[_Trial], count: int | None = None) -> float:
    """The score at which the patches get `count` boxes: by default as many as they have crowns."""
    if count is not None:
        scores = np.concatenate([trial.scores for trial in trials])
    elif complete := [trial for trial in trials if trial.labels.complete]:
        scores = np.concatenate([trial.scores for trial in complete])
        count = round(sum(trial.labels.trust.sum() for trial in complete))
    else:
        scores = np.concatenate([trial.scores[np.setdiff1d(trial.partners(), -1)] for trial in trials])
        count = round(_PARTIAL_RECALL * len(scores))
    return round(float(np.sort(scores)[-count:][0]), 3) if count and len(scores) else MIN_THRESHOLD


def _widening(trials: Sequence[_Trial], threshold: float) -> float:
    """The factor that makes a typical matched box as wide as its label."""
    ratios = []
    for trial in trials:
        sure = _Trial(trial.labels, trial.boxes[trial.scores >= threshold], trial.scores[trial.scores >= threshold])
        partners = sure.partners()
        matched = (partners >= 0) & sure.labels.sized
        ratios.extend(box_area(sure.labels.boxes[matched]) / box_area(sure.boxes[partners[matched]]))
    return round(float(np.clip(np.sqrt(np.median(ratios)), *_WIDENINGS)), 3) if len(ratios) >= _MIN_MATCHES else 1.0
