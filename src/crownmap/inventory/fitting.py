"""Fitting allometries: one to the stems of many sites, and a local one that leans on it.

Both are linear models of log diameter with normal priors, so each fit is one linear solve.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crownmap.inventory.allometry import TERMS, Allometry, Equation, Place, Trees, likeness

# Prior standard deviations, in log diameter. A tenth is about what separates like trees of two genera or regions.
_CURVE_SD, _GENUS_SD, _REGION_SD, _OWN_SITE_SD = 10.0, 0.1, 0.11, 0.03
_LOCAL_SLOPE_SD, _LOCAL_LEAF_SD = 0.15, 0.07
_TREE_SD = 0.25  # what the priors are weighed against
_PRIOR_STEMS = 10  # the bundled spread of trees counts as this many local ones
_LEAST_OF_A_GENUS = 20  # with fewer trees, a genus's shift would be nearly all prior
_SITE_STEMS = 20  # with fewer, a site's mean error says more of its trees than of the site
_UNSAMPLED_SD = 0.04  # assumed: stands around the measured stems differ from them, however many those are


def fit_sites(trees: Trees, dbh: np.ndarray, site: np.ndarray, places: np.ndarray) -> Allometry:
    """Fit both equations to trees with crowns from the field. `site` is each tree's row in the (n, 2) `places`."""
    genera = [genus for genus, count in zip(trees.genera, trees.of_genus.sum(axis=0)) if count >= _LEAST_OF_A_GENUS]
    from_height, from_crown = (
        _across_sites(trees.terms(with_crowns=crowns), trees.conifer, trees.among(genera), dbh, site, places)
        for crowns in (False, True)
    )
    return Allometry(from_height, from_crown, genera, places, 0.0, {"stems": len(dbh), "sites": len(places)})


def _crossed(groups: np.ndarray, terms: np.ndarray) -> np.ndarray:
    return (groups[:, :, None] * terms[:, None]).reshape(len(terms), -1)


def _across_sites(
    terms: np.ndarray, conifer: np.ndarray, genus: np.ndarray, dbh: np.ndarray, site: np.ndarray, places: np.ndarray
) -> Equation:
    """The errors that it states are those of each site when that site is left out."""
    root, target = np.linalg.cholesky(likeness(places, places) + 1e-9 * np.eye(len(places))), np.log(dbh)
    blocks = [
        _CURVE_SD * _crossed(np.column_stack([1 - conifer, conifer]), terms),
        _GENUS_SD * _crossed(genus, terms),
        _REGION_SD * _crossed(root[site], terms),
        _OWN_SITE_SD * np.eye(len(places))[site],
    ]
    design, ends = np.hstack(blocks), np.cumsum([block.shape[1] for block in blocks])
    # Large trees hold the basal area, so a tree weighs as the diameter that its height and crown suggest.
    weights = np.exp(terms @ np.linalg.lstsq(terms, target, rcond=None)[0])
    weighted = design * (weights / weights.mean() / _TREE_SD**2)[:, None]
    members = [np.flatnonzero(site == index) for index in range(len(places))]
    squares = np.array([weighted[own].T @ design[own] for own in members])
    products = np.array([weighted[own].T @ target[own] for own in members])
    precision, total = squares.sum(axis=0) + np.eye(ends[-1]), products.sum(axis=0)
    errors = np.zeros((2, len(dbh)))  # with and without the region
    for own, square, product in zip(members, squares, products):
        others = np.linalg.solve(precision - square, total - product)
        errors[:, own] = [target[own] - design[own, :end] @ others[:end] for end in ends[[2, 1]]]
    counts = np.bincount(site)
    means = np.array([np.bincount(site, own) / counts for own in errors])
    site_sd, foreign_sd = np.sqrt((means[:, counts >= _SITE_STEMS] ** 2).mean(axis=1))
    fitted = np.linalg.solve(precision, total)
    leaf, of_genus, region, _ = np.split(fitted, ends[:-1])
    return Equation(
        _CURVE_SD * leaf.reshape(2, TERMS),
        _GENUS_SD * of_genus.reshape(-1, TERMS),
        _REGION_SD * np.linalg.solve(root.T, region.reshape(-1, TERMS)),
        float((errors[0] - means[0, site]).std()),
        float(site_sd),
        float(foreign_sd),
        float(np.log((dbh**2).sum() / np.exp(2 * design @ fitted).sum()) / 2),
    )


