"""Settling, once for each site, how its crowns will be named."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import geopandas as gpd
import shapely

from crownmap.base.errors import CrownmapError, warn
from crownmap.base.files import PathLike
from crownmap.classify.classifier import Classifier
from crownmap.classify.default.model import DefaultClassifier
from crownmap.classify.features import read_samples
from crownmap.classify.methods import load_classifier
from crownmap.classify.naming import Naming
from crownmap.classify.samples import concatenated
from crownmap.classify.site import SiteCorrection, read_corrections
from crownmap.classify.species_list import read_species_list
from crownmap.crowns.table import ID
from crownmap.delineate.detector.detector import Detector
from crownmap.mapping.engine import Engine
from crownmap.mapping.tasks import survey_canopy
from crownmap.mapping.tiles import survey_windows
from crownmap.mapping.zones import Zones
from crownmap.scene.scene import Scene


@dataclass(frozen=True)
class SpeciesSettings:
    """A naming before any site is known. `saved` holds corrections to reuse; `correct` is False for none at all."""

    naming: Naming
    saved: dict[str, SiteCorrection]
    correct: bool

    @classmethod
    def of(
        cls,
        model: PathLike | Classifier | None = None,
        species_list: PathLike | None = None,
        correction: PathLike | bool = True,
        coverage: float = 0.9,
    ) -> "SpeciesSettings":
        classifier = load_classifier(model)
        listed = read_species_list(species_list, classifier) if species_list else None
        saved = read_corrections(correction) if not isinstance(correction, bool) and Path(correction).exists() else {}
        if any(site.model != classifier.digest for site in saved.values()):
            raise CrownmapError(f"{correction} was estimated for another species model. Delete it, or name a new file.")
        return cls(Naming(classifier, None, listed, coverage), saved, bool(correction))


def site_namings(engine: Engine, settings: SpeciesSettings, zones: Zones | None = None) -> dict[str, Naming]:
    """A naming for each site that has a scene the model can name."""
    classifier = settings.naming.classifier
    sites: dict[str, list[Scene]] = {}
    for scene in engine.scenes:
        if not classifier.obstacle(scene):
            sites.setdefault(scene.site, []).append(scene)
    if not isinstance(classifier, DefaultClassifier):
        return dict.fromkeys(sites, settings.naming)
    namings = {}
    for site, scenes in sites.items():
        if not settings.correct:
            correction = SiteCorrection(site, classifier.digest, 0)
        else:
            correction = settings.saved.get(site) or _survey(engine, classifier, site, scenes, zones)
        namings[site] = replace(settings.naming, correction=correction)
    return namings


def _survey(
    engine: Engine, classifier: DefaultClassifier, site: str, scenes: list[Scene], zones: Zones | None
) -> SiteCorrection:
    windows = survey_windows(scenes, zones) if classifier.statistics else []
    found = (
        engine.each(f"Surveying {site}", survey_canopy, (Detector.load(), classifier.wavelengths, ()), windows)
        if windows
        else []
    )
    # A crown with no data at the site's centre says where the site is, even if no tree was found.
    middle = shapely.box(*scenes[0].bounds).centroid.buffer(1)
    marker = read_samples(
        scenes[0].only([]), gpd.GeoDataFrame({ID: [""]}, geometry=[middle]), classifier.wavelengths, ()
    )
    return classifier.survey(concatenated([marker, *found]), site)


def naming_key(naming: Naming) -> list[Any]:
    """All that a naming's answers depend on. A site that does not depart is named without its correction."""
    correction = asdict(naming.correction) if naming.correction and naming.correction.departure else None
    return [naming.classifier.digest, correction, naming.listed and asdict(naming.listed), naming.coverage]


def site_findings(namings: dict[str, Naming], settings: SpeciesSettings) -> list[str]:
    """What the user should know of each site. Departures are also raised as warnings."""
    findings = []
    for site, naming in namings.items():
        if settings.saved and site not in settings.saved:
            warn(f"The saved correction has no site named {site}, so one was estimated. --site sets the name.")
        if naming.correction and settings.correct:
            findings.append(naming.correction.in_words())
        if naming.correction and naming.correction.departure:
            warn(findings[-1])
        elif caveat := naming.caveat():
            findings.append(f"{site}: the species sets carry no guarantee, because {caveat}.")
    return findings
