"""The taxa known at a site, as a prior over a model's classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from crownmap.base.errors import CrownmapError, some, warn
from crownmap.base.files import PathLike
from crownmap.base.tables import read_table
from crownmap.crowns.reading import NAME_NAMES, TAXON_NAMES
from crownmap.flora.taxonomy import OTHER, binomial, genus_of

_ABUNDANCE_NAMES = ("share", "proportion", "percent", "count", "n", "frequency", "stems", "trees", "weight", "cover")
_UNLISTED = 0.01  # no list is complete


@dataclass(frozen=True)
class SpeciesList:
    """Shares of a model's classes, then of an unseen species of each of its genera, then of an unseen genus."""

    shares: np.ndarray
    has_abundances: bool

    def reweigh(self, posterior: np.ndarray, prior: np.ndarray, classes: int) -> np.ndarray:
        """Posteriors of the components under this list in place of the model's own prior."""
        shares = self.shares.copy()
        if not self.has_abundances and shares[:classes].any():
            # A bare list says which taxa are present, not that they are equally common.
            present = prior[:classes] * (shares[:classes] > 0)
            shares[:classes] = shares[:classes].sum() * present / present.sum()
        weighed = posterior * shares / prior
        return weighed / weighed.sum(axis=1, keepdims=True)


def read_species_list(path: PathLike, classifier: Any) -> SpeciesList:
    """A table or plain list of codes or scientific names, with optional abundances."""
    wanted = {"taxonID": (*TAXON_NAMES, "code", "scientificName", *NAME_NAMES, "name")}
    table = read_table(
        path, wanted, {"scientificName": (*NAME_NAMES, "name"), "abundance": _ABUNDANCE_NAMES}, bare=True
    )
    entries, names = table.text("taxonID"), table.text("scientificName")
    table.refuse("taxonID", (entries == "") & (names == ""), "is missing. Give a code or a scientific name")
    table.refuse(
        "taxonID",
        entries.str.contains(r"[,;\t] ?[\d.]+%?$"),
        "has a number after it. For abundances, start the file with a header row: taxonID,abundance",
    )
    amounts = table.numbers("abundance", required=True) if "abundance" in table else pd.Series(1.0, entries.index)
    table.refuse("abundance", amounts < 0, "is negative")
    if not amounts.sum() > 0:
        raise CrownmapError(f"{path} lists no taxa. Give one code or scientific name a line.")
    return species_list(list(zip(entries, names, amounts)), classifier, has_abundances="abundance" in table)


def species_list(entries: list[tuple[str, str, float]], classifier: Any, *, has_abundances: bool) -> SpeciesList:
    """From rows of a code or name, a scientific name or '', and an amount."""
    classes, genera = classifier.classes, sorted(set(classifier.genera))
    known = {binomial(name).casefold(): classes.index(code) for code, name in classifier.scientific_names.items()}
    known |= {code.casefold(): index for index, code in enumerate(classes)}
    known.pop("", None)
    shares, lacking = np.zeros(len(classes) + len(genera) + 1), []
    for entry, name, amount in entries:
        index = next((known[key] for key in map(str.casefold, (entry, binomial(name or entry))) if key in known), None)
        if index is None:
            genus = genus_of(name or entry)  # a code alone does not tell it: PI is both Pinus and Picea
            index = len(classes) + (genera.index(genus) if genus in genera else len(genera))
            lacking += [entry or name] * (entry.casefold() != OTHER.casefold())
        shares[index] = shares[index] + amount if has_abundances or index >= len(classes) else 1
    if not shares[: len(classes)].any():
        warn(f"The model knows none of the listed taxa, so every tree will be {OTHER}. It knows {some(classes, 8)}.")
    elif lacking:
        warn(f"{len(lacking)} listed taxa are not in the model and count as {OTHER}: {some(lacking, 8)}.")
    shares *= (1 - _UNLISTED) / shares.sum()
    shares[-1] += _UNLISTED
    return SpeciesList(shares, has_abundances)
