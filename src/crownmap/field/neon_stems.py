"""NEON's vegetation structure tables (DP1.10098.001) as positioned stems."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from crownmap.base.errors import CrownmapError, warn
from crownmap.base.tables import Table, read_table
from crownmap.crowns.labels import QUALIFIER
from crownmap.field.neon_locations import POINTS_FILE, locate

_MEASURED = ("plantStatus", "canopyPosition")
_SIZES = {"height": "height", "dbh": "stemDiameter", "crown": "maxCrownDiameter"}
_SIZES["ninetyCrownDiameter"] = "ninetyCrownDiameter"


def is_neon_table(path: Path) -> bool:
    """Whether a file is named as one of the product's tables."""
    return any(f"vst_{name}" in path.name.casefold() for name in ("mapping", "apparent", "perplot", "non", "shrub"))


def tree_ids(ids: pd.Series) -> pd.Series:
    """NEON's ids without the trailing letter that marks an extra bole."""
    return ids.str.replace(r"^(NEON\..*\d)[A-Z]+$", r"\1", regex=True)


def measurement_years(table: Table, columns: Sequence[str] = ("eventID", "year", "date")) -> pd.Series:
    """The year of each row: from its campaign's name where there is one, as `date` may be the day of tagging."""
    years = [table.text(name).str.extract(r"(?<!\d)((?:19|20)\d\d)(?:\d{4})?(?!\d)")[0] for name in columns]
    years.append("20" + table.text("date").str.extract(r"^\d\d?[-/. ]\w+[-/. ](\d\d)$")[0])
    serial = (
        table.text("date").str.extract(r"^([2-5]\d{4})(?:[.,]\d+)?$")[0].astype(float)
    )  # a spreadsheet's day number
    years.append(pd.to_datetime(serial, unit="D", origin="1899-12-30").dt.year)
    return pd.concat(years, axis=1).astype(float).bfill(axis=1).iloc[:, 0]


def read_mapping(paths: Sequence[Path]) -> pd.DataFrame:
    """Each tree's latest taxon, and its latest distance and azimuth from a reference point."""
    required = ("individualID", "namedLocation", "pointID", "stemDistance", "stemAzimuth", "taxonID")
    parts = []
    for path in paths:
        table = read_table(path, dict.fromkeys(required, ()), dict.fromkeys(("scientificName", "date", QUALIFIER), ()))
        point, distance, azimuth = table.text("pointID"), table.numbers("stemDistance"), table.numbers("stemAzimuth")
        mapped = (point != "") & distance.notna() & azimuth.notna()
        columns = {
            "stemID": tree_ids(table.text("individualID", required=True)),
            "main_bole": tree_ids(table.text("individualID")) == table.text("individualID"),
            "year": measurement_years(table, ("date",)),
            QUALIFIER: table.text(QUALIFIER).where(table.text("taxonID") != ""),
            "location": (table.text("namedLocation") + "." + point.str.replace(r"[.,]0$", "", regex=True)).where(
                mapped
            ),
            "east": (distance * np.sin(np.radians(azimuth))).where(mapped),
            "north": (distance * np.cos(np.radians(azimuth))).where(mapped),
        }
        parts.append(
            pd.DataFrame(columns | {name: table.text(name).replace("", None) for name in ("taxonID", "scientificName")})
        )
    rows = pd.concat(parts).sort_values(["main_bole", "year"], kind="stable", na_position="first")
    latest = rows.groupby("stemID", as_index=False).last().drop(columns=["main_bole", "year"])
    return latest.fillna(dict.fromkeys(("location", "taxonID", "scientificName", QUALIFIER), ""))


def read_neon_stems(paths: Sequence[Path], *, online: bool = True) -> pd.DataFrame:
    """A row for each measurement of each tree, with `easting`, `northing` and `epsg` where it was mapped."""
    mappings = [path for path in paths if "vst_mapping" in path.name.casefold()]
    if not mappings:
        raise CrownmapError(
            f"{paths[0]} has no positions or taxa. Give its folder, with the vst_mappingandtagging table."
        )
    trees = read_mapping(mappings)
    points = _reference_points(mappings, sorted(set(trees["location"]) - {""}) if online else [])
    trees = trees.merge(points, "left", "location")
    trees = trees.assign(easting=trees["easting"] + trees["east"], northing=trees["northing"] + trees["north"])
    measurements = [pd.DataFrame(columns=["stemID", "year", *_SIZES, *_MEASURED])]
    for path in (path for path in paths if "vst_apparent" in path.name.casefold()):
        optional = dict.fromkeys(("eventID", "date", *_SIZES.values(), *_MEASURED), ())
        table = read_table(path, {"individualID": ()}, optional)
        columns = {
            "stemID": tree_ids(table.text("individualID")),
            "year": measurement_years(table),
            **{name: table.numbers(header) for name, header in _SIZES.items()},
        }
        measurements.append(pd.DataFrame(columns | {name: table.text(name) for name in _MEASURED}))
    stems = trees.drop(columns=["location", "east", "north"]).merge(
        pd.concat(measurements).drop_duplicates(), "left", "stemID"
    )
    return stems.fillna(dict.fromkeys(_MEASURED, "")).astype(
        dict.fromkeys(("easting", "northing", "epsg", "year", *_SIZES), float)
    )


def _reference_points(mappings: Sequence[Path], names: list[str]) -> pd.DataFrame:
    saved = sorted({file for path in mappings if (file := path.with_name(POINTS_FILE)).exists()})
    if not saved:
        if names:
            warn(
                f"There is no {POINTS_FILE} beside {mappings[0]}, so NEON's locations API is now asked online where "
                f"{len(names)} reference points lie. `crownmap fetch neon --product stems` saves that file."
            )
        return locate(names)
    numeric = ("easting", "northing", "epsg")
    tables = [read_table(file, dict.fromkeys(("location", *numeric), ())) for file in saved]
    parts = [
        pd.DataFrame({"location": t.text("location"), **{name: t.numbers(name, required=True) for name in numeric}})
        for t in tables
    ]
    return pd.concat(parts).drop_duplicates("location")
