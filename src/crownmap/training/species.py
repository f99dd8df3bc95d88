"""Training and adapting species models on a user's labelled crowns."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from crownmap.base.errors import CrownmapError, some, warn
from crownmap.base.files import PathLike, Paths
from crownmap.base.progress import track
from crownmap.classify.classifier import Classifier
from crownmap.classify.features import read_samples
from crownmap.classify.methods import load_classifier, new_classifier
from crownmap.classify.samples import Samples, concatenated
from crownmap.crowns.labels import read_label_rows, tree_labels
from crownmap.crowns.table import ID
from crownmap.delineate.detector.detector import Detector
from crownmap.mapping.placing import Crowns
from crownmap.mapping.tasks import survey_canopy
from crownmap.mapping.tiles import survey_windows
from crownmap.scene.opening import Inputs, as_scenes
from crownmap.training.plots import Plot, annotated_plots, beside


def train_species(
    inputs: Inputs,
    *,
    crowns: Crowns | None = None,
    labels: Paths | None = None,
    method: str | None = None,
    backbone: str | None = None,
    seed: int = 0,
) -> Classifier:
    """Train a species classifier on crowns that carry `taxonID`, or get it from `labels` by `indvdID`."""
    classifier = new_classifier(method, seed=seed, backbone=backbone)
    plots = annotated_plots(as_scenes(inputs, join=False), crowns)
    wavelengths = classifier.usable_wavelengths([plot.scene for plot in plots])
    return classifier.fit(labelled_samples(plots, plot_labels(plots, labels), wavelengths, classifier.needs))


def adapt(
    inputs: Inputs, crowns: Crowns, *, labels: Paths | None = None, model: PathLike | Classifier | None = None
) -> Classifier:
    """Update a species model, by default the bundled one, from a few labelled local crowns. New taxa are welcome."""
    from crownmap.classify.default.adapting import adapt_classifier

    base = load_classifier(model)
    scenes = as_scenes(inputs)
    plots = annotated_plots(scenes, crowns)
    for plot in plots:
        if obstacle := base.obstacle(plot.scene):
            raise CrownmapError(f"The model cannot be adapted: {obstacle}. Use `crownmap train species`.")
    samples = labelled_samples(plots, plot_labels(plots, labels), base.wavelengths, ())
    local = [scene for scene in scenes if scene.site in set(samples.table["site"]) and not base.obstacle(scene)]
    survey = (Detector.load(), base.wavelengths, ("pixels",))
    canopy = [survey_canopy(survey, window) for window in track(survey_windows(local, None, km2=0.04), "Surveying")]
    return adapt_classifier(base, samples, concatenated(canopy) if canopy else None)


def plot_labels(plots: Sequence[Plot], labels: Paths | None) -> pd.DataFrame:
    """The label of each tree: from `labels`, else the crowns' own columns, else the competition's field table."""
    rows = pd.concat([pd.DataFrame(plot.crowns) for plot in plots])
    ids = set(rows[ID])
    if not labels and not {"taxonID", "scientificName"} & set(rows):
        labels = beside([plot.scene for plot in plots], "Field/train_data.csv")
    trees = tree_labels(read_label_rows(labels) if labels else rows)
    matched = trees.index.isin(ids)
    if not matched.any():
        raise CrownmapError(
            f"No label belongs to a crown: the labels have ids like {some(trees.index, 2)}, the crowns like "
            f"{some(sorted(ids), 2)}. Use the same {ID} in both."
        )
    if not matched.all():
        warn(
            f"{(~matched).sum()} labels match no crown on the imagery and are left out: {some(trees.index[~matched])}."
        )
    if unlabelled := len(ids) - matched.sum():
        warn(f"{unlabelled} of {len(ids)} crowns have no label and are left out.")
    return trees[matched]


def labelled_samples(
    plots: Sequence[Plot], labels: pd.DataFrame, wavelengths: np.ndarray, needs: Collection[str]
) -> Samples:
    """One sample for each labelled tree, with its pixels."""
    parts = []
    for plot in track(plots, "Reading crowns"):
        labelled = plot.crowns[plot.crowns[ID].isin(labels.index)]
        parts.append(read_samples(plot.scene, labelled, wavelengths, {"pixels", *needs}))
    samples = concatenated(parts).pooled()
    samples = samples[np.argsort(samples.table.index.to_numpy(str), kind="stable")]
    return Samples(samples.table.join(labels), samples.features, samples.wavelengths)
