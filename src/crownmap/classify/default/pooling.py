"""The opinions that the default classifier pools."""

import numpy as np

from crownmap.classify.default import experts
from crownmap.classify.default.hierarchy import Discriminant
from crownmap.classify.samples import Samples


def opinions(samples: Samples, counts: np.ndarray, discriminant: Discriminant | None, arrays: dict) -> np.ndarray:
    """(opinion, tree, class) log scores: the spectral likelihood, the class frequency, the networks and the forest."""
    scores = np.zeros((4, len(samples), len(counts)))
    if discriminant and (seen := samples.has("hsi")).any():
        scores[0, seen] = discriminant.log_likelihoods(samples.features["spectrum"][seen])[:, : len(counts)]
    scores[1] = np.log(counts + 1e-3)
    if "network.bias" in arrays:
        scores[2:] = experts.opinions(samples, arrays)
    return scores
