"""What the user chose about species, and from that the naming of each site. No pixels are read here."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from crownmap.base.errors import CrownmapError
from crownmap.base.files import PathLike
from crownmap.classify.classifier import Classifier
from crownmap.classify.methods import load_classifier
from crownmap.classify.naming import Naming
from crownmap.classify.samples import Place, Samples
from crownmap.classify.site import Finding, SiteCorrection, read_corrections, write_corrections
from crownmap.classify.species_list import SpeciesList, read_species_list


@dataclass(frozen=True)
class SpeciesSettings:
    """`saved` holds corrections to reuse; `correct` is False to leave the spectra as they are."""

    classifier: Classifier
    listed: SpeciesList | None
    saved: dict[str, SiteCorrection]
    correct: bool
    coverage: float
    flora: bool
    species: bool

    @classmethod
    def of(
        cls,
        model: PathLike | Classifier | None = None,
        species_list: PathLike | None = None,
        correction: PathLike | bool = True,
        coverage: float = 0.9,
        flora: bool = True,
        species: bool = True,
    ) -> Self:
        """Open and check the files that the user named."""
        if not 0 < coverage < 1:
            raise CrownmapError(f"The coverage must lie between 0 and 1, such as 0.9, not {coverage:g}.")
        classifier = load_classifier(model)
        listed = read_species_list(species_list, classifier) if species_list else None
        saved = read_corrections(correction) if not isinstance(correction, bool) and Path(correction).exists() else {}
        if any(site.model != classifier.digest for site in saved.values()):
            raise CrownmapError(f"{correction} was estimated for another species model. Delete it, or name a new file.")
        return cls(classifier, listed, saved, bool(correction), coverage, flora, species)

    def naming_for(self, site: str, canopy: Samples, place: Place | None) -> Naming:
        """How to name a site's crowns, given an evenly spread sample of them, which may be empty."""
        correction = self.saved.get(site) or self.classifier.survey(canopy, site, place)
        if correction and not self.correct:
            correction = replace(correction, mean_spectrum=())
        naming, findings = Naming(self.classifier, correction, self.listed, self.coverage), []
        if self.saved and site not in self.saved:
            text = f"The saved correction has no site named {site}, so one was estimated. --site sets the name."
            findings.append(Finding(text, warning=True))
        if correction:
            findings.append(Finding(correction.in_words(), warning=bool(correction.departure)))
        if not naming.departure and (caveat := naming.caveat()):
            findings.append(Finding(f"{site}: the species sets carry no guarantee, because {caveat}."))
        return replace(naming, findings=tuple(findings))

    def save_corrections(self, namings: Mapping[str, Naming], path: PathLike | bool) -> None:
        """Add newly estimated corrections to a file. Nothing is written for a `path` of True or False."""
        corrections = {site: naming.correction for site, naming in namings.items() if naming.correction}
        if isinstance(path, bool) or not self.correct:
            return
        if set(corrections) - set(self.saved) or not Path(path).exists():
            write_corrections((corrections | self.saved).values(), path)

    def record(self) -> dict[str, Any]:
        """What `run.json` says of the classification."""
        return {
            "method": self.classifier.name,
            "model": self.classifier.digest,
            "coverage": self.coverage,
            "site_correction": self.correct,
            "flora": self.flora,
            "species": self.species,
        }
