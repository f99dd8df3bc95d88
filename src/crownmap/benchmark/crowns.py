"""Cross-validating delineation methods on spatial folds, and site against site."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from crownmap.base.crs import project_bounds
from crownmap.base.errors import CrownmapError
from crownmap.base.files import PathLike, staged
from crownmap.base.progress import track
from crownmap.base.tables import write_table
from crownmap.crowns.table import boxes_of
from crownmap.delineate.detector.detector import Detector
from crownmap.delineate.detector.fitting import FRESH_STEPS, fit_detector
from crownmap.delineate.methods import METHOD_NAMES, delineator
from crownmap.engine.keys import fingerprint, source_prints
from crownmap.score.crowns import CrownScores, score_plot
from crownmap.score.folds import BLOCK_DISTANCE_M, bootstrap
from crownmap.training.plots import Plot, plot_folds

SENSOR_SETS = {
    "all": ("rgb", "hsi", "chm", "las"),
    "RGB + CHM": ("rgb", "chm"),
    "RGB": ("rgb",),
    "LiDAR": ("chm", "las"),
    "CHM": ("chm",),
    "reflectance": ("hsi",),
}
_CURVE_THRESHOLDS = np.arange(0.1, 0.8, 0.025)


@dataclass(frozen=True)
class Split:
    """Plots to train on and plots to score. `trial` is 'folds' or 'unseen site'."""

    trial: str
    name: str
    train: list[Plot]
    test: list[Plot]


def splits(plots: Sequence[Plot], folds: pd.DataFrame, extras: Sequence[Sequence[Plot]]) -> Iterator[Split]:
    """The folds, then each site held out. Extra plots train too, unless they are within 100 m of a scored one."""
    spare = [plot for extra in extras for plot in extra]
    for fold in sorted(set(folds["fold"])):
        test = [plot for plot, own in zip(plots, folds["fold"]) if own == fold]
        train = [plot for plot, own in zip(plots, folds["fold"]) if own != fold]
        yield Split("folds", f"fold {fold}", train + [plot for plot in spare if not _near(plot, test)], test)
    sites = sorted({plot.scene.site for plot in plots})
    held_out = [[plot for plot in plots if plot.scene.site == site] for site in sites]
    held_out += [[plot for plot in extra if plot.scene.site not in sites] for extra in extras]
    for test in filter(None, held_out):
        unseen = sorted({plot.scene.site for plot in test})
        if train := [plot for plot in [*plots, *spare] if plot.scene.site not in unseen and not _near(plot, test)]:
            yield Split("unseen site", " + ".join(unseen), train, test)


def _near(plot: Plot, others: Sequence[Plot]) -> bool:
    scene = plot.scene
    comparable = [other.scene for other in others if (other.scene.crs is None) == (scene.crs is None)]
    boxes = [shapely.box(*project_bounds(other.bounds, other.crs, scene.crs)) for other in comparable]
    located = scene.sources[0].georeferenced
    return located and bool(shapely.dwithin(shapely.box(*scene.bounds), boxes, BLOCK_DISTANCE_M).any())


def kept_detector(train: Sequence[Plot], folder: Path, steps: int, seed: int) -> Detector:
    """A detector trained on these plots: from `folder` if it was trained before."""
    files = sorted(source_prints(source for plot in train for source in plot.scene.sources).values())
    path = folder / "kept" / f"detector-{fingerprint(files, [plot.boxes for plot in train], steps, seed)}.model"
    if not path.exists():
        fit_detector([(plot.scene, plot.boxes) for plot in train], steps=steps, seed=seed).save(path)
    return Detector.load(path)


def benchmark_crowns(
    plots: Sequence[Plot],
    out: PathLike,
    *,
    folds: PathLike | None = None,
    methods: Sequence[str] = (),
    extras: Sequence[Sequence[Plot]] = (),
    steps: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Score methods on plots that they never saw; write crowns.csv and precision-recall.png in `out`."""
    from crownmap.report.figures import precision_recall_figure

    names = [name.casefold() for name in methods] or list(METHOD_NAMES)
    untrained = {name: delineator(name) for name in names if name != Detector.name}
    table = plot_folds(plots, folds)
    blocks = {id(plot): block for plot, block in zip(plots, table["block"])}
    results: dict[tuple[str, str, str, str], list] = {}
    for split in splits(plots, table, extras):
        group = split.name if split.trial != "folds" else ""
        for name, method in untrained.items():
            if all(plot.scene.has_height for plot in split.test):
                found = [(plot, method.delineate(plot.scene), np.nan) for plot in split.test]
                results.setdefault((name, split.trial, group, "LiDAR"), []).extend(found)
        if Detector.name in names:
            detector = kept_detector(split.train, Path(out), steps or FRESH_STEPS, seed)
            eager = replace(detector, threshold=0.05)
            for label, sensors in track(list(SENSOR_SETS.items()), f"Scoring {split.name}"):
                everywhere = [*split.test, *plots] if split.trial == "folds" else split.test
                if label == "all" or (split.trial == "folds" and all(_has_part(p, sensors) for p in everywhere)):
                    found = [(p, eager.delineate(p.scene.only(sensors)), detector.threshold) for p in split.test]
                    results.setdefault((Detector.name, split.trial, group, label), []).extend(found)
    if not results:
        raise CrownmapError("These methods need canopy height or points in every plot. Try --method detector.")
    scores = pd.DataFrame([row for key, found in results.items() for row in _rows(key, found, blocks)])
    curves = {
        sensors: pd.DataFrame([_scores(found, cut).summary() for cut in _CURVE_THRESHOLDS])
        for (method, trial, _, sensors), found in results.items()
        if (method, trial) == (Detector.name, "folds")
    }
    with staged(out) as scratch:
        write_table(scores.round(4), scratch / "crowns.csv")
        pooled = scores[(scores["trial"] == "folds") & (scores["site"] == "all")]
        precision_recall_figure(curves, pooled).savefig(scratch / "precision-recall.png", dpi=130)
    return scores


