"""A hierarchical discriminant: trees vary about their species, and species about their genus.

This is probabilistic LDA (Ioffe 2006) with a genus level and Student-t tails. Its components are the named classes,
then an unseen species of each genus, then an unseen genus.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg

_TAIL_DEGREES = 30  # nearly Gaussian, but one odd crown is not certain of anything
_HALF_TRUSTED_TREES = 4  # a class mean of this many trees counts half in the spread of species
_GENUS_SHARE = 0.5  # of the variance between species


def genus_matrix(genera: Sequence[str]) -> np.ndarray:
    """(class, genus) membership, with genera in alphabetical order."""
    return pd.get_dummies(pd.Series(genera)).to_numpy(float)


@dataclass(frozen=True)
class Discriminant:
    """Spectra minus `centre`, times `axes`, have unit variance within a class."""

    centre: np.ndarray
    axes: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    whitening: np.ndarray  # of the whole spectrum, not only of the axes that separate classes
    class_spectra: np.ndarray

    def project(self, spectra: np.ndarray) -> np.ndarray:
        return (spectra - self.centre) @ self.axes

    def log_likelihoods(self, spectra: np.ndarray) -> np.ndarray:
        """(tree, component), up to a constant."""
        scores, precision = self.project(spectra), 1 / self.variances
        squares = scores**2 @ precision.T - 2 * scores @ (self.means * precision).T + (self.means**2 * precision).sum(1)
        tails = (_TAIL_DEGREES + scores.shape[1]) * np.log1p(np.maximum(squares, 0) / _TAIL_DEGREES)
        return -0.5 * (np.log(self.variances).sum(axis=1) + tails)

    def misfit(self, spectra: np.ndarray) -> np.ndarray:
        """The mean squared Mahalanobis distance per band to the nearest class."""
        trees, classes = ((values - self.centre) @ self.whitening for values in (spectra, self.class_spectra))
        squares = (trees**2).sum(axis=1)[:, None] - 2 * trees @ classes.T + (classes**2).sum(axis=1)
        return np.maximum(squares.min(axis=1), 1e-9) / trees.shape[1]


def fit_discriminant(counts: np.ndarray, means: np.ndarray, within: np.ndarray, members: np.ndarray) -> Discriminant:
    """From each class's count and mean, the covariance within classes, and the (class, genus) matrix."""
    trust = counts / (counts + _HALF_TRUSTED_TREES)
    centre = trust @ means / trust.sum()
    between = ((means - centre).T * trust) @ (means - centre) / trust.sum()
    spread, whitening = linalg.eigh(between, within)
    rank = int(np.clip((counts > 0).sum() - 1, 1, len(within)))
    spread, axes = np.maximum(spread[::-1][:rank], 1e-6), whitening[:, ::-1][:, :rank]
    observed = (means - centre) @ axes
    of_genus, of_species = _GENUS_SHARE * spread, (1 - _GENUS_SHARE) * spread
    # What each class says about its genus, given its own variation and that of a mean of few trees.
    precision = counts[:, None] / (counts[:, None] * of_species + 1)
    genus_variance = 1 / (1 / of_genus + members.T @ precision)
    genus_mean = genus_variance * (members.T @ (precision * observed))
    own = of_species * precision
    class_mean = own * observed + (1 - own) * (members @ genus_mean)
    class_variance = of_species * (1 - own) + (1 - own) ** 2 * (members @ genus_variance)
    return Discriminant(
        centre,
        axes,
        np.vstack([class_mean, genus_mean, np.zeros(rank)]),
        1 + np.vstack([class_variance, genus_variance + of_species, spread]),
        whitening,
        centre + class_mean @ (within @ axes).T,
    )
