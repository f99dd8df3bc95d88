"""The crown table: a plain GeoDataFrame with one schema, also when empty."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crownmap.base.crs import crs_of, epsg_code
from crownmap.crowns.columns import ID


def crown_table(
    geometry: np.ndarray,
    crs: str | None,
    *,
    tops: np.ndarray,
    score: np.ndarray,
    height: np.ndarray,
    at_edge: np.ndarray,
    crown_area: np.ndarray | float = np.nan,
) -> gpd.GeoDataFrame:
    """Crowns in map coordinates. `tops` is (n, 2) x and y; ids come from it, so they do not depend on tiling.

    `crown_area` is each outline's area in m², which differs from the geometry's where that is a box.
    """
    bounds = shapely.bounds(geometry).reshape(-1, 4)
    columns = {
        ID: pd.array(position_ids(tops, crs), dtype="string"),
        "score": np.round(score.astype(float), 3),
        "height_m": np.round(height.astype(float), 2),
        "area_m2": shapely.area(geometry).astype(float),
        "crown_area_m2": np.round(np.broadcast_to(crown_area, len(geometry)).astype(float), 2),
        "diameter_m": np.round((bounds[:, 2:] - bounds[:, :2]).mean(axis=1), 2),
        "top_x": np.round(tops[:, 0], 2),
        "top_y": np.round(tops[:, 1], 2),
        "at_edge": at_edge.astype(bool),
    }
    return gpd.GeoDataFrame(columns, geometry=gpd.array.GeometryArray(geometry), crs=crs)


def position_ids(points: np.ndarray, crs: str | None) -> list[str]:
    """Ids from the EPSG code and a position in decimetres. Crowns at one position are numbered in order.

    >>> position_ids(np.array([[404023.25, 3284941.5]] * 2), "EPSG:32617")
    ['T32617_4040232_32849415', 'T32617_4040232_32849415_2']
    """
    code = epsg_code(crs) or 0
    x, y = np.floor(points * 10 + 1e-3).astype(np.int64).T
    ids = [f"T{code}_{east}_{north}" for east, north in zip(x.tolist(), y.tolist())]
    if len(set(ids)) < len(ids):
        repeats = pd.Series(ids).groupby(ids).cumcount()
        ids = [f"{name}_{repeat + 1}" if repeat else name for name, repeat in zip(ids, repeats)]
    return ids


def boxes_of(crowns: gpd.GeoDataFrame) -> np.ndarray:
    """(n, 4) west, south, east and north."""
    return shapely.bounds(crowns.geometry.to_numpy()).reshape(-1, 4)


def in_crs(crowns: gpd.GeoDataFrame, crs: str | None) -> gpd.GeoDataFrame:
    """Crowns in a scene's CRS. Where either has none, the coordinates are taken as they are."""
    if crs is None or crs_of(crowns) in (None, crs):
        return crowns.set_crs(crs, allow_override=True)
    return crowns.to_crs(crs)


def without_repeats(crowns: gpd.GeoDataFrame, *keys: str) -> gpd.GeoDataFrame:
    """Drop rows that repeat another's box to the millimetre, and its values in `keys`."""
    identity = pd.DataFrame(boxes_of(crowns).round(3)).assign(**{key: crowns[key].to_numpy() for key in keys})
    return crowns[~identity.duplicated().to_numpy()]
