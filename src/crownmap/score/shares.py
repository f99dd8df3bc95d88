"""Species shares of an area: from the model's probabilities, or corrected by a field check."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

# Errors in one area lean the same way, so they do not average out. This is their assumed spread in log odds,
# at a site like the training sites and at one that departs fully.
_BIAS_FAMILIAR, _BIAS_FOREIGN = 0.5, 1.5


@dataclass
class ShareTally:
    """Sums over trees of their class probabilities."""

    trees: int = 0
    departure: float = 0.0
    expected: pd.Series = field(default_factory=lambda: pd.Series(dtype=float))
    variance: pd.Series = field(default_factory=lambda: pd.Series(dtype=float))

    def add(self, probabilities: pd.DataFrame, departure: float = 0) -> "ShareTally":
        """Count trees from a site that departs this far from the training data."""
        values = probabilities.astype(float)
        self.trees += len(values)
        self.departure += departure * len(values)
        self.expected = self.expected.add(values.sum(), fill_value=0)
        self.variance = self.variance.add((values * (1 - values)).sum(), fill_value=0)
        return self

    def table(self) -> pd.DataFrame:
        """Each taxon's `share`, with the `low` and `high` ends of a 95% interval, largest first."""
        if not self.trees:
            return pd.DataFrame(columns=["share", "low", "high"], dtype=float)
        share = (self.expected / self.trees).clip(1e-9, 1 - 1e-9)
        bias = _BIAS_FAMILIAR + (_BIAS_FOREIGN - _BIAS_FAMILIAR) * self.departure / self.trees
        odds, chance = share / (1 - share), 1.96 * np.sqrt(self.variance) / self.trees
        down, up = (abs(1 - 1 / (1 + odds * np.exp(sign * 1.96 * bias)) - share) for sign in (-1, 1))
        ends = {"low": share - np.hypot(down, chance), "high": share + np.hypot(up, chance)}
        return pd.DataFrame({"share": share, **ends}).clip(0, 1).sort_values("share", ascending=False)


def stratified_estimates(checked: pd.DataFrame, sizes: pd.Series) -> tuple[pd.Series, pd.DataFrame]:
    """Map accuracy and error-adjusted shares from a stratified random sample (Olofsson et al. 2014).

    `checked` has each sampled tree's `mapped` and `true` taxon; `sizes` is the number of trees mapped as each taxon.
    """
    weights, sampled = sizes / sizes.sum(), checked["mapped"].value_counts()[sizes.index]
    taxa = sorted({*sizes.index, *checked["true"]})
    found = pd.crosstab(checked["mapped"], checked["true"]).reindex(index=sizes.index, columns=taxa, fill_value=0)
    rates = found.div(sampled, axis=0)
    # One tree shows no variation, so its stratum is given the most that there could be.
    spread = (rates * (1 - rates)).div((sampled - 1).clip(1), axis=0).mask(sampled == 1, 0.25, axis=0)
    variances = spread.mul(weights**2 * (1 - sampled / sizes).clip(0), axis=0)
    users, of_users = (
        pd.Series({taxon: table.loc[taxon, taxon] for taxon in sizes.index}) for table in (rates, variances)
    )
    accuracy, margin = float(weights @ users), 1.96 * np.sqrt(of_users.sum())
    shares, margins = weights @ rates, 1.96 * np.sqrt(variances.sum())
    table = {
        "mapped_share": weights.reindex(taxa, fill_value=0),
        "share": shares,
        "low": (shares - margins).clip(0),
        "high": (shares + margins).clip(upper=1),
        "users_accuracy": users,
        "producers_accuracy": (weights * users).reindex(taxa, fill_value=0) / shares.where(shares > 0),
    }
    overall = pd.Series({"accuracy": accuracy, "low": max(accuracy - margin, 0), "high": min(accuracy + margin, 1)})
    return overall, pd.DataFrame(table).sort_values("share", ascending=False)
