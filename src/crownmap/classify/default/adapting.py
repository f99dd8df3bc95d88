"""Updating a trained model from a few local trees, without its training data."""

from typing import Any

import numpy as np
import pandas as pd

from crownmap.base.errors import CrownmapError, warn
from crownmap.classify.classifier import Classifier
from crownmap.classify.default.fitting import Learnt, calibrate
from crownmap.classify.default.hierarchy import genus_matrix
from crownmap.classify.default.model import DefaultClassifier
from crownmap.classify.default.statistics import Statistics, measure, pixel_covariance
from crownmap.classify.samples import Samples
from crownmap.flora.taxonomy import OTHER, binomial, genera, one_spelling
from crownmap.models.file import ModelFile

_COVARIANCE_TREES = 100  # the inherited covariance counts as this many local trees
_FOREIGN_TREES = 0.3  # and a class mean from another site as this many
_UNLABELLED_SHARE = 0.1  # of a new site's trees, assumed to be of inherited taxa that nobody labelled there
MIN_TREES = 3


def adapt_classifier(base: Classifier, samples: Samples, canopy: Samples | None = None) -> DefaultClassifier:
    """A spectral model of the old and the new taxa, whose means are pooled with the local trees'.

    Unlabelled local crowns in `canopy` show how spectra vary at a new site, which a few labelled trees cannot.
    """
    if not isinstance(base, DefaultClassifier) or not base.statistics:
        raise CrownmapError("Only a model of the default method, trained with reflectance, can be adapted.")
    usable = samples.has("hsi") & (samples.table["taxonID"] != OTHER).to_numpy()
    if usable.sum() < MIN_TREES:
        raise CrownmapError(
            f"Adapting needs {MIN_TREES} or more labelled crowns on reflectance data, not {usable.sum()}."
        )
    if not usable.all():
        warn(f"{(~usable).sum()} labelled trees are {OTHER} or have no reflectance, and are left out.")
    samples = samples[usable]
    labels, names = _merged_taxa(base, samples.table)
    classes = sorted({*base.classes, *labels})
    target, members = pd.Index(classes).get_indexer(labels), genus_matrix(genera(classes, names))
    old = _widened(base.statistics, pd.Index(classes).get_indexer(base.classes), len(classes))
    foreign = base.survey(samples, "").departure > 0.5
    variation, variation_trees = old.within, _COVARIANCE_TREES
    if canopy is not None and (crowns := canopy[canopy.has("hsi")]) and len(crowns) > 1:
        seen = (np.cov(crowns.features["spectrum"].T) + pixel_covariance(crowns)) / 2
        variation_trees += len(crowns)
        variation = (_COVARIANCE_TREES * old.within + len(crowns) * seen) / variation_trees

    def learn(rows: np.ndarray) -> Learnt:
        local = measure(samples[rows], target[rows], members, pixel_covariance(samples[rows]))
        if not foreign:
            pooled = _pooled(old, local, old.counts.sum(), np.zeros(len(old.within)))
            return pooled, pooled.counts, {}
        shift = _site_shift(old, local, members)
        weak = Statistics(
            np.minimum(old.counts, _FOREIGN_TREES), old.neutral_means + shift, old.neutral_means, variation
        )
        spare = np.sqrt(old.counts) / np.sqrt(old.counts).sum() * _UNLABELLED_SHARE * rows.sum()
        return _pooled(weak, local, variation_trees, shift), local.counts + spare, {}

    statistics, counts, _ = learn(np.ones(len(target), bool))
    assert statistics
    inherited = base.model.manifest
    manifest: dict[str, Any] = {key: inherited[key] for key in ("task", "method", "wavelengths", "seed")} | {
        "sensors": ["hsi"],
        "classes": classes,
        "scientific_names": names,
        "trees": counts.round(4).tolist(),
        "training_plots": sorted({*inherited["training_plots"], *samples.table["plot"]}),
        "adapted_from": base.digest,
    }
    model = ModelFile(manifest, {"typical_spectra": statistics.means.astype(np.float32)})
    calibrate(model, samples, target, members, learn, base.seed)
    if foreign:
        manifest["other_share"] = max(manifest["other_share"], _UNLABELLED_SHARE / 2)
    else:
        manifest["places"] += inherited["places"]
    return DefaultClassifier(model=model)


def _merged_taxa(base: Classifier, table: pd.DataFrame) -> tuple[list[str], dict[str, str]]:
    """Local labels in the model's codes where a code or scientific name matches, and the names of all taxa."""
    code_of = {binomial(name): code for code, name in base.scientific_names.items() if binomial(name)}
    spelt = one_spelling(table["taxonID"], base.classes)
    labels = [code_of.get(binomial(name), code) for code, name in zip(spelt, table["scientificName"])]
    names = {code: name for code, name in zip(labels, table["scientificName"]) if name}
    for code, name in names.items():
        if binomial(name) and binomial(base.scientific_names.get(code, name)) != binomial(name):
            raise CrownmapError(
                f"{code} is {name} in the labels but {base.scientific_names[code]} in the model. Recode it."
            )
    return labels, names | base.scientific_names


def _widened(statistics: Statistics, rows: np.ndarray, classes: int) -> Statistics:
    spread = np.eye(classes)[:, rows]
    return Statistics(
        spread @ statistics.counts, spread @ statistics.means, spread @ statistics.neutral_means, statistics.within
    )


def _site_shift(old: Statistics, local: Statistics, members: np.ndarray) -> np.ndarray:
    """Local class means minus what was expected of them: mostly the same class, else its genus, else any tree."""
    kinship = (10 * np.eye(len(members)) + members @ members.T + 0.01) * np.minimum(old.counts, 5)
    expected = kinship @ old.neutral_means / kinship.sum(axis=1, keepdims=True)
    weights = np.minimum(local.counts, 5) * np.minimum(kinship.sum(axis=1), 10)
    return weights @ (local.means - expected) / weights.sum()


def _pooled(old: Statistics, local: Statistics, old_trees: float, shift: np.ndarray) -> Statistics:
    counts = old.counts + local.counts
    share = (local.counts / np.maximum(counts, 1e-9))[:, None]
    within = (old_trees * old.within + local.counts.sum() * local.within) / (old_trees + local.counts.sum())
    neutral = (1 - share) * old.neutral_means + share * (local.means - shift)
    return Statistics(counts, (1 - share) * old.means + share * local.means, neutral, within)
