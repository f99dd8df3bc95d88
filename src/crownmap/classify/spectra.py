"""The scale that spectra are compared on, and the weight of a pixel."""

import numpy as np

_DARK = 0.005  # added before logarithms, so that noise in dark bands stays small
_PLATEAU_NM, _PLATEAU_BANDS, _PLATEAU_REACH_NM = 830, 10, 80  # where leaves are bright, clear of the red edge
_LEAST_WEIGHT = 0.01  # so that a crown wholly in shadow still has a spectrum


def log_reflectance(reflectance: np.ndarray) -> np.ndarray:
    """Logarithms, in which illumination and most atmospheric error are additive."""
    return np.log(np.maximum(reflectance, 0) + _DARK)


def reflectance_of(spectrum: np.ndarray) -> np.ndarray:
    """The inverse of `log_reflectance`."""
    return np.exp(spectrum) - _DARK


def sunlit_weight(reflectance: np.ndarray, wavelengths: np.ndarray) -> np.ndarray:
    """Near-infrared brightness of (pixel, band) rows: shaded pixels say less about a species."""
    distance = np.where(np.isfinite(reflectance).any(axis=0), abs(wavelengths - _PLATEAU_NM), np.inf)
    near = np.argsort(distance)[:_PLATEAU_BANDS]
    near = near[distance[near] <= distance[near[0]] + _PLATEAU_REACH_NM]
    return np.maximum(reflectance[:, near].mean(axis=1), 0) + _LEAST_WEIGHT
