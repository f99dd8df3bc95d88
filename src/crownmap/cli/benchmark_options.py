"""What the benchmark commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Dataset = Annotated[Path, Argument(metavar="DATASET", help="A folder of plots with their crowns.")]
Folds = Annotated[
    Path | None, Option(metavar="FILE", help="Table of plot, fold and block; by default made from the data.")
]
Methods = Annotated[
    list[str] | None, Option("--method", metavar="NAME", help="Score only this method; may be repeated.")
]
Extra = Annotated[list[Path] | None, Option(metavar="DIR", help="More annotated plots for the detector to train on.")]
Resolution = Annotated[float | None, Option(metavar="METRES", help="Pixel size of images with no coordinates.")]
Within = Annotated[
    float | None, Option(metavar="METRES", help="How far a top may lie from a true point; by default 6.")
]
OUT = Path("crownmap-benchmark")


def read_plots(folder: Path, crowns: list[Path] | None, resolution: float | None, *, points: bool = False) -> Any:
    from crownmap.scene.opening import open_scenes
    from crownmap.training.plots import annotated_plots, listed_images

    scenes = open_scenes(listed_images(folder, crowns) or folder, resolution=resolution, join=False)
    return annotated_plots(scenes, crowns, points=points)
