"""The crown table: a plain GeoDataFrame with one schema, also when empty."""

from collections.abc import Iterable
from contextlib import suppress

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crownmap.base.crs import crs_of, epsg_code, parse_crs, transformer
from crownmap.base.errors import CrownmapError
from crownmap.crowns.columns import ID

METRES_PER_DEGREE = 1e5  # near enough for ids and tolerances
_TOP_REACH_M = 100.0  # the widest crown that is classified: a top farther from its shape is in another CRS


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


def rows_of(tables: Iterable[gpd.GeoDataFrame]) -> pd.DataFrame:
    """The rows of several tables, numbered through. Their shapes are left out, as they may be in several CRSs."""
    return pd.concat([pd.DataFrame(table).drop(columns="geometry") for table in tables], ignore_index=True)


def in_crs(crowns: gpd.GeoDataFrame, crs: str | None) -> gpd.GeoDataFrame:
    """Crowns, and their tops, in another CRS. Where either has none, the coordinates are taken as they are."""
    if crs is None or crs_of(crowns) in (None, crs):
        return crowns.set_crs(crs, allow_override=True)
    moved = crowns.to_crs(crs)
    if not _has_tops(crowns):
        return moved
    return _with_tops_from(moved, crowns.crs.srs, _reaches(crowns, _tops(crowns)))


def with_tops_in_place(crowns: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Bring along the tops that a GIS or `to_crs` left behind. Our ids name the CRS that they are still in."""
    if not (_has_tops(crowns) and ID in crowns and crowns.crs):
        return crowns
    behind = ~_reaches(crowns, _tops(crowns))
    if not behind.any():
        return crowns
    codes = crowns[ID].astype("string").str.extract(r"T(\d{4,5})_-?\d+_-?\d+")[0].fillna("").to_numpy(str)
    for code in set(codes[behind]) - {""}:
        with suppress(CrownmapError):  # an id of the user's that only looks like ours
            crowns = _with_tops_from(crowns, parse_crs(f"EPSG:{code}").srs, behind & (codes == code))
    return crowns


def _has_tops(crowns: gpd.GeoDataFrame) -> bool:
    return all(name in crowns and crowns[name].dtype.kind in "fi" for name in ("top_x", "top_y"))


def _tops(crowns: gpd.GeoDataFrame) -> np.ndarray:
    return crowns[["top_x", "top_y"]].to_numpy(float, na_value=np.nan)


def _reaches(crowns: gpd.GeoDataFrame, tops: np.ndarray) -> np.ndarray:
    boxes, reach = boxes_of(crowns), _TOP_REACH_M / (METRES_PER_DEGREE if crowns.crs.is_geographic else 1)
    return ((tops > boxes[:, :2] - reach) & (tops < boxes[:, 2:] + reach)).all(axis=1)


def _with_tops_from(crowns: gpd.GeoDataFrame, source: str, rows: np.ndarray) -> gpd.GeoDataFrame:
    tops = _tops(crowns)
    moved = np.column_stack(transformer(source, crowns.crs.srs).transform(*tops.T.tolist()))
    moved = moved.round(7 if crowns.crs.is_geographic else 2)  # centimetres
    x, y = np.where((rows & _reaches(crowns, moved))[:, None], moved, tops).T
    return crowns.assign(top_x=x, top_y=y)


def without_repeats(crowns: gpd.GeoDataFrame, *keys: str) -> gpd.GeoDataFrame:
    """Drop rows that repeat another's box to the millimetre, and its values in `keys`."""
    identity = pd.DataFrame(boxes_of(crowns).round(3)).assign(**{key: crowns[key].to_numpy() for key in keys})
    return crowns[~identity.duplicated().to_numpy()]
