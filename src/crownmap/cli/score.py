"""score."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from crownmap.cli import options as shared
from crownmap.cli.options import guard
from crownmap.cli.terminal import print_frame, print_table

Predicted = Annotated[Path, Argument(metavar="PREDICTED")]
Truth = Annotated[Path, Argument(metavar="TRUTH")]
Report = Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML page.")]


def _print_by_site(summary: dict[str, Any], keys: Sequence[str]) -> None:
    print_table(
        ["site", *keys],
        ([site, *(own[key] for key in keys)] for site, own in [("all", summary), *summary["sites"].items()]),
    )


def crowns(
    predicted: Predicted,
    truth: Truth,
    plots: Annotated[list[Path], Option(metavar="INPUT", help="The imagery whose files are the plots.")],
    protocol: Annotated[str, Option(metavar="NAME", help="rules or organisers.")] = "rules",
    resolution: Annotated[float | None, Option(metavar="METRES", help="Pixel size of plain images.")] = None,
    report: Report = None,
    as_json: shared.Json = False,
) -> None:
    """Score crowns: IoU, RandCrowns, precision, recall and F1."""
    from crownmap.base.errors import some, warn
    from crownmap.competition.scoring import score_crowns
    from crownmap.scene.opening import open_scenes

    scenes = open_scenes(plots, resolution=resolution, join=False)
    guard({"predicted": predicted, "truth": truth, "report": report}, *scenes.paths)
    summary = score_crowns(predicted, truth, scenes, protocol=protocol, report=report).summary()
    if summary["plots_without_truth"]:
        warn(f"Plots with no true crown are left out: {some(summary['plots_without_truth'])}.")
    if as_json:
        print(json.dumps(summary, indent=1))
    else:
        _print_by_site(summary, ("iou", "rand", "precision", "recall", "f1", "boxes_per_crown", "true_crowns", "plots"))


def species(
    predicted: Predicted,
    truth: Truth,
    classes: Annotated[
        Path | None, Option(metavar="FILE", help="The trained taxa; by default those predicted.")
    ] = None,
    report: Report = None,
    as_json: shared.Json = False,
) -> None:
    """Score species probabilities: accuracy, macro F1 and cross entropy."""
    from crownmap.competition.scoring import score_species

    guard({"predicted": predicted, "truth": truth, "classes": classes, "report": report})
    scores = score_species(predicted, truth, classes=classes, report=report)
    if as_json:
        print(json.dumps(scores.summary(), indent=1))
    else:
        _print_by_site(scores.summary(), ("accuracy", "macro_f1", "cross_entropy", "trees"))
        print()
        print_frame(scores.per_class().reset_index(names="taxon"))
