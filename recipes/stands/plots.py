"""NEON's plots with field totals: what was measured on each, and the crowns and canopy above it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from crownmap.crowns.columns import names_of
from crownmap.inventory.area_based import Canopy
from crownmap.inventory.biomass import basal_areas
from crownmap.inventory.hidden import FITTED_FROM_CM
from crownmap.inventory.kinds import Kinds
from crownmap.inventory.stems import LEAST_HEIGHT_M, Sizing, named_kinds
from recipes.allometry.trees import living_boles, neon_trees
from recipes.stands.maps import BOX, PICTURE, images, totals
from recipes.stands.pairs import place_of

HALF_SIDE_M, PLOT_HA = 10.0, 0.04
MEASURED = ["stems", "basal_area", "volume", "biomass"]
NAMINGS = UNNAMED, LISTED = "no names", "the site's species list"


@cache
def without(site):
    """The field allometry that never saw a site."""
    return neon_trees().fit(without=(site,))


@cache
def field_stems():
    """The stems that `totals.csv` adds up. Volume and biomass are the library's, from their own sizes and species."""
    stems = living_boles().merge(totals().reset_index()[["plotID", "year"]])
    stems = stems[stems["stemDiameter"] >= FITTED_FROM_CM].reset_index(drop=True).fillna({"scientificName": ""})
    parts = []
    for site, own in stems.groupby("siteID"):
        dbh, height = own[["stemDiameter", "height"]].to_numpy(float).T
        curve = np.polyfit(np.log(dbh[height > 0]), np.log(height[height > 0]), 1)
        height = np.where(height > 0, height, np.exp(np.polyval(curve, np.log(dbh))))
        sizing, kinds = Sizing(without(site), place_of(site)), named_kinds(own["scientificName"])
        volume, biomass, _ = sizing.amounts(dbh, height, np.nan * dbh, kinds)
        parts.append(own.assign(dbh=dbh, stems=1.0, basal_area=basal_areas(dbh), volume=volume, biomass=biomass))
    return pd.concat(parts)


@cache
def measured():
    """By plot, its site and each of `MEASURED` per hectare."""
    sums = field_stems().groupby("plotID")[MEASURED].sum().reindex(totals().index, fill_value=0) / PLOT_HA
    assert np.allclose(sums["basal_area"], totals()["basal_area_m2_ha"], atol=0.02)
    return sums.assign(site=totals()["siteID"])


@cache
def in_the_field(method, site):
    """The plots of a site that a method's label has data for, and their stems."""
    plots = measured()[(measured()["site"] == site) & (measured().index.isin(images()) | (PICTURE not in method))]
    return plots[MEASURED], field_stems()[field_stems()["plotID"].isin(plots.index)]


def square(plot):
    x, y = totals().loc[plot, ["easting", "northing"]]
    return np.array([x, y, x, y]) + HALF_SIDE_M * np.array([-1, -1, 1, 1])


def canopies(maps):
    """Of the plots, in their order."""
    rows = []
    for plot in totals().index:
        (heights, grid), (west, south, east, north) = maps.canopy(plot), square(plot)
        x, y = grid.axes
        own = heights[np.ix_((south <= y) & (y < north), (west <= x) & (x < east))]
        own = own[np.isfinite(own)]
        rows.append([np.mean(own * (own >= LEAST_HEIGHT_M)), np.mean(own >= LEAST_HEIGHT_M)])
    return Canopy(*np.array(rows, float).T)


def crowns_over(maps, mappings):
    """The crowns that touch each plot. `inside` says whether the top is in it, and `share` how much of the box is."""
    parts = []
    for plot in totals().index:
        corners = square(plot)
        for mapping in (own for own in mappings if own.covers(plot)):
            crowns = maps.crowns(plot, mapping)
            boxes, tops = crowns[BOX].to_numpy(), crowns[["top_x", "top_y"]].to_numpy()
            common = np.minimum(boxes[:, 2:], corners[2:]) - np.maximum(boxes[:, :2], corners[:2])
            share = (common.clip(0) / (boxes[:, 2:] - boxes[:, :2])).prod(axis=1)
            inside = ((tops >= corners[:2]) & (tops < corners[2:])).all(axis=1)
            own = crowns.assign(share=share, inside=inside, plot=plot, site=plot[:4], method=mapping.label)
            parts.append(own.assign(step=mapping.step)[(share > 0) & (own["height_m"] >= LEAST_HEIGHT_M)])
    return pd.concat(parts, ignore_index=True)


def sized(crowns, fitted, *, abroad=False):
    """The crowns once for each of `NAMINGS`, with the stem columns that an allometry without their site gives.

    `fitted` are its fields for mapped crowns. `abroad` withholds the place from it, as outside North America.
    """
    parts = []
    for site, own in crowns.groupby("site"):
        sizing = Sizing(replace(without(site), **fitted), None if abroad else place_of(site))
        stems = field_stems().query("siteID == @site and scientificName != ''")
        listed, unknown = named_kinds(stems["scientificName"]), np.full(len(own), np.nan)
        shares = np.tile(np.average(listed.chances, 0, stems["basal_area"]), (len(own), 1))
        every = {UNNAMED: Kinds.of([], shares[:, :0], unknown, unknown), LISTED: Kinds(listed.names, shares)}
        for naming, kinds in every.items():
            columns = sizing.stem_columns(
                own["height_m"].to_numpy(), own["crown"].to_numpy(), kinds, own["grown"].to_numpy()
            )
            named = dict.fromkeys(names_of("species"), np.nan) | {"conifer_probability": kinds.leaf_types[:, 0]}
            parts.append(own.assign(**named, **columns, naming=naming, allometry_sd=sizing.site_sd))
    table = pd.concat(parts, ignore_index=True)
    return table.assign(crowding=table.pop("crowding"))  # where a run writes it
