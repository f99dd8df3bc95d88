"""The interface that every species classifier shares."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from crownmap.base.errors import CrownmapError, some, warn
from crownmap.base.files import PathLike
from crownmap.classify.features import blank_sample
from crownmap.classify.manifest import SpeciesManifest
from crownmap.classify.samples import Place, Samples
from crownmap.classify.site import SiteCorrection
from crownmap.classify.species_list import SpeciesList
from crownmap.classify.spectra import reflectance_of
from crownmap.flora.taxonomy import OTHER, genera
from crownmap.models.file import ModelFile
from crownmap.scene.bands import IDTREES_WAVELENGTHS, band_weights
from crownmap.scene.scene import Scene
from crownmap.scene.source import SENSOR_NAMES

_MIN_BANDS = 5
_FLOOR = 1e-5  # no class is impossible, so that one surprise cannot ruin a cross entropy


@dataclass(kw_only=True)
class Classifier:
    """Settings before `fit`; afterwards all that was learnt is in `model`, which is what `save` writes."""

    name: ClassVar[str]
    needs: ClassVar[tuple[str, ...]] = ("pixels",)  # what `read_samples` must add for prediction
    candidate_wavelengths: ClassVar[np.ndarray] = IDTREES_WAVELENGTHS
    seed: int = 0
    model: ModelFile = field(default_factory=lambda: ModelFile({}), repr=False)

    @property
    def manifest(self) -> SpeciesManifest:
        if not self.model.manifest:
            raise CrownmapError(f"This {self.name} classifier has not been trained yet.")
        return SpeciesManifest.of(self.model.manifest)

    def note(self, **facts: Any) -> None:
        """Set fields of the manifest."""
        self.model.manifest |= replace(self.manifest, **facts).stored()
        self.__dict__.pop("digest", None)

    @property
    def classes(self) -> list[str]:
        """The taxon codes that it was trained on. Predictions add Other."""
        return self.manifest.classes

    @property
    def sensors(self) -> list[str]:
        """Those of 'hsi', 'rgb', 'chm' and 'las' that it can use."""
        return self.manifest.sensors

    @property
    def scientific_names(self) -> dict[str, str]:
        return self.manifest.scientific_names

    @property
    def genera(self) -> list[str]:
        """The genus of each class."""
        return genera(self.classes, self.scientific_names)

    @property
    def wavelengths(self) -> np.ndarray:
        return np.array(self.manifest.wavelengths, dtype=float)

    @cached_property
    def digest(self) -> str:
        """Identifies what was learnt."""
        return self.model.digest()

    def typical_reflectance(self) -> pd.DataFrame:
        """The median spectrum of each class, with wavelengths as columns."""
        stored = self.model.arrays.get("typical_spectra", np.full((len(self.classes), len(self.wavelengths)), np.nan))
        return pd.DataFrame(reflectance_of(stored), self.classes, self.wavelengths)

    def usable_wavelengths(self, scenes: Sequence[Scene]) -> np.ndarray:
        """The method's wavelengths that every reflectance file of a training set covers."""
        layouts = {source.wavelengths: source for scene in scenes for source in scene.files("hsi")}
        covered = np.full(len(self.candidate_wavelengths), bool(layouts))
        for layout in layouts:
            covered &= band_weights(layout, self.candidate_wavelengths).any(axis=1)
        if layouts and covered.sum() < _MIN_BANDS:
            raise CrownmapError(
                f"The bands of {some(source.path.name for source in layouts.values())} do not cover {_MIN_BANDS} "
                f"of the wavelengths that {self.name} uses, between 400 and 2,400 nm. Check --wavelengths."
            )
        return self.candidate_wavelengths[covered]

    def obstacle(self, scene: Scene) -> str | None:
        """Why this model cannot name the scene's crowns, or None if it can."""
        sensors = self.sensors
        if not scene.files(*sensors):
            return f"{scene.name} has no {' or '.join(SENSOR_NAMES[name] for name in sensors)}, which the model needs"
        for source in {source.wavelengths: source for source in scene.files("hsi") if "hsi" in sensors}.values():
            missing = self.wavelengths[~band_weights(source.wavelengths, self.wavelengths).any(axis=1)]
            if len(missing):
                return (
                    f"the bands of {source.path} do not cover the model's: {len(missing)} of its "
                    f"{len(self.wavelengths)} are missing, from {missing.min():.0f} to {missing.max():.0f} nm"
                )
        return None

    def fit(self, samples: Samples) -> Self:
        """Learn from labelled trees."""
        usable = self._usable(samples)
        if not usable.any():
            raise CrownmapError(f"No labelled crown lies on reflectance data, which {self.name} needs. Add it.")
        if not usable.all():
            warn(f"{(~usable).sum()} labelled trees have no data under them and are left out of training.")
        samples = samples[usable]
        labels = samples.table["taxonID"]
        classes = sorted(set(labels) - {OTHER})
        if len(classes) < 2:
            raise CrownmapError(f"The labels name only {some(classes) or OTHER}. Training needs at least two taxa.")
        samples = samples[(labels != OTHER).to_numpy()]
        target = pd.Index(classes).get_indexer(samples.table["taxonID"])
        names = samples.table.groupby("taxonID")["scientificName"].max()
        manifest = SpeciesManifest(
            method=self.name,
            sensors=["hsi"],
            wavelengths=samples.wavelengths.tolist(),
            classes=classes,
            scientific_names=names[names != ""].to_dict(),
            trees=np.bincount(target).tolist(),
            training_plots=sorted(set(samples.table["plot"])),
            seed=self.seed,
        )
        self.model = ModelFile(manifest.stored())
        if samples.has("hsi").any():
            spectra = pd.DataFrame(samples.features["spectrum"]).groupby(target).median()
            self.model.arrays["typical_spectra"] = spectra.to_numpy(np.float32)
        with warnings.catch_warnings():
            # With two trees a species, scikit-learn suspects a regression, once for each tree of a forest.
            warnings.filterwarnings("ignore", "The number of unique classes")
            self._fit(samples, target)
        self.__dict__.pop("digest", None)
        return self

    def predict_proba(self, samples: Samples) -> pd.DataFrame:
        """Each tree's probability of every class and of Other. None is zero.

        A tree with no data under it gets the training frequencies.
        """
        columns, usable = [*self.classes, OTHER], self._usable(samples)
        frequencies = np.append(self.manifest.trees, 0)
        probabilities = np.tile(frequencies / frequencies.sum(), (len(samples), 1))
        if usable.any():
            probabilities[usable] = self._predict(samples[usable])
        return pd.DataFrame(0.99 * probabilities + 0.01 / len(columns), samples.table.index, columns)

    def survey(self, canopy: Samples, site: str, place: Place | None = None) -> SiteCorrection | None:
        """How a site departs from the training data; None from a method that cannot tell."""
        return None

    def components(
        self, samples: Samples, correction: SiteCorrection | None, listed: SpeciesList | None = None
    ) -> np.ndarray:
        """Probabilities of the classes, of an unseen species of each genus, and of an unseen genus."""
        plain, genera = self.predict_proba(samples).to_numpy(), len(set(self.genera))
        unseen = np.r_[np.full(genera, 1e-6), 1 - 1e-6 * genera]
        components = np.hstack([plain[:, :-1], plain[:, -1:] * unseen])
        if not listed:
            return components
        counts = np.array(self.manifest.trees)
        return listed.reweigh(components, np.r_[0.99 * counts / counts.sum(), 0.01 * unseen], len(counts))

    def caveat(self) -> str | None:
        """Why its sets carry no guarantee even at a familiar site, or None if they do."""
        return f"{self.name} is not calibrated"

    def set_cutoffs(self, samples: Samples, coverage: float) -> np.ndarray:
        """The probability that puts a class in each tree's set; NaN where the method has none."""
        return np.full(len(samples), np.nan)

    def dead_probability(self, samples: Samples) -> np.ndarray:
        """From the dead trees among its own labels; NaN if it learnt none."""
        return np.full(len(samples), np.nan)

    def spectral_statistics(self, codes: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The mean log spectra of some classes, and the covariance of trees about them."""
        raise CrownmapError(f"This {self.name} model keeps no spectral statistics.")

    def save(self, path: PathLike) -> None:
        """Write the model file."""
        if self.classes:
            self.model.save(path)

    def self_check(self) -> None:
        """Predict one made-up tree, which fails at once if parts of the model are missing or do not fit together."""
        if len(self.genera) != len(self.manifest.trees) or not self.sensors:
            raise ValueError("its classes and counts disagree")
        if not np.isfinite(self.predict_proba(blank_sample(self.wavelengths)).to_numpy()).all():
            raise ValueError("it gives no probabilities")

    def _usable(self, samples: Samples) -> np.ndarray:
        return samples.has("hsi")

    def _fit(self, samples: Samples, target: np.ndarray) -> None:
        """Fill `model`, given each tree's index into `classes`."""
        raise NotImplementedError

    def _predict(self, samples: Samples) -> np.ndarray:
        """Probabilities with a last column for Other."""
        raise NotImplementedError


def by_class(components: np.ndarray, classes: list[str], index: pd.Index) -> pd.DataFrame:
    """Component probabilities with the unseen ones summed as Other, and none zero."""
    table = np.column_stack([components[:, : len(classes)], components[:, len(classes) :].sum(axis=1)]) + _FLOOR
    return pd.DataFrame(table / table.sum(axis=1, keepdims=True), index, [*classes, OTHER])


def part(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    """The arrays stored under 'prefix.', by the rest of their names."""
    return {name.removeprefix(f"{prefix}."): array for name, array in arrays.items() if name.startswith(f"{prefix}.")}


def under(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The inverse of `part`."""
    return {f"{prefix}.{name}": np.asarray(array) for name, array in arrays.items()}
