"""From a classifier's probabilities to the columns of a species map."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from crownmap.base.errors import CrownmapError
from crownmap.classify.classifier import Classifier, part
from crownmap.classify.default import experts
from crownmap.classify.default.hierarchy import genus_matrix
from crownmap.classify.default.model import DefaultClassifier, by_class
from crownmap.classify.samples import Samples
from crownmap.classify.site import SiteCorrection
from crownmap.classify.species_list import SpeciesList
from crownmap.flora.taxonomy import OTHER

TEXT_COLUMNS = ("taxonID", "scientificName", "genus", "taxa_set")
SPECIES_COLUMNS = (
    "taxonID",
    "scientificName",
    "probability",
    "genus",
    "genus_probability",
    "dead_probability",
    "taxa_set",
)


@dataclass(frozen=True)
class Naming:
    """A classifier with what is known of the site. `coverage` is the probability that `taxa_set` holds the truth."""

    classifier: Classifier
    correction: SiteCorrection | None = None
    listed: SpeciesList | None = None
    coverage: float = 0.9

    def __post_init__(self) -> None:
        if not 0 < self.coverage < 1:
            raise CrownmapError(f"The coverage must lie between 0 and 1, such as 0.9, not {self.coverage:g}.")

    def caveat(self) -> str | None:
        """Why the sets' guarantee does not apply, or None if it does."""
        if not isinstance(self.classifier, DefaultClassifier):
            return f"{self.classifier.name} is not calibrated"
        if self.correction and self.correction.departure:
            return "the site departs from the training data"
        if self.classifier.model.manifest["calibration_folds"] != "spatial":
            return "the model's labelled trees were too few or too close together to calibrate on"
        return "a species list changes the probabilities that they were calibrated on" if self.listed else None

    def name(self, samples: Samples) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The species columns, and every class's probability, both indexed by id."""
        classifier, index = self.classifier, samples.table.index
        classes, members = classifier.classes, genus_matrix(classifier.genera)
        cutoffs, dead = np.full(len(samples), np.nan), np.full(len(samples), np.nan)
        if isinstance(classifier, DefaultClassifier):
            correction = self.correction or classifier.survey(samples, "")
            components = classifier.components(samples, correction, self.listed)
            dead = experts.dead_probability(classifier.restricted(samples), classifier.model.arrays)
            if not Naming(classifier, correction, self.listed).caveat():
                cutoffs = self._conformal_cutoffs(experts.sensor_codes(classifier.restricted(samples)))
        else:
            components = self._plain_components(samples, members.shape[1])
        probabilities = by_class(components, classes, index)
        values = probabilities.to_numpy()
        by_genus = components[:, : len(classes)] @ members + components[:, len(classes) : -1]
        by_genus = np.column_stack([by_genus, components[:, -1]])
        best = probabilities.columns[values.argmax(axis=1)]
        genus_names = np.array([*sorted(set(classifier.genera)), OTHER], object)
        # A named tree keeps its own genus; for Other, the likeliest genus is often the most that can be said.
        own_genus = np.append(members.argmax(axis=1), -1)[values.argmax(axis=1)]
        genus = np.where(own_genus < 0, by_genus.argmax(axis=1), own_genus)
        columns = {
            "taxonID": best,
            "scientificName": [classifier.scientific_names.get(code) for code in best],
            "probability": values.max(axis=1).round(4),
            "genus": genus_names[genus],
            "genus_probability": np.maximum(
                by_genus[np.arange(len(genus)), genus], values.max(axis=1) * (own_genus >= 0)
            ).round(4),
            "dead_probability": dead.round(4),
            "taxa_set": self._sets(probabilities, cutoffs),
        }
        return pd.DataFrame(columns, index).astype(dict.fromkeys(TEXT_COLUMNS, "string")), probabilities

    def _plain_components(self, samples: Samples, genera: int) -> np.ndarray:
        """Components for a method that knows no taxonomy: its Other is shared among the unseen ones."""
        plain = self.classifier.predict_proba(samples).to_numpy()
        unseen = np.r_[np.full(genera, 1e-6), 1 - 1e-6 * genera]
        components = np.hstack([plain[:, :-1], plain[:, -1:] * unseen])
        if not self.listed:
            return components
        counts = np.array(self.classifier.model.manifest["trees"])
        return self.listed.reweigh(components, np.r_[0.99 * counts / counts.sum(), 0.01 * unseen], len(counts))

    def _conformal_cutoffs(self, codes: np.ndarray) -> np.ndarray:
        """The probability above which the truth lay for the chosen share of held-out trees (Sadinle et al. 2019)."""
        cutoffs = np.full(8, np.nan)
        for code, held_out in part(self.classifier.model.arrays, "conformal").items():
            rank = int((len(held_out) + 1) * (1 - self.coverage)) - 1
            cutoffs[int(code)] = held_out[rank] if rank >= 0 else 0
        return cutoffs[codes]

    def _sets(self, probabilities: pd.DataFrame, cutoffs: np.ndarray) -> list[str]:
        """Taxa, likeliest first: those above the cutoff or, without one, as many as add up to the coverage."""
        order = np.argsort(-probabilities.to_numpy(), axis=1, kind="stable")
        ranked = np.take_along_axis(probabilities.to_numpy(), order, axis=1)
        by_mass = (ranked.cumsum(axis=1) < self.coverage).sum(axis=1) + 1
        sizes = np.where(np.isnan(cutoffs), by_mass, (ranked >= cutoffs[:, None]).sum(axis=1)).clip(1)
        codes = probabilities.columns.to_numpy(object)[order]
        return ["|".join(row[:size]) for row, size in zip(codes, sizes)]
