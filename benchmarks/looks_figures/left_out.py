"""Sites as a run would meet them, each with a model of looks that saw nothing of it."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

import crownmap
from crownmap.classify.looks.model import LooksModel
from crownmap.classify.samples import Samples
from crownmap.classify.site import Site, SiteShift
from crownmap.classify.species_list import in_codes_of
from crownmap.flora.atlas import atlas
from crownmap.flora.expected import flora_of_site
from crownmap.flora.taxa import taxon_of
from crownmap.flora.taxonomy import PALM
from recipes.species.looks import fit_looks
from recipes.species.pictures import ALL, COARSE, FAST, RGB, SOFT

FOLDS = 8
# For each set of sensors: the view, the blocks that a crown must have, and the sensors and blocks that are hidden.
SENSORS = {
    "RGB": (RGB, ["description"], [], []),
    "RGB, another camera": (SOFT, ["description"], ["chm"], []),
    "RGB at 60 cm, another camera": (COARSE, ["description"], [], []),
    "RGB, by the fast detector": (FAST, ["description"], [], []),
    "Heights": (ALL, ["form"], ["rgb"], ["points", "intensity"]),
    "Points": (ALL, ["form", "points"], ["rgb"], []),
    "RGB and points": (ALL, ["description", "form", "points"], [], []),
}
classifier = cache(crownmap.load_classifier)


@cache
def flora(site):
    """Without the site's own inventory, which holds the trees that are scored."""
    return flora_of_site(site, own_inventory=False) if site in atlas().sites else None


def site_of(trees, looks, composition, **facts):
    """Surveyed from these trees without their labels, and far from the training plots."""
    codes = in_codes_of(classifier().scientific_names, composition)
    return Site(SiteShift.measured(trees, "", "", 1.0), codes, by_place=True, looks=looks, **facts)


@dataclass(frozen=True)
class LeftOut:
    examples: Samples
    models: dict[str, LooksModel]

    @classmethod
    def of(cls, examples, mortality):
        """Sites are dealt into folds by their numbers of named trees. No figure of these models uses `mortality`."""
        table = examples.table
        order = (table["scientificName"] > "").groupby(table["site"]).sum().sort_values(kind="stable").index[::-1]
        fold = pd.Series(np.arange(len(order)) % FOLDS, order)
        # There are two palm plantations. For the one that is left to calibrate on, its pictures make two sites.
        half = (pd.util.hash_array(table["plot"].to_numpy(object)) % 2).astype(str)
        halved = replace(
            examples, table=table.assign(site=table["site"] + np.where(table["leaf_type"] == PALM, half, ""))
        )
        fitted = [fit_looks(halved[table["site"].map(fold) != own], mortality) for own in range(FOLDS)]
        return cls(examples, {site: fitted[own] for site, own in fold.items()})

    def sites(self, sensors, rows=None):
        """Each site's name, crowns and model. By default the crowns are those that were named in the field."""
        view, needed, hidden_sensors, hidden_blocks = SENSORS[sensors]
        table, features = self.examples.table, self.examples.features
        rows = (table["scientificName"] > "" if rows is None else rows) & (table["view"] == view)
        rows &= np.isfinite(np.hstack([features[block] for block in needed])).all(axis=1)
        trees = as_mapped(self.examples[rows].without(*hidden_sensors).without_blocks(*hidden_blocks))
        for site, own in trees.table.groupby("site").indices.items():
            yield site, trees[own], self.models[site]


def as_mapped(trees):
    """With the classifier's wavelengths, and the codes and names of its taxonomy."""
    wavelengths, taxa = classifier().wavelengths, trees.table["scientificName"].map(cache(taxon_of))
    table = trees.table.assign(
        taxonID=[taxon.code if taxon else "" for taxon in taxa],
        scientificName=[taxon.name if taxon else "" for taxon in taxa],
    )
    spectra = np.full((len(trees), len(wavelengths)), np.nan)
    return replace(trees, table=table, features=trees.features | {"spectrum": spectra}, wavelengths=wavelengths)
