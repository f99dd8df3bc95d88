"""Stem diameter from height and crown size: the equations, and the file that holds them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any

import numpy as np

from crownmap.base.crs import EARTH_RADIUS_KM, distance_km
from crownmap.base.files import PathLike
from crownmap.flora.taxonomy import PALM, leaf_type_of
from crownmap.inventory.equations import Equations
from crownmap.models.file import BUNDLED, ModelFile, interpreting, read_model

Place = tuple[float, float]  # longitude and latitude
URBAN = "urban"  # the name of the bundled allometry of street and park trees
TERMS = 3
Z_90 = 1.645
_TYPICAL_HEIGHT_M, _TYPICAL_CROWN_M = 15.0, 5.0  # sizes are measured from these, so that the intercept is a real tree's
_REGION_KM = 1500.0  # over which sites' likeness falls to 1/e: about the width of a forest biome
_SHARED_CROWN_ERROR = 0.5  # of `crown_sd`: on the IDTReeS plots, about this much is a method's bias and not scatter
# A local fit holds within the first distance, and falls to 1/e over the second. Among NEON's sites, one that was fitted
# 300 to 1,000 km away has three times the bundled one's error in basal area.
_LOCAL_KM, _FADING_KM = 100.0, 400.0


@dataclass(frozen=True)
class Trees:
    """Heights and crown diameters in metres, NaN where unknown, and what is known of each tree's kind.

    `of_genus` is the (tree, genus) probability of each of `genera`. Its rows may add up to less than 1. `grown` marks
    the crowns that were grown over a canopy model, and not seen or drawn.
    """

    height: np.ndarray
    crown: np.ndarray
    conifer: np.ndarray
    genera: Sequence[str]
    of_genus: np.ndarray
    grown: np.ndarray | bool = False

    def __getitem__(self, rows: np.ndarray) -> "Trees":
        grown = np.broadcast_to(self.grown, len(self.height))[rows]
        return Trees(self.height[rows], self.crown[rows], self.conifer[rows], self.genera, self.of_genus[rows], grown)

    def terms(self, *, with_crowns: bool) -> np.ndarray:
        """(tree, term): 1, and the logarithms of height and, if wanted, of crown diameter."""
        crowns = np.log(self.crown / _TYPICAL_CROWN_M) if with_crowns else np.zeros(len(self.height))
        return np.column_stack([np.ones(len(self.height)), np.log(self.height / _TYPICAL_HEIGHT_M), crowns])

    def among(self, genera: Sequence[str]) -> np.ndarray:
        """`of_genus` for other genera."""
        return self.of_genus @ (np.array(self.genera, str)[:, None] == np.array(genera, str))


@dataclass(frozen=True)
class Equation:
    """The logarithm of diameter in cm: a power law for each leaf type, moved by the genus and by the region.

    `tree_sd` is the spread of trees about their site's curve. `site_sd` is that of a site's curve about this one,
    and `foreign_sd` the same where no fitted site is near. `lift` turns the median into the root mean square.
    """

    by_leaf: np.ndarray  # (broadleaf and conifer, TERMS)
    by_genus: np.ndarray  # (genus, TERMS)
    by_site: np.ndarray  # (site, TERMS), each weighted by its `likeness` to the place
    tree_sd: float
    site_sd: float
    foreign_sd: float
    lift: float

    def log_diameter(self, terms: np.ndarray, conifer: np.ndarray, genus: np.ndarray, near: np.ndarray) -> np.ndarray:
        broadleaves, conifers = self.by_leaf @ terms.T
        shifts = genus @ self.by_genus + near @ self.by_site
        return broadleaves + conifer * (conifers - broadleaves) + (shifts * terms).sum(axis=1)


def likeness(places: np.ndarray, others: np.ndarray) -> np.ndarray:
    """From 1 for the same place to 0 for a far one, for each pair of (n, 2) longitudes and latitudes."""
    return np.exp(-_kilometres(places, others) / _REGION_KM)


def _kilometres(places: np.ndarray, others: np.ndarray) -> np.ndarray:
    """In a straight line through the globe, as the bundled fit has it."""
    (x, y), (to_x, to_y) = (np.reshape(own, (-1, 2)).T for own in (places, others))
    return 2 * EARTH_RADIUS_KM * np.sin(distance_km(y[:, None], x[:, None], to_y, to_x) / (2 * EARTH_RADIUS_KM))


@dataclass(frozen=True)
class Diameters:
    """Each tree's diameter in cm, with the ends of its 90% interval."""

    dbh: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class Allometry:
    """An equation from height alone and, if crowns were measured, one from height and crown diameter.

    `sites` has the places of the sites that the regions were fitted at; a local allometry has none. `crown_sd` is the
    error in the logarithm of a mapped crown's diameter, as against the crowns that it was fitted to. `widening` is
    how many times as wide a crown is in the field as one that was seen on a map, the same for one that was grown, and
    a further factor for conifers, whose narrow crowns a map draws too wide.
    """

    from_height: Equation
    from_crown: Equation | None
    genera: Sequence[str]
    sites: np.ndarray
    crown_sd: float
    about: dict[str, Any] = field(default_factory=dict)
    findings: Sequence[str] = ()  # of its fitting, in words; they are not saved
    widening: tuple[float, ...] = (1.0, 1.0, 1.0)
    equations: Equations | None = None  # the user's, which go before it; they are not saved

    @property
    def is_local(self) -> bool:
        return not len(self.sites)

    @property
    def sizes_palms(self) -> bool:
        return self.is_local and PALM in map(leaf_type_of, self.genera)

    def widened(self, trees: Trees) -> Trees:
        """Mapped trees with the crowns that they would have in the field. A map sees only what no neighbour hides."""
        seen, grown, conifers = self.widening
        return replace(trees, crown=np.where(trees.grown, grown, seen) * conifers**trees.conifer * trees.crown)

    def near(self, place: Place | None) -> np.ndarray:
        """The likeness of a place to each fitted site; 0 where it is unknown or beyond the flora's regions."""
        from crownmap.flora.regions import regions_of

        if place is None or not regions_of(place[1], place[0]).item():
            return np.zeros(len(self.sites))
        return likeness(np.array(place), self.sites)[0]

    def weight_at(self, place: Place | None) -> float:
        """How far a local allometry holds at a place, from 1 to 0. The bundled one makes up the rest."""
        if not (place and (fitted_at := self.about.get("place"))):
            return 1.0
        return float(np.exp(-max(_kilometres(np.array(fitted_at), np.array(place)).item() - _LOCAL_KM, 0) / _FADING_KM))

    def site_sd(self, place: Place | None) -> float:
        """The error in the logarithm of diameter that all mapped trees of a site share."""
        own, weight = self._site_sd(place), self.weight_at(place)
        return own if weight == 1 else float(_faded_error(own, _bundled().site_sd(place), weight))

    def _site_sd(self, place: Place | None) -> float:
        equation = self.from_crown or self.from_height
        own = equation.site_sd if self.near(place).any() else equation.foreign_sd
        return float(np.hypot(own, _SHARED_CROWN_ERROR * self.crown_sd * equation.by_leaf[:, 2].mean()))

    def diameters(self, trees: Trees, place: Place | None, *, mapped: bool = True) -> Diameters:
        """NaN for trees with no height. `mapped` says that the crowns come from a map, not from the field."""
        median, lift, spread = self._logarithms(trees, place, mapped)
        if (weight := self.weight_at(place)) < 1:
            usual = _bundled()._logarithms(trees, place, mapped)
            median, lift = weight * np.array([median, lift]) + (1 - weight) * usual[:2]
            spread = _faded_error(spread, usual[2], weight)
        return Diameters(np.exp(median + lift), np.exp(median - Z_90 * spread), np.exp(median + Z_90 * spread))

    def _logarithms(self, trees: Trees, place: Place | None, mapped: bool) -> np.ndarray:
        """Rows of the trees' median log diameter, its `lift` and its standard deviation."""
        near, trees = self.near(place), self.widened(trees) if mapped else trees
        # What sets a genus apart in America does not in BAAD's trees of other continents.
        genus = trees.among(self.genera) * (self.is_local or near.any())
        median, lift, spread = np.full((3, len(trees.height)), np.nan)
        by_crown = (trees.crown > 0) & (self.from_crown is not None)
        for equation, rows in ((self.from_height, ~by_crown), (self.from_crown, by_crown)):
            if equation is None:
                continue
            terms, conifer = trees[rows].terms(with_crowns=equation is self.from_crown), trees.conifer[rows]
            median[rows], lift[rows] = equation.log_diameter(terms, conifer, genus[rows], near), equation.lift
            between_leaf_types = conifer * (1 - conifer) * (terms @ np.diff(equation.by_leaf, axis=0)[0]) ** 2
            from_mapping = mapped * self.crown_sd * equation.by_leaf[:, 2].mean()
            site = equation.site_sd if near.any() else equation.foreign_sd
            spread[rows] = np.sqrt(equation.tree_sd**2 + site**2 + from_mapping**2 + between_leaf_types)
        return np.array([median, lift, spread])

    def _file(self) -> ModelFile:
        manifest: dict[str, Any] = {"task": "allometry", "method": "power law", "genera": list(self.genera)}
        manifest |= {"crown_sd": self.crown_sd, "widening": list(self.widening), "about": self.about}
        file = ModelFile(manifest, {"sites": self.sites})
        for name, equation in (("from_height", self.from_height), ("from_crown", self.from_crown)):
            if equation:
                file.arrays |= {f"{name}.{part}": np.asarray(value) for part, value in vars(equation).items()}
        return file

    def describe(self) -> dict[str, Any]:
        """What it was fitted to, and a fingerprint."""
        return {**self.about, "digest": self._file().digest()}

    def save(self, path: PathLike) -> None:
        """Write the allometry as one file.

        Parameters
        ----------
        path : path
            Such as local.model.
        """
        self._file().save(path)