def fit_local(base: Allometry, trees: Trees, dbh: np.ndarray, place: Place | None, *, mapped: bool) -> Allometry:
    """Move `base` towards local stems, as far as they outweigh it. `mapped` says that their crowns are a map's.

    Unless most stems have a crown, the result uses height alone: what wide or narrow crowns add to local diameters
    is then in the fit already, and a map's crowns would add it again.
    """
    genera, near = list(dict.fromkeys([*base.genera, *trees.genera])), base.near(place)
    trees = base.widened(trees) if mapped else trees
    from_height, crowned = _moved(base.from_height, near, trees, dbh, genera, with_crowns=False), trees.crown > 0
    from_crown = None
    if base.from_crown and crowned.mean() >= 0.5:
        from_crown = _moved(base.from_crown, near, trees[crowned], dbh[crowned], genera, with_crowns=True)
    crowns = "none" if from_crown is None else "mapped" if mapped else "field"
    about = {"stems": len(dbh), "crowns": crowns, "place": place and list(place)}
    seen, _, conifers = base.widening  # a fit to a map's crowns has their kind in it already
    crown_sd, widening = (0.0, (seen, seen, conifers)) if mapped else (base.crown_sd, base.widening)
    return Allometry(from_height, from_crown, genera, np.empty((0, 2)), crown_sd, about, widening=widening)


def _moved(
    base: Equation, near: np.ndarray, trees: Trees, dbh: np.ndarray, genera: Sequence[str], *, with_crowns: bool
) -> Equation:
    terms, genus, nowhere = trees.terms(with_crowns=with_crowns), trees.among(genera), np.empty((0, TERMS))
    here = replace(
        base,
        by_leaf=base.by_leaf + near @ base.by_site,
        by_genus=np.pad(base.by_genus, ((0, len(genera) - len(base.by_genus)), (0, 0))),
        by_site=nowhere,
    )
    if not trees.genera:  # the stems' own kinds are in their diameters already, whatever those were
        here = replace(here, by_leaf=here.by_leaf.mean(axis=0) * np.ones((2, 1)), by_genus=0 * here.by_genus)
    errors = np.log(dbh) - here.log_diameter(terms, trees.conifer, genus, np.empty(0))
    site_sd = base.site_sd if near.any() else base.foreign_sd
    priors = np.r_[site_sd, [_LOCAL_SLOPE_SD] * (TERMS - 1), [_LOCAL_LEAF_SD] * 2, [_GENUS_SD] * len(genera)]
    design = np.column_stack([terms, 1 - trees.conifer, trees.conifer, genus])
    covariance = np.linalg.inv(design.T @ design / base.tree_sd**2 + np.diag(priors**-2))
    fitted = covariance @ design.T @ errors / base.tree_sd**2
    shared, leaf, of_genus = np.split(fitted, [TERMS, TERMS + 2])
    # A residual over one less its leverage is that of a fit made without the stem.
    leverage = ((design @ covariance) * design).sum(axis=1) / base.tree_sd**2
    left_out = (errors - design @ fitted) / (1 - leverage)
    tree_sd = float(np.sqrt(((left_out**2).sum() + _PRIOR_STEMS * base.tree_sd**2) / (len(dbh) + _PRIOR_STEMS)))
    typical = design.mean(axis=0)
    site_sd = float(np.hypot(np.sqrt(typical @ covariance @ typical) * tree_sd / base.tree_sd, _UNSAMPLED_SD))
    return Equation(
        here.by_leaf + shared + np.pad(leaf[:, None], ((0, 0), (0, TERMS - 1))),
        here.by_genus + np.pad(of_genus[:, None], ((0, 0), (0, TERMS - 1))),
        nowhere,
        tree_sd,
        site_sd,
        site_sd,
        base.lift * (tree_sd / base.tree_sd) ** 2,
    )
