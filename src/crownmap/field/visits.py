"""Which mapped trees to go and see, and what the visit says of the map."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crownmap.base.crs import WGS84, crs_of, working_crs
from crownmap.base.errors import CrownmapError, some, warn
from crownmap.base.files import PathLike, atomic
from crownmap.base.tables import TABLE_SUFFIXES, read_table, write_table
from crownmap.crowns.formats import rendered
from crownmap.crowns.reading import read_crowns
from crownmap.crowns.table import ID, in_crs
from crownmap.crowns.writing import write_crowns
from crownmap.flora.taxonomy import OTHER, one_spelling
from crownmap.mapping.placing import Crowns, as_crown_tables, gathered
from crownmap.score.shares import stratified_estimates

_SPACING_M = 15.0  # about two crowns: nearer trees tend to be of one species, and to teach the same
_CUT_CROWN_WORTH = 0.3  # a judgement, not a fit: a cut crown is listed only if it is far more doubtful than whole ones
_LEAST_PER_TAXON = 2  # a stratum's variance needs two trees
_SHEET_COLUMNS = (
    ID,
    "order",
    "longitude",
    "latitude",
    "height_m",
    "mapped_taxonID",
    "probability",
    "taxa_set",
    "stratum_size",
)


def _named_crowns(given: Crowns, count: int) -> gpd.GeoDataFrame:
    if count < 1:
        raise CrownmapError(f"The number of trees must be at least 1, not {count}.")
    tables = as_crown_tables(given, [])
    crowns = gathered(tables, crs_of(tables[0]))
    if not {"taxonID", "probability"} <= set(crowns) or crowns["probability"].isna().all():
        raise CrownmapError("The crowns have no predicted species. Give those of `crownmap run` or `classify`.")
    named = crowns[crowns["probability"].notna()].drop_duplicates(ID).sort_values(ID).reset_index(drop=True)
    return named.rename(columns={"taxonID": "mapped_taxonID"})


def _in_metres(trees: gpd.GeoDataFrame) -> gpd.GeoSeries:
    crs = crs_of(trees)
    return in_crs(trees[["geometry"]], working_crs(crs, tuple(trees.total_bounds))).geometry


def rank_for_visit(crowns: Crowns, count: int = 50) -> gpd.GeoDataFrame:
    """The crowns whose names would teach the model most: doubtful, large, whole, varied and 15 m apart.

    Parameters
    ----------
    crowns : path, iterable of paths, GeoDataFrame or list of GeoDataFrame
        Crowns with predicted species, from `run` or `classify_crowns`.
    count : int
        How many trees to list.

    Returns
    -------
    GeoDataFrame
        The trees, the most useful first, with the prediction as `mapped_taxonID`.
    """
    trees = _named_crowns(crowns, count)
    shapes = _in_metres(trees)
    # A small or cut crown gives a mixed spectrum, and is hard to find from the ground.
    clarity = np.minimum(shapes.area / shapes.area.median(), 1) * np.where(
        trees.get("at_edge", False), _CUT_CROWN_WORTH, 1
    )
    worth = (1 - trees["probability"]) * clarity
    # Trees that hesitate between the same two names would teach the same lesson.
    doubt = (
        trees.get("taxa_set", trees["mapped_taxonID"])
        .fillna("")
        .map(lambda taxa: str(sorted([t for t in taxa.split("|") if t != OTHER][:2])))
    )
    worth /= worth.groupby(doubt).rank(ascending=False, method="first") ** 0.5
    centres = shapely.centroid(shapes.to_numpy())
    index, crowded, chosen, passed = shapely.STRtree(centres), np.zeros(len(trees), bool), [], []
    for row in np.argsort(-worth.to_numpy(), kind="stable"):
        if crowded[row]:
            passed.append(row)
            continue
        chosen.append(row)
        crowded[index.query(centres[row], "dwithin", _SPACING_M)] = True
        if len(chosen) == count:
            break
    return trees.iloc[(chosen + passed)[:count]]


def draw_sample(crowns: Crowns, count: int = 100, *, seed: int = 0) -> gpd.GeoDataFrame:
    """A random sample stratified by mapped taxon: two trees from each, the rest by the root of its size.

    Parameters
    ----------
    crowns : path, iterable of paths, GeoDataFrame or list of GeoDataFrame
        Crowns with predicted species, from `run` or `classify_crowns`.
    count : int
        How many trees to draw; at least two for each mapped taxon.
    seed : int
        The same seed draws the same trees.

    Returns
    -------
    GeoDataFrame
        The trees, with the prediction as `mapped_taxonID` and its count in the map as `stratum_size`.
    """
    trees = _named_crowns(crowns, count)
    sizes = trees["mapped_taxonID"].value_counts()
    if count < (least := int(sizes.clip(upper=_LEAST_PER_TAXON).sum())):
        raise CrownmapError(f"The map has {len(sizes)} taxa, so a sample needs at least {least} trees. Raise --count.")
    trees = trees.sample(frac=1, random_state=seed).assign(
        stratum_size=lambda table: table["mapped_taxonID"].map(sizes)
    )
    turn = trees.groupby("mapped_taxonID").cumcount()
    priority = (turn / np.sqrt(trees["stratum_size"])).where(turn >= _LEAST_PER_TAXON, -1)
    return trees.iloc[np.argsort(priority.to_numpy(), kind="stable")[:count]].sort_values(ID)


def write_field_sheet(trees: gpd.GeoDataFrame, out: PathLike) -> None:
    """Write trees with an empty `taxonID` to fill in. A .gpx gets waypoints, and the sheet goes beside it as .csv."""
    path = Path(out)
    if trees.crs is None and path.suffix.lower() == ".gpx":
        raise CrownmapError("The crowns have no CRS, so they have no place on a GPS. Map them again with --crs.")
    tops = gpd.GeoSeries(shapely.centroid(trees.geometry.to_numpy()), trees.index, crs=trees.crs)
    if {"top_x", "top_y"} <= set(trees):
        stated = gpd.GeoSeries.from_xy(trees["top_x"], trees["top_y"], crs=trees.crs)
        tops = stated.where(stated.intersects(trees.envelope), tops)  # a top may be empty, or another part's
    sheet = trees.assign(order=range(1, len(trees) + 1))
    if trees.crs:
        tops = tops.to_crs(WGS84)
        sheet = sheet.assign(longitude=tops.x.round(7), latitude=tops.y.round(7))
    sheet = sheet[[name for name in (*_SHEET_COLUMNS, "geometry") if name in sheet]].assign(
        taxonID="", scientificName=""
    )
    if path.suffix.lower() != ".gpx":
        write_crowns(sheet, path)
        return
    with atomic(path) as scratch:
        waypoints = {"name": sheet["order"].astype(str), "desc": sheet[ID] + " " + sheet["mapped_taxonID"]}
        scratch.write_bytes(rendered(gpd.GeoDataFrame(waypoints, geometry=tops), "GPX", "waypoints"))
        write_crowns(sheet, scratch.with_suffix(".csv"))


def assess_map(sheet: PathLike, *, out: PathLike | None = None) -> tuple[pd.Series, pd.DataFrame]:
    """The map's accuracy, and error-adjusted species shares, from a sample whose `taxonID` was filled in.

    Parameters
    ----------
    sheet : path
        The sample from `crownmap field sample`, as a table or GIS file. Trees with an empty `taxonID` were not checked.
    out : path, optional
        A CSV file to write the shares to.

    Returns
    -------
    overall : Series
        The `accuracy`, and its 95% interval from `low` to `high`.
    shares : DataFrame
        By taxon, its `share` of the trees corrected for the map's errors, with an interval.
    """
    columns = ("mapped_taxonID", "stratum_size", "taxonID")
    if Path(sheet).suffix.lower() in TABLE_SUFFIXES:
        table = read_table(sheet, {"mapped_taxonID": (), "stratum_size": (), "taxonID": ("field_taxonID",)})
        values = table.text(columns[0], required=True), table.numbers(columns[1], required=True), table.text(columns[2])
        rows = pd.DataFrame(dict(zip(columns, values)))
    else:
        rows = pd.concat(map(pd.DataFrame, read_crowns(sheet))).reindex(columns=columns).reset_index(drop=True)
        if rows["stratum_size"].isna().any():
            raise CrownmapError(f"{sheet} is not a random sample. Draw one with `crownmap field sample`.")
    rows["mapped"] = one_spelling(rows["mapped_taxonID"])
    rows["true"] = one_spelling(rows["taxonID"].fillna(""), rows["mapped"])
    sizes, checked = rows.groupby("mapped")["stratum_size"].max(), rows[rows["true"] != ""]
    if unvisited := sorted(set(sizes.index) - set(checked["mapped"])):
        raise CrownmapError(
            f"{sheet} has no checked tree mapped as {some(unvisited)}. Fill in taxonID for at least one of each."
        )
    if len(checked) < len(rows):
        warn(
            f"{len(rows) - len(checked)} trees were not checked. The estimates hold only if they were missed at random."
        )
    overall, shares = stratified_estimates(checked, sizes)
    if out:
        with atomic(out) as scratch:
            write_table(shares.round(4).reset_index(names="taxonID"), scratch)
    return overall, shares
