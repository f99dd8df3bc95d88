"""Cross-validating delineation methods on spatial folds, and site against site."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crownmap.base.crs import project_bounds
from crownmap.base.csv_text import write_table
from crownmap.base.errors import CrownmapError, some, warn
from crownmap.base.files import PathLike, staged
from crownmap.base.progress import track
from crownmap.benchmark.crown_rows import Found, Row, scores_of, table_rows
from crownmap.crowns.table import without_repeats
from crownmap.delineate.delineator import Delineator
from crownmap.delineate.detector.detector import Detector
from crownmap.delineate.detector.training.fitting import STEPS, fit_detector
from crownmap.delineate.methods import CANOPY_METHODS, DETECTORS, delineator, named_detector
from crownmap.engine.keys import code_print, fingerprint, source_prints
from crownmap.pipeline.folder.replacing import guard_set
from crownmap.pipeline.layers.crowns import as_crown_tables, place_crowns
from crownmap.score.folds import BLOCK_DISTANCE_M, spatial_blocks
from crownmap.training.plots import Plot, plot_folds

SENSOR_SETS = {
    "all": ("rgb", "hsi", "chm", "las"),
    "RGB + CHM": ("rgb", "chm"),
    "RGB": ("rgb",),
    "LiDAR": ("chm", "las"),
    "CHM": ("chm",),
    "reflectance": ("hsi",),
}
_CURVE_SETS = ("all", "RGB", "LiDAR")
_CURVE_THRESHOLDS = np.arange(0.15, 0.8, 0.025)
# The trial, the sites held out together, the plots to score, and the detector if one is wanted.
_Trial = tuple[str, str, list[Plot], Detector | None]


@dataclass(frozen=True)
class Seen:
    """The names of the plots that a network learnt from."""

    names: Sequence[str]

    def plot(self, plot: Plot) -> bool:
        """Whether it saw this plot, in any year."""
        return _without_year(plot.scene.name) in map(_without_year, self.names)

    def names_site(self, plot: Plot) -> bool:
        """Whether the code of this plot's site is among the names."""
        return any(_site_code(plot) in name for name in self.names)

    def site(self, plot: Plot) -> bool:
        """Whether it may have seen this site: of one with no code, nothing says that it did not."""
        return self.names_site(plot) or _site_code(plot) not in plot.scene.name


def _site_code(plot: Plot) -> str:
    return plot.scene.site.rstrip("0123456789")


def _without_year(name: str) -> str:
    return re.sub(r"_20\d\d$", "", name)


@dataclass(frozen=True)
class Split:
    """Plots to train on and plots to score. `trial` is 'folds' or 'unseen site'."""

    trial: str
    name: str
    train: list[Plot]
    test: list[Plot]


def splits(plots: Sequence[Plot], folds: pd.DataFrame, extras: Sequence[Sequence[Plot]]) -> Iterator[Split]:
    """The folds, then each site held out. Extra plots train too, but no plot within 100 m of a scored one."""
    spare = [plot for extra in extras for plot in extra]
    for fold in sorted(set(folds["fold"])):
        test = [plot for plot, own in zip(plots, folds["fold"]) if own == fold]
        train = [plot for plot, own in zip(plots, folds["fold"]) if own != fold]
        yield Split("folds", f"fold {fold}", [plot for plot in [*train, *spare] if not _near(plot, test)], test)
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


def kept_detector(
    train: Sequence[Plot], folder: Path, steps: int, seed: int, kind: type[Detector] = Detector
) -> Detector:
    """A detector trained on these plots: from `folder` if the same code trained it before, from the same start."""
    files = sorted(source_prints(source for plot in train for source in plot.scene.sources).values())
    start = kind.starting()
    method = code_print("delineate/detector"), start.model.digest()
    path = folder / "kept" / f"detector-{fingerprint(files, [plot.boxes for plot in train], steps, seed, method)}.model"
    if not path.exists():
        fit_detector([(plot.scene, plot.shapes) for plot in train], start=start, steps=steps, seed=seed).save(path)
    return kind.load(path)


