"""Taxon codes, scientific names and genera."""

import re
from collections.abc import Iterable, Mapping

OTHER = "Other"
_UNSPECIFIED = ("sp", "spp", "species", "sect", "subg")
CONIFER, BROADLEAF = "conifer", "broadleaf"
# The living conifers of the world, so that any other genus is a broadleaf.
CONIFER_GENERA = frozenset({
    "Abies", "Acmopyle", "Actinostrobus", "Afrocarpus", "Agathis", "Amentotaxus", "Araucaria", "Athrotaxis",
    "Austrocedrus", "Austrotaxus", "Callitris", "Callitropsis", "Calocedrus", "Cathaya", "Cedrus", "Cephalotaxus",
    "Chamaecyparis", "Cryptomeria", "Cunninghamia", "Cupressocyparis", "Cupressus", "Cuprocyparis", "Dacrycarpus",
    "Dacrydium", "Diselma", "Falcatifolium", "Fitzroya", "Fokienia", "Glyptostrobus", "Halocarpus", "Hesperocyparis",
    "Hesperotropsis", "Juniperus", "Keteleeria", "Lagarostrobos", "Larix", "Lepidothamnus", "Libocedrus", "Manoao",
    "Metasequoia", "Microbiota", "Microcachrys", "Nageia", "Neocallitropsis", "Nothotsuga", "Papuacedrus",
    "Parasitaxus", "Pectinopitys", "Pherosphaera", "Phyllocladus", "Picea", "Pilgerodendron", "Pinus", "Platycladus",
    "Podocarpus", "Prumnopitys", "Pseudolarix", "Pseudotaxus", "Pseudotsuga", "Retrophyllum", "Sabina", "Saxegothaea",
    "Sciadopitys", "Sequoia", "Sequoiadendron", "Sundacarpus", "Taiwania", "Taxodium", "Taxus", "Tetraclinis", "Thuja",
    "Thujopsis", "Torreya", "Tsuga", "Widdringtonia", "Wollemia", "Xanthocyparis",
})  # fmt: skip


def binomial(name: str) -> str:
    """Genus and species without the author; only the genus where no species is named; '' if it is no name.

    >>> [binomial(name) for name in ("QUERCUS  RUBRA L.", "Pinus sp.", "Pinus L.", "PIPA2")]
    ['Quercus rubra', 'Pinus', 'Pinus', '']
    """
    words = [word for word in re.split(r"[\s_]+", name.strip()) if word not in ("x", "\u00d7")]
    if not words or not words[0].isalpha() or words[0].casefold() in ("unknown", "other"):
        return ""
    epithet = words[1].casefold().lstrip("\u00d7") if len(words) > 1 else ""
    named = re.fullmatch(r"[^\W\d][^\W\d-]*(-[^\W\d]+)?", epithet) and epithet not in _UNSPECIFIED
    return words[0].capitalize() + (f" {epithet}" if named else "")


def genus_of(name: str) -> str:
    """The genus of a scientific name, or ''."""
    return binomial(name).partition(" ")[0]


def leaf_type_of(name: str) -> str:
    """The leaf type of a scientific name or genus, or '' if it is no name. Palms and ginkgo count as broadleaf.

    >>> [leaf_type_of(name) for name in ("Agathis australis", "Fagus", "Other")]
    ['conifer', 'broadleaf', '']
    """
    genus = genus_of(name)
    return "" if not genus else CONIFER if genus in CONIFER_GENERA else BROADLEAF


def genera(classes: Iterable[str], names: Mapping[str, str]) -> list[str]:
    """The genus of each class. One without a scientific name is a genus of its own."""
    return [genus_of(names.get(code, "")) or code for code in classes]


def one_spelling(codes: Iterable[str], preferred: Iterable[str] = ()) -> list[str]:
    """Codes that differ only in letter case, all spelt as the preferred one, else in capitals, else as the first.

    >>> one_spelling(["acru", "OTHER", "Oak", "OAK"], ["ACRU"])
    ['ACRU', 'Other', 'OAK', 'OAK']
    """
    codes = list(codes)
    capitals = [code for code in dict.fromkeys(codes) if code.isupper()]
    spellings = {code.casefold(): code for code in (*capitals, *preferred, OTHER)}
    return [spellings.setdefault(code.casefold(), code) for code in codes]
