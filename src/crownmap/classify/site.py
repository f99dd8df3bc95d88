"""What is known of a site from its unlabelled canopy, and the file that keeps it."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

from crownmap.base.errors import UnreadableFileError
from crownmap.base.files import PathLike, existing, write_json

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Finding:
    """Something that the user should know of a site; `warning` if it should also be raised as one."""

    text: str
    warning: bool = False


@dataclass(frozen=True)
class SiteCorrection:
    """`departure` runs from 0 (like the training data) to 1 (a new site); `misfit` is 1 for held-out training trees."""

    site: str
    model: str
    departure: float
    crowns: int = 0
    misfit: float | None = None
    conifer_share: float = 0.5
    mean_spectrum: tuple[float, ...] = field(default=(), repr=False)

    def in_words(self) -> str:
        """How far the site departs from the training data, and what follows."""
        if self.misfit is None:
            place = "is not known to lie within" if self.departure else "lies within"
            finding = f"{self.site} has no reflectance to compare, and {place} 20 km of the training plots."
        else:
            finding = (
                f"{self.site}: the spectra of {self.crowns} crowns lie {self.misfit**0.5:.1f} times as far from "
                "the model's species as those of held-out training trees."
            )
        if not self.departure:
            return f"{finding} That is like the training data."
        degree = "far" if self.departure > 0.67 else "somewhat"
        return (
            f"{finding} It departs {degree} from the training data, so confidence is lowered and the species sets "
            "carry no guarantee. Treat names as suggestions; a species list or a few labelled trees will help."
        )


def write_corrections(corrections: Iterable[SiteCorrection], path: PathLike) -> None:
    """Save corrections for reuse."""
    write_json(path, {"format_version": FORMAT_VERSION, "sites": [asdict(correction) for correction in corrections]})


def read_corrections(path: PathLike) -> dict[str, SiteCorrection]:
    """Saved corrections by site."""
    file = existing(path)
    try:
        content = json.loads(file.read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise ValueError("it is from a later crownmap")
        sites = [{**site, "mean_spectrum": tuple(map(float, site["mean_spectrum"]))} for site in content["sites"]]
        return {site["site"]: SiteCorrection(**site) for site in sites}
    except (ValueError, KeyError, TypeError, OSError) as error:
        raise UnreadableFileError(file, f"not a site correction: {error}") from error
