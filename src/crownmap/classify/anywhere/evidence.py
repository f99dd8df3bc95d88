"""Beliefs about the taxa of a place, from spectra, heights and looks."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, softmax

from crownmap.classify.anywhere.flight import fit_flight
from crownmap.classify.anywhere.library import SpectralLibrary, lineage
from crownmap.classify.beliefs import Beliefs, Candidate
from crownmap.classify.samples import LOG_HEIGHT, Samples
from crownmap.classify.site import Site
from crownmap.flora.composition import Composition
from crownmap.flora.taxa import taxonomy
from crownmap.flora.taxonomy import BROADLEAF, CONIFER, LEAF_TYPES

_LEAST_LEAF_SHARES = (0.1, 0.1, 1e-4)  # of Other: what a flora lacks need not be like what it has
_HEIGHT_WEIGHT = 0.5  # of log likelihoods: mapped crowns are not measured as field trees are
_HEIGHT_TAILS = 4  # Student's degrees of freedom: every tall species was once short
_EVEN_SO = 0.02  # the chance that is left to the lowest taxon, in a gap or at an edge
_CANOPY_QUANTILE = 0.75
_LISTED_POWER = 0.7  # the commonest stems are less common in the canopy, even among taxa of one height
_LOOKS_BESIDE_SPECTRA = 0.5  # colour and shape repeat part of what a spectrum says
_FIRM, _LOOSE = 5.0, 1.5  # the shares of leaf types weigh as much as so many trees, with abundances and without
_NOT_NATIVE = 0.7  # of the trees of a town or plantation, those that the flora does not foretell: a judgement
_PLANTED_LEAVES = np.array([0.2, 0.65, 0.15])  # and their leaf types
_PINES = 0.5  # of conifers whose genus is not known
_MISLEADING = 0.05  # of crowns, whose pixels are a neighbour's or the ground's


def beliefs_among(composition: Composition | None, library: SpectralLibrary, samples: Samples, site: Site) -> Beliefs:
    """Over the composition's taxa, and any other tree of each leaf type."""
    taxa = composition.taxa if composition else ()
    candidates = (*map(Candidate.of, taxa), *(Candidate(leaf_type=leaf) for leaf in LEAF_TYPES))
    heights = np.array([*(taxon.log_height for taxon in taxa), *map(taxonomy().log_heights.get, LEAF_TYPES)])
    shares = _in_the_canopy(_shares(composition, site), heights, site)
    logs = np.tile(np.log(shares), (len(samples), 1))
    means = library.expected([*map(lineage, taxa), (CONIFER, "evergreen conifer"), (BROADLEAF,), (BROADLEAF,)])
    spectral = _add_spectra(logs, library, means, shares, samples.features["spectrum"], site)
    if taxa:
        logs += _height_evidence(samples.features["structure"][:, LOG_HEIGHT], heights, shares, site)
    firmness = _FIRM + (_LOOSE - _FIRM) * site.planted if composition and composition.has_abundances else _LOOSE
    looks = _looks_evidence(candidates, shares, firmness, samples, site)
    logs += looks * np.where(spectral, _LOOKS_BESIDE_SPECTRA, 1)[:, None]
    return Beliefs(candidates, (1 - _MISLEADING) * softmax(logs, axis=1) + _MISLEADING * shares)


def leaf_types_by_looks(samples: Samples, site: Site) -> np.ndarray:
    """Each tree's probabilities of the `LEAF_TYPES`, where nothing else is known of it."""
    candidates, shares = [Candidate(leaf_type=leaf) for leaf in LEAF_TYPES], _shares(None, site)
    return softmax(np.log(shares) + _looks_evidence(candidates, shares, _LOOSE, samples, site), axis=1)