def _faded_error(local: Any, bundled: Any, weight: float) -> Any:
    """With `weight` as the correlation between two places' departures from the bundled allometry."""
    return np.sqrt(weight**2 * local**2 + (1 - weight**2) * bundled**2)


def load_allometry(given: PathLike | Allometry | None = None) -> Allometry:
    """The allometry in a file, or the `URBAN` one; by default the bundled one of forests."""
    if isinstance(given, Allometry):
        return given
    if str(given).casefold() == URBAN:
        return _read(BUNDLED / "allometry-urban.model")
    return _read(given) if given else _bundled()


@cache
def _bundled() -> Allometry:
    return _read(BUNDLED / "allometry.model")


def _read(path: PathLike) -> Allometry:
    file = read_model(path, "allometry")
    with interpreting(path):
        genera, sites = list(file.manifest["genera"]), file.arrays["sites"].reshape(-1, 2)
        shapes = {"by_leaf": (2, TERMS), "by_genus": (len(genera), TERMS), "by_site": (len(sites), TERMS)}

        def equation(name: str) -> Equation:
            stored = {part.name: file.arrays[f"{name}.{part.name}"] for part in fields(Equation)}
            parts: dict[str, Any] = {part: stored.pop(part).reshape(shape) for part, shape in shapes.items()}
            return Equation(**parts, **{part: value.item() for part, value in stored.items()})

        from_crown = equation("from_crown") if "from_crown.by_leaf" in file.arrays else None
        crown_sd, about = float(file.manifest["crown_sd"]), dict(file.manifest["about"])
        seen, grown, conifers = map(float, file.manifest.get("widening", Allometry.widening))
        return Allometry(
            equation("from_height"), from_crown, genera, sites, crown_sd, about, widening=(seen, grown, conifers)
        )
