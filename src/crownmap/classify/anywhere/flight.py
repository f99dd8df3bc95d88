"""The library's expectations, carried over to a new flight and to whichever bands it has."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from crownmap.classify.anywhere.library import SpectralLibrary

MIN_BANDS = 3  # brightness is set aside, so fewer leave a single ratio
_SOFTENING = 0.5  # of log likelihoods: a species does not look quite the same at another site
_STAND_CONCENTRATION = 1.0  # Dirichlet's: a flight may hold one species of its flora as easily as the mixture
_MOST_CROWNS = 30  # more do not place the canopy's mean better, since their errors are shared
_UNSEEN_SHIFT = 0.1  # a flight's variance in directions that the library's flights lack, as a share of a tree's
_STRANGENESSES = np.r_[0, np.geomspace(0.01, 1000, 200)]  # what may be added to that, if the canopy calls for it
_AMONG_LINES = 0.5  # of a flight's variance, the share that stays: a site is flown in lines, on several days
_BAND_RUN = 3  # so few neighbouring wavelengths, alone, are one band of a multispectral camera
_CAMERA_ERROR = 0.15  # in log reflectance: such a band is broad, and its calibration is not the library's


@dataclass(frozen=True)
class Flight:
    """Log likelihoods of candidates are linear in the log spectrum."""

    weights: np.ndarray
    offsets: np.ndarray

    def evidence(self, spectra: np.ndarray) -> np.ndarray:
        """(tree, candidate), of spectra at the library's bands."""
        return np.nan_to_num(spectra) @ self.weights + self.offsets


def fit_flight(
    library: SpectralLibrary,
    present: np.ndarray,
    means: np.ndarray,
    shares: np.ndarray,
    canopy: np.ndarray,
    crowns: int,
) -> Flight | None:
    """For a sensor with the bands `present`, from the mean spectrum of some unlabelled crowns. None with too few bands.

    The canopy differs from the flora's expected mean because of the flight, and because its composition is not the
    flora's. Both have Gaussian priors, and the shift is the flight's part of the difference. So what looks like a
    change of species is not removed, and a pure stand stays pure.
    """
    gather, lone = _measurements(library.bands, present)
    if len(lone) < MIN_BANDS:
        return None
    contrasts = linalg.null_space(np.ones((1, len(lone))))
    view = gather @ contrasts
    within = view.T @ library.within @ view
    flights = view.T @ library.flights @ view + _UNSEEN_SHIFT * within
    flights += _CAMERA_ERROR**2 * (contrasts.T * lone) @ contrasts
    expected = shares @ means @ view
    apart, unknown = means @ view - expected, flights
    if crowns:
        looseness = 1 / (_STAND_CONCENTRATION + 1) + 1 / crowns
        noise = within * (1 / crowns + 1 / _MOST_CROWNS)
        total = flights + looseness * (apart.T * shares) @ apart + noise
        difference = np.nan_to_num(canopy) @ view - expected
        strange = _strangeness(difference, total, within) * within
        gain = np.linalg.solve(total + strange, flights + strange).T
        expected = expected + gain @ difference
        unknown = _AMONG_LINES * flights + (1 - _AMONG_LINES) * (np.eye(len(gain)) - gain) @ (flights + strange)
    # What is not known of the shift blurs every tree.
    axes = np.linalg.solve(within + unknown, apart.T)
    offsets = -((expected + apart / 2) * axes.T).sum(axis=1)
    return Flight(_SOFTENING * view @ axes, _SOFTENING * offsets)


def _strangeness(difference: np.ndarray, total: np.ndarray, within: np.ndarray) -> float:
    """The likeliest further variance of this flight's shift, in trees' variances: large for an unfamiliar sensor."""
    variances, axes = linalg.eigh(total, within)
    tried = variances + _STRANGENESSES[:, None]
    return float(_STRANGENESSES[(np.log(tried) + (difference @ axes) ** 2 / tried).sum(axis=1).argmin()])


def _measurements(bands: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (library band, measurement) matrix that averages each short run of wavelengths, and which are such runs."""
    seen = np.flatnonzero(present)
    columns, lone = [], []
    for run in np.split(seen, np.flatnonzero(np.diff(seen) > 1) + 1):
        usable, short = run[bands[run]], len(run) <= _BAND_RUN
        for members in ([usable] if short else usable[:, None]) if len(usable) else []:
            columns.append(np.isin(np.flatnonzero(bands), members) / len(members))
            lone.append(short)
    return np.reshape(columns, (-1, bands.sum())).T, np.array(lone)
