"""NEON's airborne products and stems, through neonutilities."""

import contextlib
import io
import logging
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import urlsplit

import shapely

from crownmap.base.errors import CrownmapError, require_extra, some, warn
from crownmap.base.files import PathLike, atomic
from crownmap.base.progress import task
from crownmap.base.tables import write_table
from crownmap.field.neon_locations import POINTS_FILE, locate

# The first product that has the year is taken, so that two kinds of reflectance never mix.
PRODUCTS = {
    "rgb": (("DP3.30010.001",), r"_image\.tif$"),
    "hsi": (("DP3.30006.002", "DP3.30006.001"), r"_reflectance\.h5$"),
    "chm": (("DP3.30015.001",), r"_CHM\.tif$"),
    "las": (("DP1.30003.001",), r"_classified_point_cloud(_colorized)?\.laz$"),
    "stems": (("DP1.10098.001",), r"vst_(mappingandtagging|apparentindividual).*basic.*\.csv$"),
}
_STEM_YEARS = 5  # either side of the flight: NEON measures a plot again within five years
_TILE_M = 1000  # NEON's mosaics, each named for its south-west corner


@dataclass(frozen=True)
class RemoteFile:
    """A file that NEON offers, and where it belongs here."""

    path: Path
    size: int
    crc32c: str | None
    url: str = field(repr=False)  # signed

    def matches(self, path: Path) -> bool:
        """Whether a local file is this one, whole."""
        from neonutilities.helper_mods.api_helpers import calculate_crc32c

        whole = path.is_file() and path.stat().st_size == self.size
        return whole and (not self.crc32c or calculate_crc32c(path).zfill(8) == self.crc32c.zfill(8))


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """neonutilities prints and logs its failures, with signed URLs and at times the token in them."""
    level = logging.root.manager.disable
    logging.disable(logging.INFO)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(level)


def _token() -> str:
    if not (token := os.environ.get("NEON_TOKEN", "").strip()):
        raise CrownmapError("NEON needs an API token. Get one from your account at neonscience.org and set NEON_TOKEN.")
    return token


def _ask(endpoint: str) -> dict[str, Any]:
    from neonutilities.helper_mods import api_helpers

    try:
        with _quiet():
            answer = api_helpers.get_api(api_helpers.baseurl + endpoint, _token())
    except ConnectionError:
        raise CrownmapError("NEON's API cannot be reached. Check the connection, and try again.") from None
    if answer is None:
        raise CrownmapError(f"NEON's API refused '{endpoint}'. Check that NEON_TOKEN is valid and has not expired.")
    return answer.json()["data"]


def list_neon_files(
    site: str,
    year: int,
    out: PathLike,
    *,
    products: Sequence[str] = (),
    aoi: PathLike | None = None,
    provisional: bool = False,
) -> list[RemoteFile]:
    """The files of a site and year, within `aoi` if given. Stems come for the whole site and the years around."""
    require_extra("neon", "Downloading from NEON", "neonutilities")
    from neonutilities.aop_download import get_shared_flights

    if unknown := set(products) - set(PRODUCTS):
        raise CrownmapError(f"{some(unknown)} is not a product. Use {', '.join(PRODUCTS)}.")
    if not re.fullmatch("[A-Za-z]{4}", site):
        raise CrownmapError(f"'{site}' is not a NEON site. Give its four-letter code, such as OSBS.")
    _token()
    with _quiet():
        flown = get_shared_flights(site.upper())
    area, files = _area(aoi, flown) if aoi else None, []
    for name in products or PRODUCTS:
        if name == "stems":
            offered = _offered(
                name, site.upper(), range(year - _STEM_YEARS, year + _STEM_YEARS + 1), Path(out), provisional
            )
            # Each month repeats the whole mapping table.
            repeats = [file for file in offered if "mappingandtagging" in file.path.name][:-1]
            files += [file for file in offered if file not in repeats]
            continue
        offered = _offered(name, flown, [year], Path(out), provisional)
        files += [file for file in offered if area is None or _tile(file.path.name).intersection(area).area > 0]
    if not files or (aoi and set(products) != {"stems"} and all(file.path.suffix == ".csv" for file in files)):
        raise CrownmapError(f"NEON has nothing for {site} in {year}{' within that area' * bool(aoi)}. Check them.")
    return files


