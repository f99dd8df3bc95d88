"""What a species model says of itself."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self


@dataclass(frozen=True)
class SpeciesManifest:
    """The manifest of a species model. The fields that may be None belong to some methods only."""

    method: str
    sensors: list[str]
    wavelengths: list[float]
    classes: list[str]
    scientific_names: dict[str, str]
    trees: list[float]  # of each class
    training_plots: list[str]
    seed: int
    places: list[list[float]] = field(default_factory=list)  # longitude and latitude of the training plots
    other_share: float | None = None  # of held-out trees, those of a taxon that training lacked
    typical_misfit: float | None = None  # of held-out trees' spectra
    calibration_folds: str | None = None  # 'spatial' or 'random'
    adapted_from: str | None = None  # the digest of the model that was adapted
    backbone: str | None = None
    training_cpu_seconds: float | None = None
    cross_validation: dict[str, float] | None = None

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Self:
        """From a model file's JSON, which stays as it is, because the model's digest is taken of it."""
        return cls(**{own.name: stored[own.name] for own in fields(cls) if own.name in stored})

    def stored(self) -> dict[str, Any]:
        """As a model file's JSON."""
        return {"task": "species", **{name: value for name, value in asdict(self).items() if value is not None}}
