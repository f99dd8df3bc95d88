"""Class means and covariances of log spectra: all that the spectral model keeps of its training trees."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from crownmap.classify.default.hierarchy import Discriminant, fit_discriminant
from crownmap.classify.samples import Samples
from crownmap.classify.spectra import log_reflectance

_NOISE = 0.002  # of log reflectance in a band: a floor that keeps a small training set from looking noise-free
_PENALTIES = (1e-6, 1, 3)  # on the effects of site, genus and species: a site is free, and a species near its genus
_TELLING_SHARE = 1e-3  # lighter pixels add nothing to a crown's covariance but time


@dataclass(frozen=True)
class Statistics:
    """`neutral_means` are the class means with each training site's own effect removed."""

    counts: np.ndarray
    means: np.ndarray
    neutral_means: np.ndarray
    within: np.ndarray

    def discriminant(self, members: np.ndarray) -> Discriminant:
        """The discriminant that uses every detail of the spectrum, for imagery like the training imagery."""
        return fit_discriminant(self.counts, self.means, self.within, members)

    def without(self, classes: np.ndarray) -> "Statistics":
        """As if these classes had no trees."""
        return replace(self, counts=np.where(classes, 0, self.counts))


def pixel_deviations(samples: Samples) -> list[np.ndarray]:
    """For each tree, its pixels about its mean, scaled so that their scatter is that tree's pixel covariance."""
    deviations = []
    for pixels, facts, mean in zip(*(samples.features[name] for name in ("pixels", "pixel_facts", "spectrum"))):
        shares = facts[:, 0] / max(facts[:, 0].sum(), 1e-12)
        telling = shares > _TELLING_SHARE
        deviations.append((log_reflectance(pixels[telling]) - mean) * np.sqrt(shares[telling])[:, None])
    return deviations


def pixel_covariance(samples: Samples) -> np.ndarray:
    """The covariance of pixels within crowns: shade, background and noise, seen far more often than trees are."""
    deviations = np.vstack(pixel_deviations(samples))
    return deviations.T @ deviations / len(samples)


def measure(samples: Samples, target: np.ndarray, members: np.ndarray, among_pixels: np.ndarray) -> Statistics:
    """The statistics of trees that all have a spectrum."""
    spectra, belongs = samples.features["spectrum"], np.eye(len(members))[target]
    counts = belongs.sum(axis=0)
    means = belongs.T @ spectra / counts.clip(1)[:, None]
    residuals = spectra - means[target]
    bands = spectra.shape[1]
    floor = _NOISE**2 * bands / (bands + len(spectra)) * np.eye(bands)
    within = (residuals.T @ residuals / len(spectra) + among_pixels) / 2 + floor
    # Site, genus and species effects are fitted together; the genera that sites share tell them apart.
    sites = pd.get_dummies(samples.table["site"]).to_numpy(float)
    design = np.hstack([sites, belongs @ members, belongs])
    penalty = np.repeat(_PENALTIES, [sites.shape[1], members.shape[1], len(members)])
    effects = np.linalg.solve(design.T @ design + np.diag(penalty), design.T @ spectra)[: sites.shape[1]]
    neutral = spectra - sites @ (effects - effects.mean(axis=0))
    return Statistics(counts, means, belongs.T @ neutral / counts.clip(1)[:, None], within)
