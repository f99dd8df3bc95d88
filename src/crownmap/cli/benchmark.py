"""benchmark."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from crownmap.cli import options as shared
from crownmap.cli.options import guard
from crownmap.cli.terminal import print_frame

Dataset = Annotated[Path, Argument(metavar="DATASET", help="A folder of plots with their crowns.")]
Folds = Annotated[
    Path | None, Option(metavar="FILE", help="Table of plot, fold and block; by default made from the data.")
]
Methods = Annotated[list[str] | None, Option("--method", metavar="NAME", help="Method to score; by default all.")]
Extra = Annotated[list[Path] | None, Option(metavar="DIR", help="More annotated plots for the detector to train on.")]
Resolution = Annotated[float | None, Option(metavar="METRES", help="Pixel size of plain images.")]
_OUT = Path("crownmap-benchmark")


def _plots(folder: Path, crowns: list[Path] | None, resolution: float | None) -> Any:
    from crownmap.scene.opening import open_scenes
    from crownmap.workflows.dataset import annotated_plots

    return annotated_plots(open_scenes(folder, resolution=resolution, join=False), crowns)


def crowns(
    dataset: Dataset,
    folds: Folds = None,
    methods: Methods = None,
    crowns: shared.FoundCrowns = None,
    extra: Extra = None,
    out: shared.OutFolder = _OUT,
    resolution: Resolution = None,
    steps: shared.Steps = None,
    seed: shared.Seed = 0,
) -> None:
    """Cross-validate delineation methods, by fold and site against site."""
    from crownmap.workflows.benchmark.crowns import benchmark_crowns

    guard({"out": out / "crowns.csv", "crowns": crowns, "folds": folds})
    plots, extras = _plots(dataset, crowns, resolution), [_plots(folder, None, resolution) for folder in extra or []]
    table = benchmark_crowns(plots, out, folds=folds, methods=methods or (), extras=extras, steps=steps, seed=seed)
    print_frame(table.drop(columns=["plots", "true_crowns"]))
    print(f"Table and figure: {out}")


def species(
    dataset: Dataset,
    folds: Folds = None,
    methods: Methods = None,
    crowns: shared.FoundCrowns = None,
    labels: shared.Labels = None,
    out: shared.OutFolder = _OUT,
    transfer: Annotated[
        bool, Option("--transfer", help="Also test on unseen sites and species, and adapting.")
    ] = False,
    spectra: Annotated[
        Path | None, Option(metavar="FILE", help="Other sites' pixel spectra; implies --transfer.")
    ] = None,
    chain: Annotated[bool, Option("--chain", help="Also find the trees, with a detector for each fold.")] = False,
    extra: Extra = None,
    resolution: Resolution = None,
    steps: shared.Steps = None,
    backbone: shared.Backbone = None,
    seed: shared.Seed = 0,
) -> None:
    """Cross-validate species classifiers. Finished folds are kept."""
    from crownmap.base.files import atomic
    from crownmap.base.tables import write_table
    from crownmap.workflows.benchmark.chain import whole_chain
    from crownmap.workflows.benchmark.species import Trial, compare_methods
    from crownmap.workflows.benchmark.transfer import transfer_scores

    def show(name: str, table: Any) -> None:
        with atomic(out / name) as scratch:
            write_table(table.round(4), scratch)
        print()
        print_frame(table)

    guard({"out": out / "species.csv", "crowns": crowns, "labels": labels, "folds": folds, "spectra": spectra})
    trial = Trial.of(_plots(dataset, crowns, None), out, labels, folds, seed, backbone)
    headline = ["accuracy", "macro_f1", "cross_entropy", "calibration_error", "genus_accuracy", "cpu_seconds_a_fold"]
    print_frame(compare_methods(trial, methods or ())[["method", "variant", "site", *headline]])
    if transfer or spectra:
        show("transfer.csv", transfer_scores(trial, spectra))
    if chain:
        show("chain.csv", whole_chain(trial, [_plots(folder, None, resolution) for folder in extra or []], steps))
    print(f"Tables and figures: {out}")
