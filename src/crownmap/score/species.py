"""The competition's classification scores, and calibration."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from crownmap.flora.taxonomy import OTHER

SMALLEST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class SpeciesScores:
    """`trees` has a row for each true tree: site, truth, predicted, confidence, the probability of the truth, and
    whether it is `unpredicted`.
    """

    trees: pd.DataFrame

    def summary(self) -> dict[str, Any]:
        """`accuracy`, `macro_f1`, `cross_entropy`, per-class scores and confusion, for all and under `sites`."""
        sites = {site: SpeciesScores(trees)._figures() for site, trees in self.trees.groupby("site")}
        return {**self._figures(), "sites": sites}

    def _figures(self) -> dict[str, Any]:
        confusion = self.confusion()
        return {
            **self.headline(),
            "calibration_error": self.calibration_error(),
            "trees": len(self.trees),
            "trees_without_prediction": int(self.trees["unpredicted"].sum()),
            "classes": self.per_class().to_dict("index"),
            "confusion": {"labels": list(confusion.index), "rows_are_truth": confusion.to_numpy().tolist()},
        }

    def headline(self) -> dict[str, float]:
        """The paper's three scores."""
        return {
            "accuracy": float((self.trees["truth"] == self.trees["predicted"]).mean()),
            "macro_f1": float(self.per_class()["f1"].mean()),
            "cross_entropy": float(-np.log(self.trees["of_truth"].clip(SMALLEST_PROBABILITY, 1)).mean()),
        }

    def confusion(self) -> pd.DataFrame:
        """Counts with truth in rows, over the classes that occur in truth or prediction."""
        codes, labels = pd.factorize(pd.concat([self.trees["truth"], self.trees["predicted"]]), sort=True)
        truth, predicted = codes.reshape(2, -1)
        counts = np.bincount(truth * len(labels) + predicted, minlength=len(labels) ** 2)
        return pd.DataFrame(counts.reshape(len(labels), -1), labels, labels)

    def per_class(self) -> pd.DataFrame:
        """Precision, recall, F1 and the number of true trees. A ratio of nothing is 0."""
        confusion = self.confusion()
        counts = confusion.to_numpy()
        right, true, named = np.diag(counts), counts.sum(axis=1), counts.sum(axis=0)
        scores = {"precision": right / named.clip(1), "recall": right / true.clip(1), "f1": 2 * right / (true + named)}
        return pd.DataFrame({**scores, "trees": true}, confusion.index)

    def reliability(self, bins: int = 10) -> pd.DataFrame:
        """Mean confidence, accuracy and number of trees in equal bins of confidence."""
        trees = self.trees.assign(right=self.trees["truth"] == self.trees["predicted"])
        groups = trees.groupby(np.minimum(trees["confidence"].to_numpy() * bins, bins - 1).astype(int))
        return groups.agg(confidence=("confidence", "mean"), accuracy=("right", "mean"), trees=("right", "size"))

    def calibration_error(self) -> float:
        """The expected gap between confidence and accuracy."""
        bins = self.reliability()
        return float(np.average(abs(bins["confidence"] - bins["accuracy"]), weights=bins["trees"]))


def score_probabilities(
    probabilities: pd.DataFrame, truth: pd.Series, *, classes: Iterable[str] | None = None, sites: Any = "all"
) -> SpeciesScores:
    """Score a table of trees by classes against true taxa, joined by id.

    A true taxon outside `classes` (by default the table's columns) counts as Other. A tree missing from the table is
    Other with probability 1. A tie goes to the first class alphabetically.
    """
    known = set(probabilities.columns if classes is None else classes)
    truth = truth.where(truth.isin(known), OTHER)
    labels = pd.Index(sorted({*probabilities.columns, *truth, OTHER}, key=str.casefold))
    table = probabilities.reindex(index=truth.index, columns=labels).fillna(0.0)
    unpredicted = ~truth.index.isin(probabilities.index)
    table.loc[unpredicted, OTHER] = 1.0
    values = table.to_numpy(float)
    columns = {
        "site": sites,
        "truth": truth,
        "predicted": labels[values.argmax(axis=1)],
        "confidence": values.max(axis=1),
        "of_truth": values[np.arange(len(values)), labels.get_indexer(truth)],
        "unpredicted": unpredicted,
    }
    return SpeciesScores(pd.DataFrame(columns, index=truth.index))


def score_genera(probabilities: pd.DataFrame, scores: SpeciesScores, genus: Mapping[str, str]) -> SpeciesScores:
    """The same trees, with each genus's probabilities added up. What counted as Other still does."""
    by_genus = probabilities.T.groupby(probabilities.columns.map(genus)).sum().T
    truth = scores.trees["truth"].map(genus)
    return score_probabilities(by_genus, truth, classes=set(truth), sites=scores.trees["site"])