def benchmark_crowns(
    plots: Sequence[Plot],
    out: PathLike,
    *,
    folds: PathLike | None = None,
    methods: Sequence[str] = (),
    extras: Sequence[Sequence[Plot]] = (),
    models: Sequence[PathLike] = (),
    rivals: Sequence[Path] = (),
    within: float | None = None,
    steps: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Score methods on plots that they never saw; write crowns.csv and precision-recall.png in `out`.

    Detectors are trained fold by fold, unless `models` are given. `rivals` are files of other programs' crowns.
    """
    from crownmap.report.figures import precision_recall_figure

    guard_set(Path(out, "crowns.csv"), "^method,trial,site,", "precision-recall.png")
    names = [name.casefold() for name in methods] or [Detector.name, *CANOPY_METHODS]
    untrained = {name: delineator(name) for name in names if name not in DETECTORS}
    kinds = {DETECTORS[name] for name in names if name in DETECTORS}
    if len(kinds) > 1:
        raise CrownmapError("The two detectors learnt from different plots. Benchmark each in a folder of its own.")
    kind = next(iter(kinds), None)
    if models:
        blocks = spatial_blocks(np.array([plot.scene.bounds for plot in plots]), [plot.scene.site for plot in plots])
        trials = _given_trials(plots, [named_detector(model, kind or Detector) for model in models])
    else:
        table = plot_folds(plots, folds)
        blocks = table["block"].to_numpy()
        trials = _trained_trials(plots, table, extras, Path(out), steps, seed, kind)
    block_of = {plot.scene: str(block) for plot, block in zip(plots, blocks)}
    results: dict[Row, list[Found]] = defaultdict(list)
    eager: dict[str, list[Found]] = defaultdict(list)
    scored: list[Plot] = []

    def found(method: Delineator, test: Sequence[Plot], sensors: Sequence[str]) -> list[Found]:
        return [Found(p, method.delineate(p.scene.only(sensors)), block_of.get(p.scene, p.scene.name)) for p in test]

    main_trial = ""
    for trial, group, test, detector in trials:
        main_trial = main_trial or trial
        scored += test if trial == main_trial else []
        for name, method in untrained.items():
            if all(plot.scene.has_height for plot in test):
                results[Row(name, trial, "LiDAR", group)] += found(method, test, SENSOR_SETS["LiDAR"])
        if not detector:
            continue
        for label, sensors in track(list(SENSOR_SETS.items()), f"Scoring {trial}"):
            if label == "all" or (trial == main_trial and all(_has_part(plot, sensors) for plot in plots)):
                results[Row(detector.name, trial, label, group)] += found(detector, test, sensors)
                if trial == main_trial and label in _CURVE_SETS:
                    eager[label] += found(replace(detector, chosen=_CURVE_THRESHOLDS[0]), test, sensors)
    for rival in rivals:
        placed = place_crowns(
            _rival_tables(rival, plots), [plot.scene for plot in plots], what=f"crowns of {rival.name}"
        )
        rows = [Found(plot, crowns, block_of[plot.scene]) for plot, crowns in zip(plots, placed)]
        results[Row(rival.stem, main_trial, "as given")] = [r for r in rows if any(r.plot is plot for plot in scored)]
    if not results:
        raise CrownmapError("These methods need canopy height or points in every plot. Try `method=detector`.")
    scores = pd.DataFrame([line for row, own in results.items() for line in table_rows(row, own, within)])
    curves = {
        sensors: pd.DataFrame([scores_of(own, within, cut).summary() for cut in _CURVE_THRESHOLDS])
        for sensors, own in eager.items()
    }
    with staged(out) as scratch:
        write_table(scores.round(4), scratch / "crowns.csv")
        pooled = scores[(scores["trial"] == main_trial) & (scores["site"] == "all")]
        precision_recall_figure(curves, pooled).savefig(scratch / "precision-recall.png", dpi=130)
    return scores


def _trained_trials(
    plots: Sequence[Plot],
    folds: pd.DataFrame,
    extras: Sequence[Sequence[Plot]],
    out: Path,
    steps: int | None,
    seed: int,
    kind: type[Detector] | None,
) -> Iterator[_Trial]:
    seen = Seen(kind.starting().manifest.training_plots if kind else ())
    if known := [plot.scene.name for plot in plots if seen.plot(plot)]:
        warn(f"The starting network learnt from {len(known)} of these plots, so scores are optimistic: {some(known)}.")
    for split in splits(plots, folds, extras):
        if split.trial == "folds" or not any(seen.names_site(plot) for plot in split.test):
            detector = kept_detector(split.train, out, steps or STEPS, seed, kind) if kind else None
            yield split.trial, "" if split.trial == "folds" else split.name, split.test, detector


def _given_trials(plots: Sequence[Plot], models: Sequence[Detector]) -> Iterator[_Trial]:
    """Each plot goes to the first model that never saw it, and again to the first that never saw its site."""
    histories = [Seen(model.manifest.training_plots) for model in models]
    left = [plot.scene.name for plot in plots if all(seen.plot(plot) for seen in histories)]
    if len(left) == len(plots):
        raise CrownmapError("The model learnt from all these plots. Leave out `model=`, to cross-validate on them.")
    if left:
        warn(f"{len(left)} plots are left out because the model learnt from them: {some(left)}.")
    for trial, knows in (("unseen plots", Seen.plot), ("unseen site", Seen.site)):
        firsts = [next((n for n, seen in enumerate(histories) if not knows(seen, plot)), None) for plot in plots]
        for index, model in enumerate(models):
            if test := [plot for plot, first in zip(plots, firsts) if first == index]:
                yield trial, "", test, model


def _rival_tables(rival: Path, plots: Sequence[Plot]) -> list[gpd.GeoDataFrame]:
    return [without_repeats(table) for table in as_crown_tables(rival, [plot.scene for plot in plots])]


def _has_part(plot: Plot, sensors: Sequence[str]) -> bool:
    """Whether the plot has these sensors, and others besides."""
    present = set(plot.scene.sensors)
    return set(sensors) - {"las"} <= present and bool(present - set(sensors))
