"""The page of a check against field stems."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from crownmap.report.html import write_page
from crownmap.report.pictures import figure_url
from crownmap.score.stems import StemScores

_MOST_PLOTS, _ACROSS = 24, 3
_FOUND, _MISSED, _OTHER, _FALSE = "#0072B2", "#D55E00", "#999999", "#E69F00"


def write_stem_scores(path: Path, scores: StemScores, plots: np.ndarray) -> None:
    """The scores, the errors of height and diameter, and a map of each of the fullest plots."""
    shown = scores.stems["plot"].value_counts().index[:_MOST_PLOTS].sort_values()
    figures = {"errors": _errors_figure(scores), "maps": _plots_figure(scores, {plot: plots[plot] for plot in shown})}
    pictures = {name: figure_url(figure) for name, figure in figures.items()}
    write_page(
        path, "stem_scores.html", summary=scores.summary(), findings=scores.findings, shown=len(shown), **pictures
    )


def _errors_figure(scores: StemScores) -> Figure:
    figure = Figure((10.5, 3.6), layout="constrained")
    bars, *scatters = figure.subplots(1, 3)
    sizes, found = scores.by_size(), scores.stems[scores.stems["canopy"] & scores.stems["found"]]
    bars.barh(sizes["size"], sizes["stems"], color=_MISSED, label="missed")
    bars.barh(sizes["size"], sizes["found"], color=_FOUND, label="found")
    bars.set(xlabel="Canopy stems")
    if len(sizes):
        bars.legend(frameon=False)
    for axes, name, label in zip(scatters, ("height", "dbh"), ("height (m)", "diameter (cm)")):
        both = found[[name, f"mapped_{name}"]].dropna().to_numpy(float)
        limits = 0, 1.05 * both.max(initial=1)
        axes.plot(limits, limits, ":", color="grey")
        axes.scatter(*both.T, s=10, color=_FOUND, alpha=0.5, linewidths=0)
        axes.set(xlim=limits, ylim=limits, xlabel=f"Field {label}", ylabel=f"Mapped {label}", aspect="equal")
    return figure


def _plots_figure(scores: StemScores, plots: dict[int, shapely.Geometry]) -> Figure:
    across = min(len(plots), _ACROSS)
    down, side = -(-len(plots) // across), min(10.5 / across, 7)
    figure = Figure((side * across, side * down + 0.5), layout="constrained")
    for place, (plot, shape) in enumerate(plots.items(), 1):
        stems, crowns = (table[table["plot"] == plot] for table in (scores.stems, scores.crowns))
        _draw_plot(figure.add_subplot(down, across, place), shape, stems, crowns)
    marks = {"found": _FOUND, "missed": _MISSED, "dead or under the canopy": _OTHER}
    handles = [Line2D([], [], marker="o", ls="", color=colour, label=label) for label, colour in marks.items()]
    handles.append(Line2D([], [], color=_FALSE, label="false crown"))
    figure.legend(handles=handles, loc="outside upper center", ncols=4, frameon=False)
    return figure


def _draw_plot(axes: Axes, shape: shapely.Geometry, stems: pd.DataFrame, crowns: pd.DataFrame) -> None:
    corner = np.array(shape.bounds[:2])

    def rings(shapes: np.ndarray) -> list[np.ndarray]:
        return [
            shapely.get_coordinates(ring) - corner
            for ring in shapely.get_exterior_ring(shapely.get_geometry(shapes, 0))
        ]

    axes.add_collection(PolyCollection(rings(shapely.get_parts(shape)), facecolors="#f3f5f4"))
    edges = np.where(crowns["matched"], _FOUND, _FALSE).tolist()
    axes.add_collection(
        PolyCollection(rings(crowns["geometry"].to_numpy()), facecolors="none", edgecolors=edges, lw=0.7)
    )
    links = stems.loc[stems["found"], ["x", "y", "mapped_x", "mapped_y"]].to_numpy(float).reshape(-1, 2, 2) - corner
    axes.add_collection(LineCollection(list(links), colors=_OTHER, lw=0.7))
    colours = np.where(stems["canopy"], np.where(stems["found"], _FOUND, _MISSED), _OTHER)
    axes.scatter(stems["x"] - corner[0], stems["y"] - corner[1], s=stems["dbh"].fillna(20) * 0.7, c=colours, lw=0)
    axes.set_title(f"Metres from {corner[0]:.0f}, {corner[1]:.0f}", fontsize=9)
    axes.set_aspect("equal")
