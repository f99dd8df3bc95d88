"""Spatial folds, and intervals that respect them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import shapely
from scipy import sparse

from crownmap.base.errors import CrownmapError, some
from crownmap.base.files import PathLike
from crownmap.base.tables import read_table

BLOCK_DISTANCE_M = 100.0


def spatial_blocks(bounds: np.ndarray, sites: Any) -> np.ndarray:
    """A block number for each box: those of one site that are under 100 m apart, directly or in a chain, share one."""
    shapes, site = shapely.box(*bounds.T), pd.factorize(np.asarray(sites))[0]
    pairs = shapely.STRtree(shapes).query(shapes, "dwithin", BLOCK_DISTANCE_M)
    pairs = pairs[:, site[pairs[0]] == site[pairs[1]]]
    links = sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(shapes), len(shapes)))
    return sparse.csgraph.connected_components(links, directed=False)[1]


def deal_folds(blocks: np.ndarray, sites: Any, count: int = 5) -> np.ndarray:
    """A fold for each item. Blocks go whole, largest first, to the fold that has least of their site."""
    sizes = pd.DataFrame({"site": np.asarray(sites), "block": blocks}).value_counts(sort=False).sort_index()
    overall, by_site = np.zeros(count), {site: np.zeros(count) for site, _ in sizes.index}
    fold_of: dict[int, int] = {}
    for (site, block), size in sizes.sort_values(ascending=False, kind="stable").items():
        fold = fold_of.setdefault(block, np.lexsort([overall, by_site[site]])[0])
        overall[fold] += size
        by_site[site][fold] += size
    return np.array([fold_of[block] for block in blocks])


def read_folds(path: PathLike, plots: list[str]) -> pd.DataFrame:
    """The `fold` and `block` of each plot, from a table. Without blocks, each plot is its own."""
    table = read_table(path, {"plot": ("plotID", "rsFile", "name"), "fold": ()}, {"block": ()})
    names = table.text("plot", required=True).str.casefold().str.replace(r"\.(tiff?|la[sz])$", "", regex=True)
    folds, blocks = (
        table.text(column).str.casefold().str.replace(r"[.,]0+$", "", regex=True) for column in ("fold", "block")
    )
    table.refuse("fold", folds == "", "is missing. Give every plot a fold")
    rows = pd.DataFrame({"plot": names, "fold": folds, "block": blocks.where(blocks != "", names)})
    table.refuse("plot", rows.groupby("plot")["fold"].transform("nunique") > 1, "is in two folds. Keep one")
    table.refuse("block", rows.groupby("block")["fold"].transform("nunique") > 1, "is in two folds. Keep blocks whole")
    rows = rows.drop_duplicates("plot").set_index("plot")
    if missing := [plot for plot in plots if plot.casefold() not in rows.index]:
        raise CrownmapError(f"{path} gives no fold for {some(missing)}. Add a row for each plot.")
    return rows.loc[[plot.casefold() for plot in plots]].set_axis(plots)


def bootstrap(
    measure: Callable[[np.ndarray], Mapping[str, float]], blocks: Any, *, draws: int = 500, seed: int = 0
) -> dict[str, tuple[float, float]]:
    """95% intervals of figures computed from row positions, by drawing whole blocks with replacement."""
    members = list(pd.Series(np.arange(len(blocks))).groupby(np.asarray(blocks)).indices.values())
    chosen = np.random.default_rng(seed).integers(len(members), size=(draws, len(members)))
    figures = pd.DataFrame([measure(np.concatenate([members[block] for block in draw])) for draw in chosen])
    return {name: (float(values.quantile(0.025)), float(values.quantile(0.975))) for name, values in figures.items()}
