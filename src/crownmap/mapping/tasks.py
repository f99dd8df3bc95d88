"""The canopy that `adapt` surveys."""

import numpy as np

from crownmap.classify.samples import Samples
from crownmap.delineate.method import Delineator
from crownmap.scene.scene import Scene


def survey_canopy(shared: tuple[Delineator, np.ndarray, tuple[str, ...]], window: Scene) -> Samples:
    """The samples of the crowns that the detector finds in a small window."""
    from crownmap.classify.features import read_samples

    detector, wavelengths, needs = shared
    # Points and RGB cost far more to read than they add here.
    crowns = detector.delineate(window.only(["hsi", "chm" if window.files("chm") else "rgb"]))
    return read_samples(window.only(["hsi"]), crowns, wavelengths, needs)
