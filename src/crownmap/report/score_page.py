"""The page that shows scores: crowns over the imagery, or the confusion of species."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crownmap.report.figures import confusion_figure, reliability_figure
from crownmap.report.html import write_page
from crownmap.report.pictures import LAYERS, figure_url, page_pictures
from crownmap.scene.scene import Scene
from crownmap.score.boxes import halos, intersect, iou
from crownmap.score.crowns import CrownScores, PlotScore
from crownmap.score.species import SpeciesScores


def write_crown_scores(path: Path, scores: CrownScores, scenes: Sequence[Scene], protocol: str) -> None:
    """Matched, missed and extra crowns on each plot."""
    pictures = page_pictures(scenes)
    views = [
        {"name": plot.name, "bounds": plot.bounds.tolist(), "pictures": own, "crowns": _boxes(plot)}
        for plot, own in zip(scores.plots, pictures)
        if len(plot.truth)
    ]
    write_page(
        path, "crown_scores.html", data={"views": views, "layers": LAYERS}, summary=scores.summary(), protocol=protocol
    )


def _boxes(plot: PlotScore) -> list[dict[str, Any]]:
    def local(boxes: np.ndarray) -> list:
        return (intersect(boxes, plot.bounds) - np.tile(plot.bounds[:2], 2)).round(2).tolist()

    rings = zip(*map(local, halos(plot.truth)))
    truth = [
        {
            "box": box,
            "kind": "missed" if partner < 0 else "found",
            "halos": halo,
            "rand": round(rand, 3),
            "iou": round(overlap, 3),
        }
        for box, halo, partner, rand, overlap in zip(local(plot.truth), rings, plot.found, plot.rand, plot.iou)
    ]
    overlaps = {own: iou(plot.predicted[own], box) for own, box in zip(plot.found, plot.truth) if own >= 0}
    predicted = [
        {
            "box": box,
            "kind": "matched" if index in overlaps else "extra",
            "iou": round(float(overlaps.get(index, 0)), 3),
        }
        for index, box in enumerate(local(plot.predicted))
    ]
    return predicted + truth


def write_species_scores(path: Path, scores: SpeciesScores) -> None:
    """The scores, per-species F1, the confusion matrix and the reliability diagram."""
    write_page(
        path,
        "species_scores.html",
        summary=scores.summary(),
        classes=scores.per_class().sort_values("trees", ascending=False, kind="stable"),
        confusion=figure_url(confusion_figure(scores.confusion())),
        reliability=figure_url(reliability_figure({"predictions": scores})),
    )
