"""What labelling some trees is likely to bring, from what it brought in forests that the models never saw."""

from collections.abc import Collection
from typing import NamedTuple


class Outlook(NamedTuple):
    """The share of trees whose likeliest species was right, as the mean of the sites in docs/results.md."""

    sensors: str
    unlabelled: float
    with_20: float
    with_60: float
    commonest: float  # by always naming the commonest of 20 labels


# By the sensors needed, the best first. `benchmark species` measures the first, and benchmarks/looks.py the rest.
_OUTLOOKS = {
    ("hsi",): Outlook("reflectance", 0.39, 0.52, 0.56, 0.45),
    ("rgb", "las"): Outlook("RGB and points", 0.34, 0.47, 0.51, 0.36),
    ("las",): Outlook("points", 0.32, 0.43, 0.46, 0.37),
    ("rgb",): Outlook("RGB", 0.26, 0.42, 0.46, 0.34),
    (): Outlook("points (which show more than a canopy model)", 0.32, 0.43, 0.46, 0.37),
}


def outlook_in_words(sensors: Collection[str]) -> str:
    """For a site that has these of 'hsi', 'rgb', 'las' and 'chm'."""
    own = next(outlook for needed, outlook in _OUTLOOKS.items() if set(needed) <= set(sensors))
    return (
        f"In other forests mapped from {own.sensors}, the likeliest species was right for {own.unlabelled:.0%} of "
        f"trees with no labels, {own.with_20:.0%} after adapting to 20 labelled trees, and {own.with_60:.0%} after 60. "
        f"Always naming the commonest label was right for {own.commonest:.0%}. Forests of few species do better."
    )
