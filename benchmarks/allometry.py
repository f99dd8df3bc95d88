"""Tree sizes at sites that the allometry was not fitted to, beside Jucker et al. (2017).

python -m benchmarks.allometry BUILD [--detector FILE] [--folds WITHOUT_A WITHOUT_B] [--only field mapped cities world]

The detector has seen most of the mapped sites, unless `--folds` are given. BUILD is the folder of `recipes/stands`.
"""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from crownmap.inventory.allometry import load_allometry
from crownmap.inventory.fitting import fit_local
from crownmap.inventory.stems import Sizing, named_kinds
from recipes.allometry.trees import Measured, city_trees, neon_trees, world_table
from recipes.stands.build import arguments
from recipes.stands.maps import Maps, mappings
from recipes.stands.pairs import Pairs, paired
from recipes.stands.plots import without

LOCAL_STEMS = 30
LARGE_SITE, LEAST_TREES = 100, 15  # a smaller site has no basal area worth scoring
AS_IN_RELEASE_2 = {"widening": (1.0, 1.0, 1.0), "crown_sd": 0.47}


def jucker(height, crown):
    return 0.557 * (height * crown) ** 0.809 * np.exp(0.056**2 / 2)


def row(truth, site, dbh, low=None, high=None):
    by_site = pd.DataFrame({"found": dbh**2, "true": truth**2, "trees": 1}).groupby(site).sum()
    error = (by_site["found"] / by_site["true"] - 1)[by_site["trees"] >= LEAST_TREES]
    return {
        "trees": len(truth),
        "rmse_cm": np.sqrt(np.mean((dbh - truth) ** 2)),
        "bias_cm": np.mean(dbh - truth),
        "basal_area_error": error.abs().mean(),
        "basal_area_bias": error.mean(),
        "coverage": np.nan if low is None else np.mean((low <= truth) & (truth <= high)),
    }


def leaf_type_only(trees):
    return replace(trees, of_genus=0 * trees.of_genus)


def scored(measured, cases):
    """`cases(site, rows, place)` gives, by name, some of a site's rows and their diameters."""
    found = {}
    for site, place in measured.places.iterrows():
        for name, part in cases(site, np.flatnonzero(measured.site == site), tuple(place)).items():
            found.setdefault(name, []).append(part)
    table = {"Jucker": row(measured.dbh, measured.site, jucker(measured.trees.height, measured.trees.crown))}
    for name, parts in found.items():
        rows = np.concatenate([rows for rows, _ in parts])
        sizes = np.concatenate([[own.dbh, own.low, own.high] for _, own in parts], axis=1)
        table[name] = row(measured.dbh[rows], measured.site[rows], *sizes)
    return table


def field(_):
    canopy, random = neon_trees(), np.random.default_rng(0)

    def cases(site, rows, place):
        model, plain = without(site), leaf_type_only(canopy.trees[rows])
        given = {
            "genus known": (canopy.trees[rows], place),
            "leaf type only": (plain, place),
            "leaf type only, region unknown": (plain, None),
            "leaf type and height only": (replace(plain, crown=np.nan * plain.crown), place),
        }
        found = {name: (rows, model.diameters(*own, mapped=False)) for name, own in given.items()}
        if len(rows) >= LARGE_SITE:
            known, rest = np.split(random.permutation(rows), [LOCAL_STEMS])
            local = fit_local(model, canopy.trees[known], canopy.dbh[known], place, mapped=False)
            found[f"with {LOCAL_STEMS} local stems"] = rest, local.diameters(canopy.trees[rest], place, mapped=False)
        return found

    return scored(canopy, cases)


def mapped(given):
    every = [own for own in mappings(given.detector, given.folds) if own.height_cell < 1]
    pairs, table = Pairs(paired(Maps(given.build / "stands"), every), without), {}
    stems = pairs.table.loc[np.concatenate([rows for rows, _ in pairs.sites.values()])]
    cases = {
        "": np.hstack([pairs.sizes(pairs.fit(without=site), [site]) for site in pairs.sites]),
        ", crowns as mapped": pairs.sizes(AS_IN_RELEASE_2, pairs.sites),
        ", Jucker": jucker(stems["height_m"], stems["crown"]).to_numpy()[None],
    }
    for method, rows in stems.groupby("method").indices.items():
        truth, site = (stems[name].to_numpy()[rows] for name in ("stemDiameter", "siteID"))
        table |= {method + name: row(truth.astype(float), site, *sizes[:, rows]) for name, sizes in cases.items()}
    return table


def from_ten_cm(measured):
    return Measured(measured.table[measured.dbh >= 10].reset_index(drop=True))


def cities(_):
    trees = from_ten_cm(city_trees())

    def cases(site, rows, place):
        models = {"the default": load_allometry(), "urban, without that city": city_trees().fit(without=(site,))}
        plain = leaf_type_only(trees.trees[rows])
        return {name: (rows, model.diameters(plain, place, mapped=False)) for name, model in models.items()}

    return scored(trees, cases)


def world(_):
    """BAAD's trees from outside North America, and all those that were weighed. They train nothing."""
    table = world_table()[~(world_table()["longitude"].between(-170, -50) & (world_table()["latitude"] > 24))]
    trees, model = from_ten_cm(Measured.whole_trees(table)), load_allometry()

    def cases(_, rows, place):
        typed = trees.trees[rows]
        given = {"species known": typed, "no names": replace(leaf_type_only(typed), conifer=0 * typed.conifer + 0.5)}
        return {name: (rows, model.diameters(own, place, mapped=False)) for name, own in given.items()}

    for site, own in from_ten_cm(Measured.whole_trees(world_table().dropna(subset="aboveground_kg"))).table.groupby(
        "site"
    ):
        sizing, sizes = (
            Sizing(model, tuple(own[["longitude", "latitude"]].iloc[0])),
            own[["dbh_cm", "height_m", "crown_diameter_m"]],
        )
        mass = sizing.amounts(*sizes.to_numpy().T, named_kinds(own["scientificName"]))[1]
        print(f"{site}: {len(own)} trees, {mass.sum() / own['aboveground_kg'].sum():.2f} of their weighed mass")
    return scored(trees, cases)


def main():
    parts, parser = {"field": field, "mapped": mapped, "cities": cities, "world": world}, arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in given.only:
        print(name, pd.DataFrame(parts[name](given)).T.round(3).to_string(), "", sep="\n")


if __name__ == "__main__":
    main()