def _offered(name: str, site: str, years: Sequence[int], out: Path, provisional: bool) -> list[RemoteFile]:
    codes, pattern = PRODUCTS[name]
    flown, withheld = set(), False
    for code in codes:
        sites = _ask(f"products/{code}")["siteCodes"] or []
        months = sorted(month for entry in sites if entry["siteCode"] == site for month in entry["availableMonths"])
        flown |= {month[:4] for month in months}
        files = {}
        for month in (month for month in months if int(month[:4]) in years):
            release = _ask(f"data/{code}/{site}/{month}")
            if release["release"] == "PROVISIONAL" and not provisional:
                withheld = True
                continue
            for entry in (entry for entry in release["files"] if re.search(pattern, entry["name"])):
                path = out / code / _relative_path(entry, flat=name == "stems")
                files[path] = RemoteFile(path, int(entry["size"]), entry.get("crc32c"), entry["url"])
        if files:
            return list(files.values())
    hint = (
        "It is provisional: add --provisional" if withheld else f"Years with it: {', '.join(sorted(flown)) or 'none'}"
    )
    warn(f"NEON has no released {name} for {site} then. {hint}.")
    return []


def _relative_path(entry: dict[str, Any], *, flat: bool) -> Path:
    """The path in NEON's download tree, whose folders carry the year."""
    link = urlsplit(entry["url"]).path
    path = PureWindowsPath(entry["name"] if flat else link.lstrip("/"))
    if path.anchor or ".." in (*path.parts, *re.split("[/,?]", entry["url"])):
        raise CrownmapError(
            f"NEON's listing names a path outside the download folder ({entry['name']}) and is refused."
        )
    return Path(*path.parts)


def _tile(name: str) -> shapely.Geometry:
    corner = re.search(r"_(\d{6})_(\d{7})_", name)
    return (
        shapely.box(*(int(corner[axis]) + step for step in (0, _TILE_M) for axis in (1, 2)))
        if corner
        else shapely.Polygon()
    )


def _area(aoi: PathLike, site: str) -> shapely.Geometry:
    from crownmap.mapping.zones import read_zones

    zones, place = read_zones(aoi), locate([site])
    if place.empty:
        raise CrownmapError(f"NEON knows no site {site}. Check its code.")
    return zones.shapes(f"EPSG:{place['epsg'][0]}").union_all()


def missing_files(files: Sequence[RemoteFile]) -> list[RemoteFile]:
    """Those not yet here, whole."""
    return [file for file in files if not file.matches(file.path)]


def download(files: Sequence[RemoteFile]) -> None:
    """Fetch files. Each takes its place only once its size and checksum are right."""
    from neonutilities.helper_mods.api_helpers import download_file

    failed = []
    with task("Downloading", sum(file.size for file in files) / 1e6, "MB") as advance:
        for file in files:
            file.path.parent.mkdir(parents=True, exist_ok=True)
            # The library chooses its own name, keeps error pages and half files, and reports neither.
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=file.path.parent) as scratch, _quiet():
                download_file(file.url, scratch, chunk_size=1 << 20, token=_token())
                arrived = [path for path in Path(scratch).rglob("*") if file.matches(path)]
                if arrived:
                    arrived[0].replace(file.path)
                else:
                    failed.append(file.path.name)
            advance(file.size / 1e6)
    if failed:
        raise CrownmapError(
            f"{len(failed)} files did not arrive whole: {some(failed)}. Run the command again for them."
        )


def position_stems(files: Sequence[RemoteFile]) -> Path | None:
    """Write the reference points and `stems.csv` beside the stem tables among `files`, and return that folder."""
    from crownmap.field.neon_stems import read_mapping, read_neon_stems

    mappings = [file.path for file in files if "mappingandtagging" in file.path.name]
    if not mappings:
        return None
    folder = mappings[0].parent
    with atomic(folder / POINTS_FILE) as scratch:
        write_table(
            locate(sorted(set(read_mapping(sorted(folder.glob("*mappingandtagging*")))["location"]) - {""})), scratch
        )
    with atomic(folder / "stems.csv") as scratch:
        write_table(read_neon_stems(sorted(folder.glob("*vst_*.csv"))), scratch)
    return folder
