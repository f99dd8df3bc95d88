"""A stand's change, each figure with a 90% interval."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crownmap.change.biomass import died, grew
from crownmap.change.columns import LOST, NEW, OVERTOPPED, STATUSES, UNCOVERED, WEAK
from crownmap.change.fates import fell
from crownmap.inventory.allometry import Z_90

# Assumed: what scanners, seasons and terrain models leave in all of a flight's heights, once density is allowed for.
SHARED_HEIGHT_SD_M = 0.15
_SURELY_SUNKEN = 0.5  # of an upper crown: with less, a lost tree may have shed only its leading limb
_TOGETHER_M = 30.0  # the side of the squares within which one tree's fall takes others: about a tree's length
_LEAST_GROUP = 10  # trees, under which a median's interval would span them all


@dataclass(frozen=True)
class Figure:
    """One figure of an `area`, or of a `group` of its trees. It rests on `trees` trees."""

    figure: str
    value: float
    low: float
    high: float
    unit: str
    trees: int | None = None
    group: str = ""
    polygon: int | None = None  # from 1, in the order of the user's file
    area: str = ""


@dataclass(frozen=True)
class Canopy:
    """The square metres with heights at both dates, and the `area_and_doubt` of the gaps that opened and closed."""

    compared_m2: float
    opened: np.ndarray
    closed: np.ndarray


def stand_change(trees: pd.DataFrame, canopy: Canopy, years: float | None) -> list[Figure]:
    """The figures that the data allows, over the whole time and, given `years`, per year."""
    rates, amounts = list(_rates(trees)), [*_growth(trees), *_biomass(trees, canopy), *_gaps(canopy)]
    counts = {status: int((trees["status"] == status).sum()) for status in STATUSES}
    if trees["died_standing"].notna().any():
        counts["died standing"] = int(trees["died_standing"].isin([True]).sum())
    figures = [Figure(name, count, np.nan, np.nan, "trees") for name, count in counts.items()] + rates + amounts
    if years:
        figures += [_yearly(rate, 100 * (1 - (1 - _ends(rate) / 100) ** (1 / years))) for rate in rates]
        figures += [_yearly(amount, _ends(amount) / years) for amount in amounts]
    return figures


def _ends(figure: Figure) -> np.ndarray:
    return np.array([figure.value, figure.low, figure.high])


def _yearly(figure: Figure, ends: np.ndarray) -> Figure:
    return replace(figure, value=ends[0], low=ends[1], high=ends[2], unit=f"{figure.unit} a year")


def _rates(trees: pd.DataFrame) -> Iterator[Figure]:
    """Of the trees that have heights at both dates: from pictures, many losses are a change of light or season.

    Each is among the trees found at one date. Counting both dates' would give survivors two chances to be found.
    """
    trees = trees[trees["evidence"] == "heights"]
    doubted, new = trees["reason"].isin([WEAK, OVERTOPPED, UNCOVERED]), trees["status"] == NEW
    lived = trees["before_id"].notna() & ~trees["was_dead"].isin([True])
    if (whole := lived & trees["part_of"].isna()).any():
        surely = (trees["status"] == LOST) & (trees["sunken"] >= _SURELY_SUNKEN)
        in_part = trees["before_id"].isin(trees["part_of"][fell(trees) | doubted].dropna())
        # The more crowns a dome was found as, the less sure it is that the fallen and the standing were counted alike.
        miscount = lived.sum() / whole.sum()
        yield _rate("mortality", trees, whole, (surely, died(trees), died(trees) | doubted | in_part), miscount)
    if (lives := trees["after_id"].notna()).any():
        yield _rate("recruitment", trees, lives, (new, new, new | doubted & trees["before_id"].isna()), 1.0)


def _rate(name: str, trees: pd.DataFrame, among: pd.Series, cases: Sequence[ArrayLike], miscount: float) -> Figure:
    """From the sure, the likely and the possible `cases`. The odds at each end may be `miscount` times off."""
    sure, likely, possible = (np.asarray(own, bool)[among] for own in cases)
    tops = trees[["top_x", "top_y"]].to_numpy(float)[among]
    ends, factors = np.array([_chance(sure, tops)[0], _chance(possible, tops)[1]]), np.array([1 / miscount, miscount])
    low, high = ends * factors / (1 - ends + ends * factors)
    return Figure(name, 100 * likely.mean(), 100 * low, 100 * high, "%", len(likely))


def _chance(chosen: np.ndarray, tops: np.ndarray) -> tuple[float, float]:
    """The interval of a share. Trees fall together, so they count for fewer by Kish's (1965) design effect."""
    share, square = chosen.mean(), pd.factorize(tops // _TOGETHER_M @ [1, 1j])[0]
    together = (np.bincount(square, chosen - share) ** 2).sum()
    trees = len(chosen) / max(together / (len(chosen) * share * (1 - share) or 1), 1)
    return wilson(share * trees, trees)


def wilson(count: float, total: float) -> tuple[float, float]:
    """Wilson's (1927) 90% interval for a share.

    >>> [round(end, 3) for end in wilson(5, 10)]
    [0.269, 0.731]
    """
    middle, half = count + Z_90**2 / 2, Z_90 * (count * (total - count) / total + Z_90**2 / 4) ** 0.5
    return max((middle - half) / (total + Z_90**2), 0.0), min((middle + half) / (total + Z_90**2), 1.0)


def _growth(trees: pd.DataFrame) -> Iterator[Figure]:
    measured = trees[grew(trees) & trees["height_change_m"].notna()]
    named = measured[measured["name"].notna() & ~measured["name"].isin(measured["leaf_type"].unique())]
    for group, own in [("", measured), *measured.groupby("leaf_type"), *named.groupby("name")]:
        if len(own) >= (_LEAST_GROUP if group else 1):
            # A median's interval runs between the ranks that tossing a coin for each tree would give.
            reach = min(Z_90 / 2 / len(own) ** 0.5, 0.5)
            low, median, high = own["height_change_m"].quantile([0.5 - reach, 0.5, 0.5 + reach])
            below, above = np.hypot([median - low, high - median], Z_90 * SHARED_HEIGHT_SD_M)
            yield Figure("height growth", median, median - below, median + above, "m", len(own), str(group))


def _biomass(trees: pd.DataFrame, canopy: Canopy) -> Iterator[Figure]:
    if not canopy.compared_m2:
        return
    sized, dead, t_ha = trees["biomass_change_kg"].notna(), died(trees), 10 / canopy.compared_m2
    for name, rows, sign in (("gained", ~dead, 1), ("lost", dead, -1), ("net change", True, 1)):
        own = trees.loc[sized & rows, ["biomass_change_kg", "kg_shared", "kg_own", "kg_per_m"]]
        total, shared, variance, per_m = own.sum()
        # The allometry is off by a factor, and the rest by an amount.
        scaled = np.sort(sign * total * np.expm1(np.array([-Z_90, Z_90]) * abs(shared / total if total else 0)))
        below, above = np.hypot(scaled, Z_90 * np.sqrt(variance + (SHARED_HEIGHT_SD_M * per_m) ** 2))
        value, low, high = (sign * total + np.array([0, -below, above])) * t_ha
        yield Figure(f"biomass {name}", value, max(low, 0) if sign < 0 else low, high, "t/ha", len(own))


def _gaps(canopy: Canopy) -> Iterator[Figure]:
    for name, (area, doubt) in (("opened", canopy.opened), ("closed", canopy.closed)) if canopy.compared_m2 else ():
        value, low, high = (area + np.array([0, -doubt, doubt])).clip(0) * 1e4 / canopy.compared_m2
        yield Figure(f"gaps {name}", value, low, high, "m²/ha")
