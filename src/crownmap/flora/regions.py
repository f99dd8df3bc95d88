"""Where the flora applies, and how much of the canopy its evidence misses there."""

import numpy as np
from numpy.typing import ArrayLike

MAINLAND = "the mainland"
# West, south, east, north. The mainland's boxes pass by Cuba, the Bahamas and Siberia.
_BOXES = {
    MAINLAND: ((-168.5, 28, -52, 75), (-119, 24.3, -79.6, 28), (-119, 14.5, -86.5, 24.3)),
    "Hawaii": ((-160.6, 18.8, -154.7, 22.3),),
    "Puerto Rico": ((-68, 17.6, -64.5, 18.6),),
}
# Mexico's northern border, roughly, carried on over the Gulf: longitude, latitude.
_BORDER = (
    (-114.8, 32.5), (-111, 31.3), (-108.2, 31.3), (-106.5, 31.8), (-104.5, 29.6), (-103.1, 29), (-101.4, 29.8),
    (-99.1, 26.4), (-97.1, 25.9), (-86.5, 25.9), (-85, 14),
)  # fmt: skip
# Little mapped Mexico's pines and the trees that it shares with the United States, and no others. Nothing here
# measures the rest, so these two are a judgement: southward from the border it grows to the amount of one of the
# north's great timber trees. That is a third of the Sierra Madre's canopy, and nearly all of the Yucatan's.
_MOST_UNMAPPED, _UNMAPPED_PER_DEGREE = 24.0, 3.0


def regions_of(latitudes: ArrayLike, longitudes: ArrayLike) -> np.ndarray:
    """The region of each place, or ''. Inventories say nothing of another region."""
    y, x = np.asarray(latitudes), np.asarray(longitudes)
    inside = [
        np.any([(west <= x) & (x <= east) & (south <= y) & (y <= north) for west, south, east, north in boxes], axis=0)
        for boxes in _BOXES.values()
    ]
    return np.select(inside, list(_BOXES), "")


def unmapped_amount(latitude: float, longitude: float) -> float:
    """The amount of mainland species that have no range map, on the scale of `shares.from_ranges`."""
    longitudes, latitudes = np.transpose(_BORDER)
    degrees_south = np.interp(longitude, longitudes, latitudes) - latitude
    return float(np.clip(degrees_south * _UNMAPPED_PER_DEGREE, 0, _MOST_UNMAPPED))
