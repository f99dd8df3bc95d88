"""score."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from crownmap.cli import options as shared
from crownmap.cli.benchmark_options import Resolution, Within
from crownmap.cli.options import guard
from crownmap.cli.terminal import print_frame, print_table

Report = Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML page.")]


def _print_by_site(summary: dict[str, Any], keys: Sequence[str]) -> None:
    print_table(
        ["site", *keys],
        ([site, *(own[key] for key in keys)] for site, own in [("all", summary), *summary["sites"].items()]),
    )


def crowns(
    predicted: Annotated[Path, Argument(metavar="PREDICTED", help="The crowns found: a file or folder.")],
    truth: Annotated[Path, Argument(metavar="TRUTH", help="The true crowns, or a point for each tree.")],
    plots: Annotated[
        list[str] | None, Option(metavar="INPUT", help="The imagery whose files are the plots; optional for points.")
    ] = None,
    protocol: Annotated[
        str, Option(metavar="rules|organisers", help="The competition's rules, or its organisers' program.")
    ] = "rules",
    within: Within = None,
    resolution: Resolution = None,
    report: Report = None,
    as_json: shared.Json = False,
) -> None:
    """Score crowns against true crowns or points: precision, recall, F1, IoU and RandCrowns."""
    from crownmap.base.errors import some, warn
    from crownmap.competition.scoring import score_crowns
    from crownmap.scene.opening import open_scenes

    scenes = open_scenes(plots, resolution=resolution, join=False) if plots else None
    guard({"predicted": predicted, "truth": truth, "report": report}, *(scenes.paths if scenes else ()))
    summary = score_crowns(predicted, truth, scenes, protocol=protocol, within=within, report=report).summary()
    if summary["plots_without_truth"]:
        warn(f"Plots with no true crown are left out: {some(summary['plots_without_truth'])}.")
    if as_json:
        print(json.dumps(summary, indent=1))
    else:
        _print_by_site(summary, [name for name, value in summary.items() if not isinstance(value, dict | list)])


def species(
    predicted: Annotated[Path, Argument(metavar="PREDICTED", help="Table of indvdID, taxonID and probability.")],
    truth: Annotated[Path, Argument(metavar="TRUTH", help="Table or crowns with indvdID and the true taxonID.")],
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
        _print_by_site(scores.summary(), ("accuracy", "macro_f1", "cross_entropy", "trees", "trees_without_prediction"))
        print()
        print_frame(scores.per_class().reset_index(names="taxon"))