def _has_part(plot: Plot, sensors: Sequence[str]) -> bool:
    """Whether the plot has these sensors, and others besides."""
    present = set(plot.scene.sensors)
    return set(sensors) - {"las"} <= present and bool(present - set(sensors))


def _scores(found: list, threshold: float | None = None) -> CrownScores:
    scored = []
    for plot, crowns, own in found:
        boxes = boxes_of(crowns[~(crowns["score"] < (threshold or own))])
        scored.append(score_plot(boxes, plot.boxes, plot.scene.bounds, name=plot.scene.name, site=plot.scene.site))
    return CrownScores(tuple(scored))


def _rows(key: tuple[str, str, str, str], found: list, blocks: dict[int, str]) -> Iterator[dict]:
    method, trial, group, sensors = key
    sites = sorted({plot.scene.site for plot, _, _ in found})
    for site in [group or "all", *(sites if len(sites) > 1 else [])]:
        own = [entry for entry in found if site not in sites or entry[0].scene.site == site]
        scores = _scores(own)
        figures = {name: value for name, value in scores.summary().items() if not isinstance(value, dict | list)}
        counts = np.array([[2 * (p.found >= 0).sum(), len(p.truth) + len(p.predicted)] for p in scores.plots])
        units = [blocks.get(id(plot), plot.scene.name) for plot, _, _ in own]
        low, high = _f1_interval(counts, units) if len(set(units)) >= 5 else (np.nan, np.nan)
        yield {
            "method": method,
            "trial": trial,
            "site": site,
            "sensors": sensors,
            **figures,
            "f1_low": low,
            "f1_high": high,
        }


def _f1_interval(counts: np.ndarray, blocks: list[str]) -> tuple[float, float]:
    return bootstrap(lambda rows: {"f1": counts[rows, 0].sum() / max(counts[rows, 1].sum(), 1)}, blocks)["f1"]
