"""Species labels for crowns: from their own columns, or from tables joined by id."""

import numpy as np
import pandas as pd

from crownmap.base.errors import CrownmapError, some, warn
from crownmap.base.files import Paths, as_paths
from crownmap.base.tables import read_table
from crownmap.crowns.reading import ID_NAMES, LABEL_COLUMNS, NAME_NAMES, TAXON_NAMES
from crownmap.crowns.table import ID
from crownmap.flora.taxonomy import binomial, one_spelling

_FIELDS = ["taxonID", "scientificName", "plantStatus"]


def read_label_rows(paths: Paths) -> pd.DataFrame:
    """Rows of id, taxon, scientific name, plant status and site, '' where not given."""
    required = {ID: ID_NAMES, "taxonID": (*TAXON_NAMES, "scientificName", *NAME_NAMES)}
    optional = {name: LABEL_COLUMNS[name] for name in _FIELDS[1:]} | {"siteID": ("site",)}
    parts = []
    for path in as_paths(paths):
        table = read_table(path, required, optional)
        columns = {name: table.text(name) for name in [*_FIELDS, "siteID"]}
        parts.append(pd.DataFrame({ID: table.text(ID, required=True), **columns}))
    return pd.concat(parts, ignore_index=True)


def is_dead(status: pd.Series) -> pd.Series:
    """1 for dead, 0 for live and NaN for unknown, from NEON's plantStatus or the like."""
    words = status.str.casefold()
    dead = words.str.contains("dead|downed|snag|removed|^d$")
    return dead.astype(float).where(dead | words.str.match("live|alive|living|[al]$"))


def with_codes_and_names(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows with one spelling of each `taxonID`. Where only a scientific name is given, it is the code too."""
    codes, names = rows["taxonID"], rows["scientificName"]
    spelt_out = _binomials(codes).str.contains(" ") | codes.str.contains(r"(?i)\sspp?\.?$")
    names = names.mask(spelt_out & (names == ""), codes)
    codes = codes.mask(codes == "", _binomials(names))
    return rows.assign(taxonID=one_spelling(codes), scientificName=names)


def _binomials(names: pd.Series) -> pd.Series:
    return names.map({name: binomial(name) for name in names.unique()}).astype(str)


def tree_labels(rows: pd.DataFrame) -> pd.DataFrame:
    """`taxonID`, `scientificName` and `dead` for each labelled id. Trees given two taxa are dropped, and counted."""
    rows = rows.reindex(columns=[ID, *_FIELDS]).astype("string").fillna("").astype(str)
    rows = with_codes_and_names(rows)
    rows = rows[rows["taxonID"] != ""]
    if rows.empty:
        raise CrownmapError("No crown has a label. Give the crowns a taxonID column, or a table of them with --labels.")
    rows = rows.assign(dead=is_dead(rows["plantStatus"]))
    trees = rows.groupby(ID, sort=False)
    conflicting = trees["taxonID"].nunique() > 1
    if conflicting.any():
        ids = conflicting.index[conflicting]
        warn(f"{len(ids)} trees have conflicting labels and are left out: {some(ids)}.")
    # A tree measured both alive and dead has died since, and may have been dead on the day of the flight.
    labels = trees.agg(taxonID=("taxonID", "first"), dead=("dead", "max"))[~conflicting]
    names = rows[rows["scientificName"] != ""].groupby("taxonID")["scientificName"].first()
    return labels.assign(scientificName=np.array([names.get(code, "") for code in labels["taxonID"]], object))
