"""From a classifier's probabilities to the columns of a species map."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from crownmap.base.errors import CrownmapError
from crownmap.classify.classifier import Classifier, by_class
from crownmap.classify.default.hierarchy import genus_matrix
from crownmap.classify.samples import Samples
from crownmap.classify.site import Finding, SiteCorrection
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
    findings: tuple[Finding, ...] = ()

    def __post_init__(self) -> None:
        if not 0 < self.coverage < 1:
            raise CrownmapError(f"The coverage must lie between 0 and 1, such as 0.9, not {self.coverage:g}.")

    @property
    def classes(self) -> list[str]:
        """The columns of the probabilities, before Other."""
        return self.classifier.classes

    @property
    def scientific_names(self) -> dict[str, str]:
        return self.classifier.scientific_names

    @property
    def departure(self) -> float:
        """From 0, at a site like the training data, to 1 at a new one."""
        return self.correction.departure if self.correction else 0.0

    def typical_reflectance(self) -> pd.DataFrame:
        """A spectrum for each class that has one, with wavelengths as columns."""
        return self.classifier.typical_reflectance()

    def caveat(self) -> str | None:
        """Why the sets' guarantee does not apply, or None if it does."""
        if self.departure:
            return "the site departs from the training data"
        if caveat := self.classifier.caveat():
            return caveat
        return "a species list changes the probabilities that they were calibrated on" if self.listed else None

    def name(self, samples: Samples) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The species columns, and every class's probability, both indexed by id."""
        classifier, index = self.classifier, samples.table.index
        classes, members = classifier.classes, genus_matrix(classifier.genera)
        correction = self.correction or classifier.survey(samples, "")
        components, dead = classifier.components(samples, correction, self.listed), classifier.dead_probability(samples)
        cutoffs = np.full(len(samples), np.nan)
        if not replace(self, correction=correction).caveat():
            cutoffs = classifier.set_cutoffs(samples, self.coverage)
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

    def _sets(self, probabilities: pd.DataFrame, cutoffs: np.ndarray) -> list[str]:
        """Taxa, likeliest first: those above the cutoff or, without one, as many as add up to the coverage."""
        order = np.argsort(-probabilities.to_numpy(), axis=1, kind="stable")
        ranked = np.take_along_axis(probabilities.to_numpy(), order, axis=1)
        by_mass = (ranked.cumsum(axis=1) < self.coverage).sum(axis=1) + 1
        sizes = np.where(np.isnan(cutoffs), by_mass, (ranked >= cutoffs[:, None]).sum(axis=1)).clip(1)
        codes = probabilities.columns.to_numpy(object)[order]
        return ["|".join(row[:size]) for row, size in zip(codes, sizes)]
