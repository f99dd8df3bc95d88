"""The table of classification methods."""

from typing import Any

from crownmap.base.errors import CrownmapError
from crownmap.base.files import PathLike
from crownmap.classify.adapted.model import AdaptedClassifier
from crownmap.classify.anywhere.model import AnywhereClassifier
from crownmap.classify.classifier import Classifier
from crownmap.classify.competition.fujitsu import Fujitsu
from crownmap.classify.competition.intellisense_cau import IntellisenseCau
from crownmap.classify.competition.jeepers_treepers import JeepersTreepers
from crownmap.classify.competition.mas_jalapenos import MasJalapenos
from crownmap.classify.competition.stanford_ccb import StanfordCcb
from crownmap.classify.default.model import DefaultClassifier
from crownmap.models.file import BUNDLED, interpreting, read_model

METHODS: dict[str, type[Classifier]] = {
    kind.name: kind
    for kind in (DefaultClassifier, StanfordCcb, MasJalapenos, JeepersTreepers, Fujitsu, IntellisenseCau)
}
_KINDS = METHODS | {kind.kind: kind for kind in (AnywhereClassifier, AdaptedClassifier)}
_BUNDLED = BUNDLED / "species.model"


def new_classifier(method: str | None = None, *, seed: int = 0, backbone: str | None = None) -> Classifier:
    """An untrained classifier by name. `backbone` concerns jeepers-treepers alone."""
    name = (method or DefaultClassifier.name).casefold()
    if name not in METHODS:
        raise CrownmapError(f"'{method}' is not a classification method. Use {', '.join(METHODS)}.")
    settings: dict[str, Any] = {"backbone": backbone} if backbone and name == JeepersTreepers.name else {}
    return METHODS[name](seed=seed, **settings)


def load_classifier(path: PathLike | Classifier | None = None) -> Classifier:
    """Open a species model.

    Parameters
    ----------
    path : path or model, optional
        A file that `save`, `crownmap train species` or `crownmap adapt` wrote, in this release or an earlier one. By
        default, the bundled model. A model is returned as it is.

    Returns
    -------
    model
        With `classes`, `scientific_names` and `save`. The bundled model's `classes` are those of its training plots;
        elsewhere it takes them from the flora.
    """
    if isinstance(path, Classifier):
        return path
    path = path or _BUNDLED
    model = read_model(path, "species")
    with interpreting(path):
        classifier = _KINDS[model.manifest["method"]](seed=model.manifest["seed"], model=model)
        if path != _BUNDLED:
            classifier.self_check()
    return classifier
