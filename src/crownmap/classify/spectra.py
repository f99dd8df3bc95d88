"""The scale that spectra are compared on, and the weight of a pixel."""

import numpy as np

_DARK = 0.005  # added before logarithms, so that noise in dark bands stays small


def log_reflectance(reflectance: np.ndarray) -> np.ndarray:
    """Logarithms, in which illumination and most atmospheric error are additive."""
    return np.log(np.maximum(reflectance, 0) + _DARK)


def reflectance_of(spectrum: np.ndarray) -> np.ndarray:
    """The inverse of `log_reflectance`."""
    return np.exp(spectrum) - _DARK


def sunlit_weight(reflectance: np.ndarray, wavelengths: np.ndarray) -> np.ndarray:
    """Near-infrared brightness of (pixel, band) rows: shaded pixels say less about a species."""
    near = np.argsort(abs(wavelengths - 830))[:10]
    return np.maximum(reflectance[:, near].mean(axis=1), 0) + 0.01
