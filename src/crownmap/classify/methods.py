"""The table of classification methods."""

from typing import Any

from crownmap.base.errors import CrownmapError
from crownmap.base.files import PathLike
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


def new_classifier(method: str | None = None, *, seed: int = 0, backbone: str | None = None) -> Classifier:
    """An untrained classifier by name. `backbone` concerns jeepers-treepers alone."""
    name = (method or DefaultClassifier.name).casefold()
    if name not in METHODS:
        raise CrownmapError(f"'{method}' is not a classification method. Use {', '.join(METHODS)}.")
    settings: dict[str, Any] = {"backbone": backbone} if backbone and name == JeepersTreepers.name else {}
    return METHODS[name](seed=seed, **settings)


def load_classifier(path: PathLike | Classifier | None = None) -> Classifier:
    """A saved species model, by default the bundled one."""
    if isinstance(path, Classifier):
        return path
    path = path or BUNDLED / "species.model"
    model = read_model(path, "species")
    with interpreting(path):
        classifier = METHODS[model.manifest["method"]](seed=model.manifest["seed"], model=model)
        classifier.self_check()
    return classifier
