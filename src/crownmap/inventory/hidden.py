"""The step from mapped crowns to all of a stand's stems, as `recipes/stands` fitted it for each method."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

STANDS_FILE = Path(__file__).parent / "data" / "stands.json"
ANY_METHOD = "any"
FITTED_FROM_CM = 10.0  # NEON measures every stem of a plot from this diameter
_RATIO_SD = 0.45  # of the logarithm of a hidden stem's diameter under one crown, which 94 plots are too few to fit
_TYPICAL_HEIGHT_M, _FITTED_HEIGHTS_M = 15.0, (4.0, 45.0)
_COARSE_M = 0.75  # on larger cells of height, a method finds fewer and larger crowns


@dataclass(frozen=True)
class HiddenStems:
    """In closed canopy, a share of the crowns are `split` off other trees, and each crown hides thinner stems.

    Those are log-normal in diameter about `ratio` times its own, cut off at its own. Before the cut they number
    `count` under a crown of 15 m, and that goes as `height_power` of its height. A conifer has `conifers` times as many
    as a broadleaf.

    By total, `site_sd` is the error of its logarithm at a site that the fit never saw, and `foreign_sd` the same where
    the allometry knows no region. `scatter` is the variance of what one crown stands for, over its square.
    """

    split: float
    count: float
    height_power: float
    ratio: float
    site_sd: Mapping[str, float] = field(default_factory=dict)
    foreign_sd: Mapping[str, float] = field(default_factory=dict)
    scatter: Mapping[str, float] = field(default_factory=dict)
    conifers: float = 1.0

    def as_doubtful_as(self, other: "HiddenStems") -> "HiddenStems":
        """With errors that are no less than another step's."""
        site_sd, foreign_sd = (
            {total: max(sd, getattr(self, name)[total]) for total, sd in getattr(other, name).items()}
            for name in ("site_sd", "foreign_sd")
        )
        return replace(self, site_sd=site_sd, foreign_sd=foreign_sd)

    def multiples(
        self,
        dbh: np.ndarray,
        height: np.ndarray,
        crowding: np.ndarray,
        conifer: np.ndarray,
        least: np.ndarray,
        power: float,
    ) -> np.ndarray:
        """(tree, least): what a crown's stems from each `least` diameter hold, over what its own stem holds.

        That is for an amount that grows as `power` of diameter: 0 for stems, and 2 for basal area.
        """
        from scipy.special import ndtr

        hidden = crowding * self.count * (height.clip(*_FITTED_HEIGHTS_M) / _TYPICAL_HEIGHT_M) ** self.height_power
        hidden = hidden * self.conifers ** (conifer - 0.5)
        middle, mean = (
            np.log(self.ratio) + power * _RATIO_SD**2,
            self.ratio**power * np.exp((power * _RATIO_SD) ** 2 / 2),
        )
        thinnest = np.log((least / dbh[:, None]).clip(1e-9, 1))
        between = ndtr(-middle / _RATIO_SD) - ndtr((thinnest - middle) / _RATIO_SD)
        return (1 - self.split * crowding)[:, None] * (dbh[:, None] >= least) + (hidden * mean)[:, None] * between


@cache
def bundled_stands() -> dict[str, Any]:
    return json.loads(STANDS_FILE.read_text())


def step_name(method: str, height_cell: float, *, from_imagery: bool = False) -> str:
    """Each method finds other crowns in each kind of data, so has a step for each."""
    return method + (" with imagery" if from_imagery else " on coarse heights" * (height_cell > _COARSE_M))


def hidden_stems(method: Mapping[str, Any], height_cell: float = 0.5, *, from_imagery: bool = False) -> HiddenStems:
    """For a method's description. One that was not fitted, or is set otherwise, has the errors of all together."""
    steps = bundled_stands()["steps"]
    common = HiddenStems(**steps[step_name(ANY_METHOD, height_cell)]["fit"])
    name = str(method.get("method")).removesuffix("-large")
    if not (own := steps.get(step_name(name, height_cell, from_imagery=from_imagery))):
        return common
    fit, given = HiddenStems(**own["fit"]), json.loads(json.dumps(method))
    is_as_fitted = all(given.get(key, value) == value for key, value in own["settings"].items())
    return fit if is_as_fitted else fit.as_doubtful_as(common)


def thin_stems_notes(min_dbh: float) -> list[str]:
    """What to know of totals from this diameter, where no field plot gives them."""
    note = f"Hidden stems were fitted from {FITTED_FROM_CM:g} cm, so most thinner ones are missing from the totals."
    return [note] * (min_dbh < FITTED_FROM_CM)
