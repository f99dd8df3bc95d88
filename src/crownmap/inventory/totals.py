"""The totals of a stand, and what each mapped crown adds to them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crownmap.base.errors import CrownmapError
from crownmap.crowns.columns import our_columns
from crownmap.inventory.allometry import Z_90
from crownmap.inventory.biomass import basal_areas, root_shares, stem_volumes
from crownmap.inventory.hidden import FITTED_FROM_CM, HiddenStems, hidden_stems
from crownmap.inventory.stems import Sizing, numbers_in
from crownmap.scene.scene import Scene

MIN_DBH_CM = FITTED_FROM_CM
_THICKEST_MIN_DBH_CM = 100.0
_PLOTS_FROM, _PLOTS_TO = 24.0, 50.0  # degrees north: the step was fitted in the contiguous United States
EQUATION_SD = 0.15  # assumed: how far a general equation for volume or biomass is out at one site


class Total(NamedTuple):
    """`power` is that of diameter as which it grows among the stems of one stand, where thinner ones are shorter.

    `factor` turns a sum per hectare into the figure's `unit`. Its errors are those that were measured for `like`.
    """

    power: float
    equation_sd: float
    unit: str
    factor: float
    like: str


TOTALS = {
    "stems": Total(0.0, 0.0, "per_ha", 1.0, "stems"),
    "basal_area": Total(2.0, 0.0, "m2_ha", 1.0, "basal_area"),
    "volume": Total(2.4, EQUATION_SD, "m3_ha", 1.0, "volume"),
    "biomass": Total(2.4, EQUATION_SD, "t_ha", 1e-3, "biomass"),
    "carbon": Total(2.4, EQUATION_SD, "t_ha", 1e-3, "biomass"),
    "root_biomass": Total(2.4, 2 * EQUATION_SD, "t_ha", 1e-3, "biomass"),
}


def checked_min_dbh(min_dbh: float) -> float:
    if not 0 <= min_dbh <= _THICKEST_MIN_DBH_CM:
        raise CrownmapError(f"`min_dbh=` is in cm, and must be from 0 to {_THICKEST_MIN_DBH_CM:g}, not {min_dbh:g}.")
    return min_dbh


@dataclass(frozen=True)
class StandRule:
    """How a site's crowns are added up, for stems from `min_dbh`.

    `site_sd` is the error in log diameter that its trees share, and `forest_sd` that of each total in closed canopy.
    """

    hidden: HiddenStems
    site_sd: float
    forest_sd: Mapping[str, float]
    min_dbh: float = MIN_DBH_CM

    @classmethod
    def of(cls, sizing: Sizing, hidden: HiddenStems, min_dbh: float = MIN_DBH_CM) -> "StandRule":
        is_like_the_plots = not sizing.is_abroad and sizing.place and _PLOTS_FROM < sizing.place[1] < _PLOTS_TO
        is_fitted_here = sizing.allometry.is_local and not sizing.borrows_diameters
        measured = hidden.site_sd if is_like_the_plots or is_fitted_here else hidden.foreign_sd
        # The step's errors were measured with the bundled allometry. Another may state larger ones of its own.
        own = sizing.site_sd * is_fitted_here
        errors = {name: max(measured[total.like], total.power * own) for name, total in TOTALS.items()}
        return cls(hidden, sizing.site_sd, errors, checked_min_dbh(min_dbh))


def stand_rule(method: Mapping[str, Any], scene: Scene, sizing: Sizing, min_dbh: float) -> StandRule:
    """For the crowns that a method, by its description, finds in a scene."""
    from_imagery = str(method.get("method")).startswith("detector") and "rgb" in scene.all_sensors
    return StandRule.of(sizing, hidden_stems(method, scene.height_cell, from_imagery=from_imagery), min_dbh)


@dataclass(frozen=True)
class Stems:
    """The living trees of a table, NaN for the others. `own` has what each one's stem holds of each total."""

    dbh: np.ndarray
    spread: np.ndarray  # of log diameter
    height: np.ndarray
    crowding: np.ndarray
    conifer: np.ndarray
    own: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, trees: pd.DataFrame) -> "Stems":
        ours = trees[list(our_columns(trees))]
        living = np.where(numbers_in(ours, "is_dead") != 1, 1, np.nan)
        dbh, volume, biomass, carbon = (
            living * numbers_in(ours, name) for name in ("dbh_cm", "volume_m3", "biomass_kg", "carbon_kg")
        )
        height, conifer = numbers_in(ours, "height_m"), np.nan_to_num(numbers_in(ours, "conifer_probability"), nan=0.5)
        volume = np.where(np.isnan(volume), stem_volumes(dbh, height), volume)  # release 0.2.0 wrote none
        amounts = 1 + 0 * dbh, basal_areas(dbh), volume, biomass, carbon, biomass * root_shares(dbh, conifer)
        # Palms are planted or stand under others, and hide no stems of their own kind.
        crowding = np.nan_to_num(numbers_in(ours, "crowding")) * (
            1 - np.nan_to_num(numbers_in(ours, "palm_probability"))
        )
        spread = np.log(numbers_in(ours, "dbh_high_cm") / numbers_in(ours, "dbh_low_cm")) / (2 * Z_90)
        return cls(dbh, spread, height, crowding.clip(0, 1), conifer, dict(zip(TOTALS, amounts)))

    def from_each(self, hidden: HiddenStems, least: np.ndarray, totals: list[str]) -> dict[str, np.ndarray]:
        """By total, the (tree, least) amount in the stems that each crown stands for, from each `least` diameter."""
        height, powers = np.nan_to_num(self.height), {TOTALS[name].power for name in totals}
        multiples = {
            power: hidden.multiples(self.dbh, height, self.crowding, self.conifer, least, power) for power in powers
        }
        return {name: np.nan_to_num(self.own[name][:, None] * multiples[TOTALS[name].power]) for name in totals}

    def mapped_sums(self, name: str, site_sd: float) -> dict[str, np.ndarray]:
        """Each tree's own amount, its part of the error that the site's trees share, and its own variance."""
        amount, total = self.own[name], TOTALS[name]
        shared = amount * np.hypot(total.power * site_sd, total.equation_sd)
        return {"": amount, "_shared": shared, "_own": amount**2 * self._own_variance(name, site_sd)}

    def stand_sums(self, rule: StandRule) -> dict[str, np.ndarray]:
        """The same of every total, for all the stems that each crown stands for."""
        sums, closed = dict[str, np.ndarray](), self.crowding
        for name, amounts in self.from_each(rule.hidden, np.array([rule.min_dbh]), list(TOTALS)).items():
            amount, total, forest = amounts[:, 0], TOTALS[name], rule.forest_sd[name]
            # The step's error was measured on whole sites, glades and all. A crown that is quite in the open or in a
            # row is one stem, of a kind that those had few of, and its size is only as sure as the allometry.
            alone = forest if name == "stems" else total.power * rule.site_sd
            shared = forest + (1 - closed) ** 2 * (alone - forest)
            own = closed * rule.hidden.scatter[total.like] + (1 - closed) * self._own_variance(name, rule.site_sd)
            sums |= {name: amount, f"{name}_shared": amount * np.hypot(shared, total.equation_sd)}
            sums[f"{name}_own"] = amount**2 * own
        return sums

    def _own_variance(self, name: str, site_sd: float) -> np.ndarray:
        return TOTALS[name].power ** 2 * np.nan_to_num(self.spread**2 - site_sd**2).clip(0)
