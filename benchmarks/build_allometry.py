"""Build the bundled allometry and the table of woods from NEON's stems and the US Forest Service's species table.

python benchmarks/build_allometry.py
"""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from crownmap.flora.taxa import taxon_of
from crownmap.flora.taxonomy import binomial, genus_of, leaf_type_of
from crownmap.inventory.allometry import Allometry, Trees
from crownmap.inventory.biomass import JENKINS, WOOD_FILE
from crownmap.inventory.fitting import fit_sites
from crownmap.inventory.stems import named_trees
from crownmap.models.file import BUNDLED

DATA = Path(os.environ.get("CROWNMAP_DATA", Path(__file__).parents[2] / "shared/data"))
SUNLIT = ("Open grown", "Full sun", "Partially shaded")
HEIGHTS_M, CROWNS_M = (3, 90), (0.5, 40)  # beyond these, a shrub or a slip of the pen
MAPPED_CROWN_SD = 0.47  # the RMS of the log of mapped over field crown diameter, as allometry.py measures it


def living_boles() -> pd.DataFrame:
    """Every measurement of a living tree's bole."""
    stems = pd.read_parquet(DATA / "inventory/measurements.parquet")
    trees = stems["growthForm"].isin(["single bole tree", "multi-bole tree"])
    stems = stems[trees & stems["plantStatus"].str.startswith("Live", na=False)].dropna(subset="stemDiameter")
    return stems.assign(tree=stems["individualID"].str.replace(r"(?<=\d)[A-Z]+$", "", regex=True))


@dataclass
class Canopy:
    """NEON's canopy trees, each at its last full measurement and by its thickest bole."""

    trees: Trees
    dbh: np.ndarray
    site: np.ndarray
    places: pd.DataFrame

    @classmethod
    def of(cls, boles: pd.DataFrame) -> "Canopy":
        stems = boles.assign(crown=(boles["maxCrownDiameter"] + boles["ninetyCrownDiameter"]) / 2)
        whole = stems["height"].between(*HEIGHTS_M) & stems["crown"].between(*CROWNS_M)
        stems = stems[whole & stems["canopyPosition"].isin(SUNLIT)]
        stems = stems.sort_values(["year", "stemDiameter"], kind="stable").drop_duplicates("tree", keep="last")
        trees = named_trees(stems["height"].to_numpy(), stems["crown"].to_numpy(), stems["genus"].fillna(""))
        plots = pd.read_csv(DATA / "inventory/plots.csv")
        places = plots.groupby("siteID")[["decimalLongitude", "decimalLatitude"]].median()
        return cls(trees, stems["stemDiameter"].to_numpy(), stems["siteID"].to_numpy(str), places)

    def fit(self, *, without: tuple[str, ...] = ()) -> Allometry:
        rows = ~np.isin(self.site, without)
        names, site = np.unique(self.site[rows], return_inverse=True)
        return fit_sites(self.trees[rows], self.dbh[rows], site, self.places.loc[names].to_numpy(), MAPPED_CROWN_SD)


def woods() -> pd.DataFrame:
    """By species, genus and leaf type. The last two are means over species, weighted by basal area on NEON's plots."""

    def accepted(name: str) -> str:
        taxon = taxon_of(binomial(name))
        return taxon.name if taxon else binomial(name)

    fia = pd.read_csv(DATA / "inventory/fia_species.csv").sort_values("SPCD")
    fia = fia[fia["GENUS"] != "Tree"].assign(name=fia["SCIENTIFIC_NAME"].map(accepted)).drop_duplicates("name")
    groups = np.eye(len(JENKINS))[fia["JENKINS_SPGRPCD"].astype(int) - 1]
    wood = pd.DataFrame(np.column_stack([groups, fia[["WOOD_SPGR_GREENVOL_DRYWT", "CARBON_RATIO_LIVE"]]]), fia["name"])
    wood = wood[wood.index != ""]
    seen = pd.read_csv(DATA / "inventory/site_taxa.csv").dropna(subset="scientificName")
    area = seen.groupby(seen["scientificName"].map(accepted))["basal_area_m2"].sum()
    weights = area.reindex(wood.index).fillna(0) + 0.001  # a species not seen there counts where no other does
    means = [
        wood.mul(weights, axis=0).groupby(key).sum().div(weights.groupby(key).sum(), axis=0)
        for key in (genus_of, leaf_type_of)
    ]
    return pd.concat([wood[wood.index.str.contains(" ")], *means])


if __name__ == "__main__":
    allometry, table = Canopy.of(living_boles()).fit(), woods()
    allometry.save(BUNDLED / "allometry.model")
    np.savez_compressed(WOOD_FILE, names=table.index.to_numpy(str), wood=table.to_numpy(np.float32))
    print(allometry.about, f"{len(table)} woods")
