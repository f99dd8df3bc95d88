"""Which patches each training step sees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from crownmap.delineate.detector.examples import Example
from crownmap.delineate.detector.inputs import RESOLUTION

# Patches, and the side in pixels of the window to cut from each.
Batch = tuple[Sequence[Example], int]

# On small windows alone the network leans on their edges, and never sees a wide crown whole.
_SMALL_WINDOW = 96
_WINDOWS, _WINDOW_SHARES = (128, 176), (0.7, 0.3)
SMALL_PATCH_M = 25.0
_SEEN_COARSE = 0.06  # the share of sharp, large patches that are seen as a coarse image would show them


@dataclass(frozen=True)
class Mixture:
    """Patches and the share of training that each gets. Called, it draws one step's batches of about `pixels`."""

    examples: Sequence[Example]
    shares: np.ndarray
    pixels: int

    @classmethod
    def of(cls, groups: Sequence[tuple[Sequence[Example], float]], pixels: int) -> "Mixture":
        """Each group gets its share. Within one, patches weigh by the fourth root of their labels, so that neither
        dense nor open stands swamp the other, and more where they have more sets of sensors to teach.
        """
        shares = []
        for examples, share in groups:
            weights = np.array([(1 + one.labels.trust.sum()) ** 0.25 * one.sensors.sum() for one in examples])
            shares.extend(share * weights / weights.sum())
        return cls([one for examples, _ in groups for one in examples], np.array(shares) / sum(shares), pixels)

    def __call__(self, random: np.random.Generator) -> list[Batch]:
        large = int(random.choice(_WINDOWS, p=_WINDOW_SHARES))
        small = np.array([max(one.size) < SMALL_PATCH_M for one in self.examples])
        batches: list[Batch] = []
        for own, canvas in ((small, _SMALL_WINDOW), (~small, large)):
            if share := self.shares[own].sum():
                count = max(int(share * self.pixels / canvas**2 + random.random()), 1)
                chosen = random.choice(len(own), count, p=self.shares * own / share)
                batches.append(([_at_some_scale(self.examples[index], canvas, random) for index in chosen], canvas))
        return batches


def _at_some_scale(example: Example, canvas: int, random: np.random.Generator) -> Example:
    if canvas == _WINDOWS[0] and example.pixel < RESOLUTION and random.random() < _SEEN_COARSE:
        return replace(example, coarse=True, heights=None, spectral=None) if example.colour is not None else example
    return example
