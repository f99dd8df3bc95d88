"""The allometry at sites that it was not fitted to, beside Jucker et al. (2017).

python benchmarks/allometry.py [--only field mapped hidden] [--crown-model FILE]

The bundled detector trained on the IDTReeS plots, so crowns are mapped there by the canopy-height methods, and by a
detector only if one is named.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from build_allometry import DATA, SUNLIT, Canopy, living_boles

from crownmap import delineator, open_scenes, read_crowns
from crownmap.crowns.table import boxes_of
from crownmap.inventory.allometry import Trees
from crownmap.inventory.fitting import fit_local
from crownmap.inventory.stems import crown_diameters, named_trees
from crownmap.score.boxes import iou
from crownmap.score.matching import MATCH_IOU

LOCAL_STEMS = 30
LARGE_SITE = 100  # trees


def jucker(trees: Trees) -> np.ndarray:
    return 0.557 * (trees.height * trees.crown) ** 0.809 * np.exp(0.056**2 / 2)


def row(truth, site, dbh, low=None, high=None) -> dict:
    by_site = pd.DataFrame({"found": dbh**2, "true": truth**2, "trees": 1}).groupby(site).sum()
    error = by_site["found"] / by_site["true"] - 1
    return {
        "trees": len(truth),
        "rmse_cm": np.sqrt(np.mean((dbh - truth) ** 2)),
        "bias_cm": np.mean(dbh - truth),
        "basal_area_error": error.abs().mean(),
        "at_large_sites": error[by_site["trees"] >= LARGE_SITE].abs().mean(),
        "coverage": np.nan if low is None else np.mean((low <= truth) & (truth <= high)),
    }


def leaf_type_only(trees: Trees) -> Trees:
    return Trees(trees.height, trees.crown, trees.conifer, trees.genera, 0 * trees.of_genus)


def field(canopy: Canopy) -> dict:
    found, random, held = {}, np.random.default_rng(0), []
    for site in np.unique(canopy.site):
        rows, place = np.flatnonzero(canopy.site == site), tuple(canopy.places.loc[site])
        model, trees = canopy.fit(without=(site,)), canopy.trees[rows]
        plain = leaf_type_only(trees)
        cases = {
            "genus known": (model, trees, place),
            "leaf type only": (model, plain, place),
            "leaf type only, region unknown": (model, plain, None),
            "leaf type and height only": (model, Trees(**vars(plain) | {"crown": np.nan * plain.crown}), place),
        }
        for name, (own, given, where) in cases.items():
            found.setdefault(name, []).append((rows, own.diameters(given, where, mapped=False)))
        if len(rows) >= LARGE_SITE:
            measured, rest = np.split(random.permutation(rows), [LOCAL_STEMS])
            local = fit_local(model, canopy.trees[measured], canopy.dbh[measured], place, mapped=False)
            held.append((rest, local.diameters(canopy.trees[rest], place, mapped=False)))
    table = {"Jucker et al. 2017": row(canopy.dbh, canopy.site, jucker(canopy.trees))}
    for name, parts in (found | {f"with {LOCAL_STEMS} local stems": held}).items():
        rows = np.concatenate([rows for rows, _ in parts])
        sizes = np.concatenate([[own.dbh, own.low, own.high] for _, own in parts], axis=1)
        table[name] = row(canopy.dbh[rows], canopy.site[rows], *sizes)
    return table


def mapped(canopy: Canopy, methods: dict) -> dict:
    """Each living stem takes the mapped crown that overlaps its drawn box most, however little."""
    model, train = canopy.fit(without=("OSBS", "MLBS")), DATA / "idtrees/train"
    stems = pd.read_csv(train / "Field/train_data.csv").dropna(subset="stemDiameter").drop_duplicates("indvdID")
    drawn = pd.concat(read_crowns(train / "ITC")).assign(size=lambda boxes: boxes.area).sort_values("size")
    drawn = drawn.drop_duplicates("indvdID", keep="last").merge(stems[stems["plantStatus"].str.startswith("Live")])
    scenes, table = open_scenes(train / "RemoteSensing", join=False), {}
    for name, method in methods.items():
        crowns = pd.concat([method.delineate(scene) for scene in scenes], ignore_index=True)
        box, crown = crowns.sindex.query(drawn.geometry)
        pairs = pd.DataFrame({"box": box, "crown": crown, "iou": iou(boxes_of(drawn)[box], boxes_of(crowns)[crown])})
        pairs = (
            pairs[pairs["iou"] > 0].sort_values("iou", ascending=False).drop_duplicates("crown").drop_duplicates("box")
        )
        pairs = pairs[crowns["height_m"].to_numpy()[pairs["crown"]] >= 2]
        own, truth = crowns.iloc[pairs["crown"]], drawn.iloc[pairs["box"]]
        trees = leaf_type_only(named_trees(own["height_m"].to_numpy(), crown_diameters(own), truth["scientificName"]))
        site, dbh, sizes = truth["siteID"].to_numpy(), truth["stemDiameter"].to_numpy(), np.zeros((3, len(own)))
        for code in np.unique(site):
            sizes[:, site == code] = list(
                vars(model.diameters(trees[site == code], tuple(canopy.places.loc[code]))).values()
            )
        table |= {name: row(dbh, site, *sizes), f"{name}, Jucker": row(dbh, site, jucker(trees))}
        good = pairs["iou"].to_numpy() >= MATCH_IOU
        table[f"{name}, IoU from 0.4"] = row(dbh[good], site[good], *sizes[:, good])
        table[f"{name}, IoU from 0.4, Jucker"] = row(dbh[good], site[good], jucker(trees[good]))
        in_field = (truth["maxCrownDiameter"] + truth["ninetyCrownDiameter"]).to_numpy() / 2
        ratios = np.log(trees.crown / in_field)[in_field > 0]
        print(f"{name}: log of mapped over field crown diameter {ratios.mean():.2f}, sd {ratios.std():.2f}")
    return table


def hidden(boles: pd.DataFrame) -> None:
    """The share of basal area in shaded trees, in surveys that gave nearly every tree a canopy position."""
    boles = boles.assign(position=boles.groupby(["tree", "eventID"])["canopyPosition"].transform("first"))
    boles = boles[boles["position"].notna().groupby([boles["plotID"], boles["eventID"]]).transform("mean") >= 0.9]
    boles = boles[boles["year"] == boles.groupby("plotID")["year"].transform("max")].dropna(subset="position")
    shaded, area = ~boles["position"].isin(SUNLIT), boles["stemDiameter"] ** 2
    sites = pd.DataFrame({"shaded": area * shaded, "all": area, "trees": 1}).groupby(boles["siteID"]).sum()
    shares = (sites["shaded"] / sites["all"])[sites["trees"] >= LARGE_SITE]
    print(f"Mostly or fully shaded: {shaded.mean():.0%} of {len(boles):,} boles, {area[shaded].sum() / area.sum():.0%}")
    print(f"of basal area; at {len(shares)} sites from {shares.min():.0%} to {shares.max():.0%}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=["field", "mapped", "hidden"])
    parser.add_argument("--crown-model")
    given, boles = parser.parse_args(), living_boles()
    canopy, table = Canopy.of(boles), {}
    warnings.simplefilter("ignore")
    if "hidden" in given.only:
        hidden(boles)
    if "field" in given.only:
        table |= field(canopy)
    if "mapped" in given.only:
        methods = {name: delineator(name) for name in ("silva2016", "dalponte2016")}
        table |= mapped(
            canopy, methods | ({"detector": delineator(model=given.crown_model)} if given.crown_model else {})
        )
    print(pd.DataFrame(table).T.round(3).to_string())


if __name__ == "__main__":
    main()
