"""benchmark crowns."""

from pathlib import Path
from typing import Annotated

from typer import Option

from crownmap.cli import options as shared
from crownmap.cli.benchmark_options import OUT, Dataset, Extra, Folds, Methods, Resolution, Within, read_plots
from crownmap.cli.options import guard
from crownmap.cli.terminal import print_frame


def crowns(
    dataset: Dataset,
    folds: Folds = None,
    methods: Methods = None,
    crowns: shared.FoundCrowns = None,
    extra: Extra = None,
    model: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Score this detector, or 'bundled', in place of training any.")
    ] = None,
    rival: Annotated[list[Path] | None, Option(metavar="FILE", help="Another program's crowns, to score too.")] = None,
    within: Within = None,
    out: shared.OutFolder = OUT,
    resolution: Resolution = None,
    steps: shared.Steps = None,
    seed: shared.Seed = 0,
) -> None:
    """Cross-validate delineation methods, by fold and site against site."""
    from crownmap.benchmark.crowns import benchmark_crowns

    guard({"out": out / "crowns.csv", "crowns": crowns, "folds": folds, "rival": rival})
    table = benchmark_crowns(
        read_plots(dataset, crowns, resolution, points=True),
        out,
        folds=folds,
        methods=methods or (),
        extras=[read_plots(folder, None, resolution, points=True) for folder in extra or []],
        models=model or (),
        rivals=rival or (),
        within=within,
        steps=steps,
        seed=seed,
    )
    print_frame(table.drop(columns=["plots", "true_crowns"]).dropna(axis="columns", how="all"))
    print(f"Table and figure: {out}")
