"""What the benchmark commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Dataset = Annotated[Path, Argument(metavar="DATASET", help="A folder of plots with their crowns.")]
Folds = Annotated[
    Path | None, Option(metavar="FILE", help="Table of plot, fold and block; by default made from the data.")
]
Methods = Annotated[list[str] | None, Option("--method", metavar="NAME", help="Method to score; by default all.")]
Extra = Annotated[list[Path] | None, Option(metavar="DIR", help="More annotated plots for the detector to train on.")]
Resolution = Annotated[float | None, Option(metavar="METRES", help="Pixel size of plain images.")]
OUT = Path("crownmap-benchmark")


def read_plots(folder: Path, crowns: list[Path] | None, resolution: float | None) -> Any:
    from crownmap.scene.opening import open_scenes
    from crownmap.training.plots import annotated_plots

    return annotated_plots(open_scenes(folder, resolution=resolution, join=False), crowns)
