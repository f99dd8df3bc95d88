"""Fitting a network's thresholds and widenings to labelled patches."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from crownmap.delineate.detector.layout import LAYER_NAMES, MIN_THRESHOLD, sharpness
from crownmap.delineate.detector.manifest import Calibration, Manifest
from crownmap.delineate.detector.running import run_network
from crownmap.delineate.detector.training.examples import Example
from crownmap.delineate.detector.training.trials import TYPICAL_PIXEL_M, Run, Trial, cell_for, tried
from crownmap.models.file import ModelFile
from crownmap.score.boxes import box_area

TRIAL_CELLS = 200_000  # for each calibration: a few seconds, and a thousand crowns
_LEAST_CELLS = 5_000  # a smaller patch takes the trunk as long
_COLOUR: tuple[tuple[str, ...], str] = (("colour",), "sharp")
_MIN_MATCHES = 10  # with fewer, a widening would be noise
_MIN_SITE_CROWNS = 15
_WIDENINGS = (0.85, 1.2)  # beyond these the matches are of other things than the crowns
_PARTIAL_RECALL = 0.85  # partial labels give no count, so the threshold is where this share of the findable are found


def calibrated(
    graphs: dict[str, bytes],
    manifest: Manifest,
    examples: Sequence[Example],
    cells: int = TRIAL_CELLS,
    sites: Mapping[str, str] | None = None,
) -> ModelFile:
    """A detector's file, with the thresholds and widenings that suit these patches."""
    calibrations = calibrate(lambda layers: run_network(graphs, layers)[0], examples, cells, sites)
    manifest = replace(manifest, threshold=calibrations[0].threshold, calibrations=calibrations)
    return ModelFile(manifest.stored(), blobs=graphs)


def calibrate(
    run: Run, examples: Sequence[Example], cells: int = TRIAL_CELLS, sites: Mapping[str, str] | None = None
) -> tuple[Calibration, ...]:
    """A calibration for each set of layers and each sharpness that the patches have, or can be reduced to.

    Spectra that only some sharp images have would be fitted to the way that those few were labelled, and count more or
    fewer trees than colour does on the same ground. They are fitted to colour's count there.

    With the `sites` of the plots, a threshold is that of the middle site, so that no dense forest sets it for all.
    """
    calibrations: dict[tuple[tuple[str, ...], str], Calibration] = {}
    coloured = _able(examples, *_COLOUR)
    for names, sharp in dict.fromkeys([_COLOUR, *_conditions()]):
        if able := _able(examples, names, sharp):
            area = sum(max(math.prod(one.size) / cell_for(names, sharp) ** 2, _LEAST_CELLS) for one in able)
            sample = able[:: math.ceil(area / cells)]
            trials, count = [tried(run, example, names, sharp) for example in sample], None
            if "spectral" in names and {*map(id, able)} < {*map(id, coloured)}:
                count = sum(len(tried(run, one, *_COLOUR, calibrations[_COLOUR].threshold).boxes) for one in sample)
            threshold = true_count_threshold(trials, count)
            if sites and count is None:
                threshold = _at_middle_site(trials, [sites[one.plot] for one in sample]) or threshold
            calibrations[names, sharp] = Calibration(names, sharp, threshold, _widening(trials, threshold))
    return tuple(calibrations[condition] for condition in _conditions() if condition in calibrations)


def _able(examples: Sequence[Example], names: tuple[str, ...], sharp: str) -> list[Example]:
    able = [example for example in examples if set(names) <= set(example.layer_names)]
    if "colour" not in names:
        return able
    native = [example for example in able if sharpness(example.pixel) == sharp]
    return native or [example for example in able if example.pixel < TYPICAL_PIXEL_M.get(sharp, 0)]


def _conditions() -> Iterator[tuple[tuple[str, ...], str]]:
    """The fullest set of layers comes first."""
    for count in (3, 2, 1):
        yield from ((names, "sharp") for names in combinations(LAYER_NAMES[:3], count))
    for sharp in ("soft", "coarse"):
        yield from ((("colour", *others), sharp) for others in (["height"], ["greenness"], []))
    yield ("colour", "greenness"), "sharp"


def true_count_threshold(trials: Sequence[Trial], count: int | None = None) -> float:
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


def _at_middle_site(trials: Sequence[Trial], sites: Sequence[str]) -> float | None:
    by_site = [[trial for trial, own in zip(trials, sites) if own == site] for site in set(sites)]
    counted = [own for own in by_site if sum(len(trial.labels) for trial in own) >= _MIN_SITE_CROWNS]
    return round(float(np.median(list(map(true_count_threshold, counted)))), 3) if counted else None


def _widening(trials: Sequence[Trial], threshold: float) -> float:
    """The factor that makes a typical matched box as wide as its label."""
    ratios = []
    for sure in (trial.above(threshold) for trial in trials):
        partners = sure.partners()
        matched = (partners >= 0) & sure.labels.sized
        ratios.extend(box_area(sure.labels.boxes[matched]) / box_area(sure.boxes[partners[matched]]))
    return round(float(np.clip(np.sqrt(np.median(ratios)), *_WIDENINGS)), 3) if len(ratios) >= _MIN_MATCHES else 1.0


def tally(trials: Sequence[Trial]) -> tuple[int, int, int]:
    """How many labels were found, how many there are, and how many boxes."""
    found = sum(int((trial.partners() >= 0).sum()) for trial in trials)
    return found, sum(len(trial.labels) for trial in trials), sum(len(trial.boxes) for trial in trials)
