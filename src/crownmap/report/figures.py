"""Figures of scores."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from crownmap.report.palette import DISTINCT
from crownmap.score.species import SpeciesScores

_LINES = [colour for colour in DISTINCT if colour != "#F0E442"]  # yellow vanishes on white


def _unit_square(x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure((5.6, 5.2), layout="constrained")
    axes = figure.add_subplot(xlim=(0, 1), ylim=(0, 1), xlabel=x, ylabel=y, aspect="equal")
    axes.grid(color="#eeeeee")
    axes.set_prop_cycle(color=_LINES)
    return figure, axes


def precision_recall_figure(curves: Mapping[str, pd.DataFrame], points: pd.DataFrame) -> Figure:
    """The detector's curves by set of sensors, and each method at its default."""
    figure, axes = _unit_square("Recall at IoU 0.4", "Precision")
    is_detector = points["method"].str.startswith("detector")
    for sensors, curve in curves.items():
        shown = curve[curve["boxes_per_crown"] > 0.05]
        (line,) = axes.plot(shown["recall"], shown["precision"], label=f"detector, {sensors}")
        default = points[is_detector & (points["sensors"] == sensors)]
        axes.plot(default["recall"], default["precision"], "o", color=line.get_color())
    for marker, row in zip("s^v", points[~is_detector].itertuples()):
        axes.plot(row.recall, row.precision, marker, color="black", fillstyle="none", label=row.method)
    axes.legend(loc="lower left", frameon=False, fontsize=9)
    return figure


def reliability_figure(results: Mapping[str, SpeciesScores]) -> Figure:
    """Accuracy against stated confidence, in bins of at least five trees."""
    figure, axes = _unit_square("Stated probability of the answer", "Share correct")
    axes.plot([0, 1], [0, 1], ":", color="grey")
    for name, scores in results.items():
        bins = scores.reliability().query("trees >= 5")
        axes.plot(bins["confidence"], bins["accuracy"], "o-", label=f"{name} (error {scores.calibration_error():.2f})")
    axes.legend(loc="upper left", frameon=False, fontsize=9)
    return figure


def confusion_figure(confusion: pd.DataFrame, title: str = "") -> Figure:
    """Counts, shaded by their share of each true taxon."""
    counts, side = confusion.to_numpy(), min(2.5 + 0.22 * len(confusion), 30)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    figure = Figure((side, side), layout="constrained")
    axes = figure.add_subplot(xlabel="Predicted", ylabel="True", title=title)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(counts)), confusion.columns, rotation=90, fontsize=8, parse_math=False)
    axes.set_yticks(range(len(counts)), confusion.index, fontsize=8, parse_math=False)
    for row, column in zip(*np.nonzero(counts)):
        ink = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", fontsize=6, color=ink)
    return figure
