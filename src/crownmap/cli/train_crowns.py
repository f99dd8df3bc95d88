"""train crowns."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from crownmap.cli import options as shared
from crownmap.cli.options import SceneArguments, reads_scenes

if TYPE_CHECKING:
    from crownmap.delineate.detector.manifest import HeldOutScore


@reads_scenes
def crowns(
    inputs: SceneArguments,
    out: shared.OutModel,
    crowns: shared.FoundCrowns = None,
    start: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="Fine-tune this model file, 'bundled' or 'detector-fast'.")
    ] = None,
    partial: Annotated[
        bool, Option("--partial", help="Only some trees are labelled: other canopy is not background.")
    ] = False,
    steps: shared.Steps = None,
    seed: shared.Seed = 0,
) -> None:
    """Train a crown detector on boxes, polygons or points, and score it on held-out labels."""
    from crownmap.training.crowns import train_crowns

    shared.check_model_output(out)
    scenes = inputs.open(join=False)
    detector = train_crowns(scenes, crowns=crowns, start=start, steps=steps, seed=seed, partial=partial)
    detector.save(out)
    manifest = detector.manifest
    if manifest.untrained:
        print(f"Training did worse on the held-out crowns, so this is the model that it began from: {out}")
    else:
        print(f"Trained on {manifest.training_crowns:,} crowns: {out}")
    print(_described(manifest.held_out))
    if manifest.before and not manifest.untrained:
        print(f"The model that it began from had {_figures(manifest.before)}.")


def _described(score: "HeldOutScore | None") -> str:
    if score is None:
        return "No held-out score: that needs several patches of labels that the model has not learnt from before."
    caveat = "" if score.apart else " They lie close to the other labels, so this is optimistic."
    return f"On {score.crowns:,} held-out crowns, before they joined the training: {_figures(score)}.{caveat}"


def _figures(score: "HeldOutScore") -> str:
    figures = {
        "F1": score.f1,
        "precision": score.precision,
        "recall": score.recall,
        "boxes a crown": None if score.f1 is None else score.boxes_per_crown,
    }
    return ", ".join(f"{name} {value:.2f}" for name, value in figures.items() if value is not None)
