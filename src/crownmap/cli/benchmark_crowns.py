"""benchmark crowns."""

from crownmap.cli import options as shared
from crownmap.cli.benchmark_options import OUT, Dataset, Extra, Folds, Methods, Resolution, read_plots
from crownmap.cli.options import guard
from crownmap.cli.terminal import print_frame


def crowns(
    dataset: Dataset,
    folds: Folds = None,
    methods: Methods = None,
    crowns: shared.FoundCrowns = None,
    extra: Extra = None,
    out: shared.OutFolder = OUT,
    resolution: Resolution = None,
    steps: shared.Steps = None,
    seed: shared.Seed = 0,
) -> None:
    """Cross-validate delineation methods, by fold and site against site."""
    from crownmap.benchmark.crowns import benchmark_crowns

    guard({"out": out / "crowns.csv", "crowns": crowns, "folds": folds})
    plots, extras = (
        read_plots(dataset, crowns, resolution),
        [read_plots(folder, None, resolution) for folder in extra or []],
    )
    table = benchmark_crowns(plots, out, folds=folds, methods=methods or (), extras=extras, steps=steps, seed=seed)
    print_frame(table.drop(columns=["plots", "true_crowns"]))
    print(f"Table and figure: {out}")
