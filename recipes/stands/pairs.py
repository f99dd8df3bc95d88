"""Mapped crowns beside the field stems that they belong to, and the fit that sizes stems from such crowns."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import brentq, least_squares

from crownmap.inventory.crowding import cover_around
from crownmap.inventory.stems import LEAST_HEIGHT_M, named_trees
from crownmap.score.boxes import iou
from recipes.allometry.trees import neon_places
from recipes.stands.maps import BOX, boxed_stems, clouds

DRAWN = "drawn boxes"
SHADED = ("Mostly shaded", "Full shade")
COVERAGE = 0.9
OPEN_COVER = 0.6  # of the ground around a crown: with less under canopy, the tree stands much as a street tree does
TYPICAL_PAIRS = 100  # of a site and method: one with many more still counts about as one site


def paired(maps, mappings):
    """Each living, boxed stem that is not known to be shaded, with the crown that overlaps its box most."""
    stems = boxed_stems().dropna(subset="stemDiameter").drop_duplicates("individualID")
    is_lit = stems["plantStatus"].str.startswith("Live", na=False) & ~stems["canopyPosition"].isin(SHADED)
    parts = []
    for plot, own in stems[is_lit & stems["plotID"].isin(clouds())].groupby("plotID"):
        boxes = own[["left_cm", "bottom_cm", "right_cm", "top_cm"]].to_numpy() / 100
        heights, grid = maps.canopy(plot)
        tallest = [
            np.nan_to_num(heights[top:end, left:right]).max(initial=0) for left, top, right, end in grid.spans(boxes)
        ]
        cover = cover_around(heights, grid, (boxes[:, :2] + boxes[:, 2:]) / 2, own["box_m"].to_numpy())
        own = own[["siteID", "scientificName", "stemDiameter", "box_m"]].assign(in_open=cover < OPEN_COVER)
        parts.append(own.assign(method=DRAWN, height_m=tallest, crown=own["box_m"], grown=False))
        for mapping in (own for own in mappings if own.covers(plot)):
            crowns = maps.crowns(plot, mapping)
            overlaps = iou(boxes[:, None], crowns[BOX].to_numpy())
            stem, crown = np.nonzero(overlaps)
            pairs = pd.DataFrame({"stem": stem, "crown": crown}).iloc[np.argsort(-overlaps[stem, crown])]
            pairs = pairs.drop_duplicates("stem").drop_duplicates("crown")
            sizes = {name: crowns[name].to_numpy()[pairs["crown"]] for name in ("height_m", "crown", "grown")}
            parts.append(own.iloc[pairs["stem"]].assign(method=mapping.label, **sizes))
    table = pd.concat(parts, ignore_index=True).fillna({"scientificName": ""})
    return table[table["height_m"] >= LEAST_HEIGHT_M].reset_index(drop=True)


class Pairs:
    """`without(site)` gives the field allometry that never saw a site. Only the trees' leaf types are used."""

    def __init__(self, table, without):
        self.table, self.without, self.sites = table, without, {}
        for site, own in table.groupby("siteID"):
            trees = named_trees(own["height_m"].to_numpy(float), own["crown"].to_numpy(float), own["scientificName"])
            self.sites[site] = (
                own.index,
                replace(trees, genera=[], of_genus=trees.of_genus[:, :0], grown=own["grown"].to_numpy(bool)),
            )

    def sizes(self, fitted, sites):
        """(3, pair) diameters and the ends of their intervals, with `fitted` fields in the allometries."""
        parts = []
        for site in sites:
            found = replace(self.without(site), **fitted).diameters(self.sites[site][1], place_of(site))
            parts.append([found.dbh, found.low, found.high])
        return np.concatenate(parts, axis=1)

    def fit(self, *, without=None):
        """The `widening` that fits the diameters best, and the `crown_sd` with which intervals cover."""
        sites = [site for site in self.sites if site != without]
        table = self.table.loc[np.concatenate([self.sites[site][0] for site in sites])]
        dbh, count = (
            table["stemDiameter"].to_numpy(float),
            table.groupby(["siteID", "method"])["crown"].transform("size"),
        )
        weights = 1 / (count.to_numpy() + TYPICAL_PAIRS)

        def errors(widening):
            _, low, high = self.sizes({"widening": tuple(widening)}, sites)
            return np.sqrt(weights) * np.log(dbh / np.sqrt(low * high))

        widening = tuple(least_squares(errors, [1.4, 1.3, 0.7], bounds=(0, 3), xtol=1e-3).x.round(3).tolist())

        def shortfall(crown_sd):
            _, low, high = self.sizes({"widening": widening, "crown_sd": crown_sd}, sites)
            return np.average((low <= dbh) & (dbh <= high), weights=weights) - COVERAGE

        return {
            "widening": widening,
            "crown_sd": round(brentq(shortfall, 0, 2, xtol=5e-3), 3) if shortfall(0) < 0 else 0,
        }


def place_of(site):
    return tuple(neon_places().loc[site])