def _looks_evidence(
    candidates: Sequence[Candidate], shares: np.ndarray, firmness: float, samples: Samples, site: Site
) -> np.ndarray:
    """What the canopy's looks say of the shares of leaf types, and each crown's of its leaf type and genus."""
    stand = site.stand
    leaves = np.array([own.leaf_type or BROADLEAF for own in candidates])[:, None] == LEAF_TYPES
    genus, expected = np.array([own.genus for own in candidates]), shares @ leaves
    found, within = stand.leaf_shares(expected / expected.sum(), firmness), leaves * shares[:, None] / expected
    shares_of = {name: float(within[genus == name].sum()) for name in ("Pinus", *stand.model.genera)}
    shares_of["Pinus"] += _PINES * within[genus == "", 0].sum()
    by_leaf, by_genus = stand.evidence(samples.features, found, shares_of)
    # The look of a genus only shares out its own leaf type.
    of_genus = by_genus @ (genus[:, None] == stand.model.genera).T
    return of_genus + (by_leaf + np.log(found / expected) - np.log(np.exp(of_genus) @ within)) @ leaves.T


def _shares(composition: Composition | None, site: Site) -> np.ndarray:
    named, other = (np.array(composition.shares), composition.other) if composition else (np.empty(0), 1)
    leaves = np.array(site.leaf_shares)
    if composition:
        is_of = np.array([taxon.leaf_type for taxon in composition.taxa])[:, None] == LEAF_TYPES
        leaves = named @ is_of / named.sum()
    leaves, foreign = np.maximum(leaves, _LEAST_LEAF_SHARES), _NOT_NATIVE * site.planted
    return (1 - foreign) * np.r_[named, other * leaves / leaves.sum()] + foreign * np.r_[0 * named, _PLANTED_LEAVES]


def _in_the_canopy(shares: np.ndarray, known: np.ndarray, site: Site) -> np.ndarray:
    """Each listed share times the chance of being as tall as the canopy: a count of stems is mostly of the understory.

    Without heights, the taller of the listed stems stand for the canopy. Other keeps its share, since nothing is known
    of its height. A flora's shares are the canopy's already.
    """
    taxa = len(shares) - len(LEAF_TYPES)
    if not (site.listed and site.shift and taxa):
        return shares
    (canopy, crowns), (mean, spread), listed = site.shift.canopy_mean("structure"), known[:taxa].T, shares[:taxa]
    if canopy is None:
        level = np.quantile(mean, _CANOPY_QUANTILE, weights=listed, method="inverted_cdf")
    else:
        level, spread = canopy[LOG_HEIGHT], spread * np.sqrt(1 + 1 / crowns)
    tall = listed**_LISTED_POWER * (ndtr((mean - level) / spread) + _EVEN_SO)
    return np.r_[tall * listed.sum() / tall.sum(), shares[taxa:]]


def _add_spectra(
    logs: np.ndarray, library: SpectralLibrary, means: np.ndarray, shares: np.ndarray, spectra: np.ndarray, site: Site
) -> np.ndarray:
    """Add the spectra's evidence to `logs`, sensor by sensor. Returns which trees had any."""
    canopy, crowns = site.shift.canopy_mean("spectrum") if site.shift and site.correct else (None, 0)
    canopy = np.full(len(library.bands), np.nan) if canopy is None else canopy
    present, used = np.isfinite(spectra), np.zeros(len(spectra), bool)
    waiting = present.any(axis=1)
    while waiting.any():
        bands = present[waiting.argmax()]
        rows = (present == bands).all(axis=1)
        waiting &= ~rows
        known = np.isfinite(canopy[bands]).all()
        if flight := fit_flight(library, bands, means, shares, canopy[library.bands], crowns * known):
            logs[rows] += flight.evidence(spectra[rows][:, library.bands])
            used |= rows
    return used


def _height_evidence(logs: np.ndarray, known: np.ndarray, shares: np.ndarray, site: Site) -> np.ndarray:
    """Of log heights, given each candidate's mean and spread. A young or stunted stand lowers every taxon alike."""
    mean, spread = known.T
    canopy, crowns = site.shift.canopy_mean("structure") if site.shift else (None, 0)
    offset = 0.0 if canopy is None else (canopy[LOG_HEIGHT] - shares @ mean) * crowns / (crowns + 1)
    scores = (logs[:, None] - offset - mean) / spread
    tails = (_HEIGHT_TAILS + 1) / 2 * np.log1p(scores**2 / _HEIGHT_TAILS)
    return np.nan_to_num(-_HEIGHT_WEIGHT * (tails + np.log(spread)))
