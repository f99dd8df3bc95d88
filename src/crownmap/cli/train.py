"""train and adapt."""

from pathlib import Path
from typing import Annotated

from typer import Option

from crownmap.cli import options as shared
from crownmap.cli.options import SceneArguments, model_option, reads_scenes


def _check_output(out: Path) -> None:
    """Fail before training, not after it."""
    from crownmap.base.errors import CrownmapError
    from crownmap.crowns.reading import CROWN_SUFFIXES

    # Annotations may be found beside the imagery without being named, so none may be the output.
    if out.is_dir() or out.suffix.lower() in CROWN_SUFFIXES or any(parent.is_file() for parent in out.parents):
        raise CrownmapError(f"{out} cannot hold a model. Name a file such as trees.model.")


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
    from crownmap.workflows.training import train_crowns

    _check_output(out)
    detector = train_crowns(inputs.open(join=False), crowns=crowns, start=start, steps=steps, seed=seed)
    detector.save(out)
    print(f"Trained on {detector.model.manifest['training_crowns']:,} crowns: {out}")


@reads_scenes
def species(
    inputs: SceneArguments,
    out: shared.OutFile,
    crowns: shared.FoundCrowns = None,
    labels: shared.Labels = None,
    method: Annotated[
        str | None, Option(metavar="NAME", help="crownmap (default), or one of the competition's five.")
    ] = None,
    backbone: shared.Backbone = None,
    seed: shared.Seed = 0,
) -> None:
    """Train a species classifier on labelled crowns."""
    from crownmap.workflows.training import train_species

    _check_output(out)
    classifier = train_species(
        inputs.open(join=False), crowns=crowns, labels=labels, method=method, backbone=backbone, seed=seed
    )
    classifier.save(out)
    print(f"Trained on {sum(classifier.model.manifest['trees']):,} trees of {len(classifier.classes)} taxa: {out}")


@reads_scenes
def adapt(
    inputs: SceneArguments,
    crowns: shared.Crowns,
    out: shared.OutFile,
    labels: shared.Labels = None,
    model: Annotated[Path | None, model_option("Species")] = None,
) -> None:
    """Update a species model from a few labelled local trees."""
    from crownmap.workflows import training

    _check_output(out)
    classifier = training.adapt(inputs.open(), crowns, labels=labels, model=model)
    classifier.save(out)
    print(f"Adapted; the model now knows {len(classifier.classes)} taxa: {out}")
