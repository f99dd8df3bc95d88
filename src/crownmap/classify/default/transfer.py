"""Naming trees at a site unlike the training sites, from its own unlabelled canopy."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from crownmap.classify.default.hierarchy import Discriminant, fit_discriminant
from crownmap.classify.default.statistics import Statistics

# Haze, oxygen and water vapour leave marks here that differ from flight to flight.
_UNSTABLE_NM = ((0, 500), (752, 772), (895, 995), (1085, 1185), (1310, 1500), (1760, 2040), (2350, 3000))
_RIDGE = 5e-4  # of the mean variance: the finest detail does not carry over
_LEAST_LEAF_SHARE = 0.03  # of either leaf type, since the estimate may be wrong
_LEAST_CROWNS, _HALF_TRUSTED_CROWNS = 5, 10  # the mean of fewer is their species, not the flight
_SOFTENING = 0.4  # of log likelihoods: a species does not look quite the same at another site
NEW_SITE_OTHER = 0.25  # the share of trees assumed to be of unseen species, until a species list says otherwise


@dataclass(frozen=True)
class Transfer:
    """A discriminant on the stable bands, free of brightness and of the training sites' own effects."""

    stabilise: np.ndarray
    discriminant: Discriminant
    prior: np.ndarray  # of the named classes
    conifer: np.ndarray

    @classmethod
    def of(
        cls, statistics: Statistics, wavelengths: np.ndarray, members: np.ndarray, conifer: np.ndarray
    ) -> "Transfer":
        stable = ~np.any([(wavelengths > low) & (wavelengths < high) for low, high in _UNSTABLE_NM], axis=0)
        stable = stable if stable.sum() >= 3 else np.ones_like(stable)
        stabilise = np.eye(len(stable))[:, stable] - stable[:, None] / stable.sum()
        within = stabilise.T @ statistics.within @ stabilise
        within += _RIDGE * np.trace(within) / len(within) * np.eye(len(within))
        discriminant = fit_discriminant(statistics.counts, statistics.neutral_means @ stabilise, within, members)
        # Training frequencies say little about another forest, but a taxon seen once is still seldom met.
        prior = np.sqrt(statistics.counts) + 1e-9
        return cls(stabilise, discriminant, prior / prior.sum(), conifer)

    def conifer_share(self, spectra: np.ndarray) -> float:
        """The share of crowns that look coniferous before any correction."""
        evidence = self.discriminant.log_likelihoods(spectra @ self.stabilise)[:, : len(self.prior)]
        return float((softmax(evidence + np.log(self.prior), axis=1) @ self.conifer).mean())

    def composition(self, conifer_share: float) -> np.ndarray:
        """Expected shares of the named classes in a forest with this share of conifers."""
        if self.conifer.all() or not self.conifer.any():
            return self.prior
        share = np.clip(conifer_share, _LEAST_LEAF_SHARE, 1 - _LEAST_LEAF_SHARE)
        totals = np.where(self.conifer, self.prior @ self.conifer, self.prior @ ~self.conifer)
        return self.prior / totals * np.where(self.conifer, share, 1 - share)

    def evidence(self, spectra: np.ndarray, site_mean: np.ndarray, composition: np.ndarray, trust: float) -> np.ndarray:
        """Softened log likelihoods of all components, once the site's shift is removed.

        The shift is measured from a forest of the given composition. Centring on an average forest instead would
        turn a pine stand into one.
        """
        shift = trust * (site_mean @ self.stabilise - composition @ self.discriminant.class_spectra)
        return _SOFTENING * self.discriminant.log_likelihoods(spectra @ self.stabilise - shift)


def trust_in_shift(crowns: int) -> float:
    """The share of a measured shift to remove."""
    return crowns / (crowns + _HALF_TRUSTED_CROWNS) if crowns >= _LEAST_CROWNS else 0.0
