"""train crowns."""

from pathlib import Path
from typing import Annotated

from typer import Option

from crownmap.cli import options as shared
from crownmap.cli.options import SceneArguments, reads_scenes


@reads_scenes
def crowns(
    inputs: SceneArguments,
    out: shared.OutFile,
    crowns: shared.FoundCrowns = None,
    start: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="Fine-tune this model file, or 'bundled'.")
    ] = None,
    steps: shared.Steps = None,
    seed: shared.Seed = 0,
) -> None:
    """Train a crown detector on boxes or polygons."""
    from crownmap.training.crowns import train_crowns

    shared.check_model_output(out)
    detector = train_crowns(inputs.open(join=False), crowns=crowns, start=start, steps=steps, seed=seed)
    detector.save(out)
    print(f"Trained on {detector.model.manifest['training_crowns']:,} crowns: {out}")
