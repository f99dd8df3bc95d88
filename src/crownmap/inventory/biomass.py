"""Above-ground dry mass and its carbon, from published equations."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from crownmap.flora.taxonomy import BROADLEAF, CONIFER, binomial, genus_of, leaf_type_of

WOOD_FILE = Path(__file__).parent / "data" / "wood.npz"
# Jenkins, Chojnacky, Heath and Birdsey (2003), Forest Science 49(1), table 4: kg = exp(a + b ln(cm)), by FIA's numbers.
JENKINS = np.array([
    (-2.0336, 2.2592),  # cedar, larch
    (-2.2304, 2.4435),  # Douglas-fir
    (-2.5384, 2.4814),  # true fir, hemlock
    (-2.5356, 2.4349),  # pine
    (-2.0773, 2.3323),  # spruce
    (-2.2094, 2.3867),  # aspen, alder, cottonwood, willow
    (-1.9123, 2.3651),  # soft maple, birch
    (-2.4800, 2.4835),  # mixed hardwood
    (-2.0127, 2.4342),  # hard maple, oak, hickory, beech
    (-0.7152, 1.7029),  # woodland juniper, oak, mesquite
])  # fmt: skip
# Chave et al. (2014), Global Change Biology 20(10), equation 4: kg = a (g/cm³ x m x cm²)^b.
_CHAVE = 0.0673, 0.976
TROPICS_DEGREES = 23.44


@cache
def _wood() -> tuple[dict[str, int], np.ndarray]:
    with np.load(WOOD_FILE) as stored:
        return {name: row for row, name in enumerate(stored["names"].tolist())}, stored["wood"].astype(float)


def wood_of(names: Sequence[str]) -> np.ndarray:
    """For each scientific name or leaf type: its shares of Jenkins's groups, its wood density and its carbon share.

    A species that is not listed takes its genus's, and a genus its leaf type's.
    """
    rows, wood = _wood()
    spellings = ((name, binomial(name), genus_of(name), leaf_type_of(name)) for name in names)
    return wood[[next(rows[key] for key in keys if key in rows) for keys in spellings]]


def expected_wood(names: Sequence[str], chances: np.ndarray, conifer: np.ndarray) -> np.ndarray:
    """`wood_of` for trees with these (tree, name) probabilities. What they leave over goes by leaf type."""
    rest = (1 - chances.sum(axis=1)).clip(0)
    named_conifers = chances @ np.array([leaf_type_of(name) == CONIFER for name in names], float)
    other_conifers = (conifer - named_conifers).clip(0, rest)
    return np.column_stack([chances, other_conifers, rest - other_conifers]) @ wood_of([*names, CONIFER, BROADLEAF])


def masses(dbh: np.ndarray, height: np.ndarray, wood: np.ndarray, *, tropical: bool) -> tuple[np.ndarray, np.ndarray]:
    """Biomass and carbon in kg, from diameters in cm, heights in metres and `wood_of` each tree."""
    groups, density, carbon = wood[:, : len(JENKINS)], wood[:, -2], wood[:, -1]
    if tropical:
        mass = _CHAVE[0] * (density * height * dbh**2) ** _CHAVE[1]
    else:
        mass = (groups * np.exp(JENKINS[:, 0] + JENKINS[:, 1] * np.log(dbh)[:, None])).sum(axis=1)
    return mass, mass * carbon
