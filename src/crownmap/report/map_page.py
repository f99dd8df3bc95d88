"""The data behind report.html."""

import base64
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crownmap.base.crs import Bounds, epsg_code
from crownmap.crowns.columns import ID, names_of, our_columns
from crownmap.flora.taxonomy import OTHER
from crownmap.report.html import write_page
from crownmap.report.legend import UNNAMED, Legend, answers, taxon_label
from crownmap.report.palette import UNKNOWN
from crownmap.report.pictures import LAYERS, MAX_PICTURED_KM2, TALLEST_SHADE_M, View

MAX_CROWNS = 25_000
MAX_VIEWS = 1_000
_CELL_M = 50  # the finest square that stands for its trees
_MAX_CELLS = 20_000  # shapes that a browser draws without delay
_LIKELIEST = 4  # taxa on a crown's card
_SPECTRUM_POINTS = 60  # as many as its chart can show
_FULL_REFLECTANCE = 0.8  # no canopy is brighter
# An outline's stair steps would triple the page's size, so rings of more corners than this lose steps under this size.
_PLAIN_CORNERS, _STAIR_STEP_M = 12, 0.48
_GROUPINGS = ("Name", "Likeliest species", "Genus", "Leaf type")
_FACTS = names_of("crown", "species", "stem")


@dataclass(frozen=True)
class StandFacts:
    """What the page says beside the map. `taxa` is `Stand.taxa`; the lists count trees by 2 m and by 10 cm."""

    figures: Mapping[str, float | None]
    taxa: pd.DataFrame
    heights: list[int]
    diameters: Sequence[int] = ()


@dataclass(frozen=True)
class Provenance:
    """How the map was made, and what the reader should know. `steps` holds the settings of each step, by its name.

    `corrections` are the rows already applied, `commands` those that take a saved file ('apply', 'adapt', 'train'),
    and `departures` say how new each site is to the species model, from 0 to 1.
    """

    finished: str
    sites: Sequence[str]
    inputs: Sequence[str]
    warnings: Sequence[str]
    findings: Sequence[str] = ()
    crowns_file: str = "the crown file"
    damaged_files: Sequence[str] = ()
    note: str = ""
    steps: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    corrections: Sequence[Mapping[str, str]] = ()
    commands: Mapping[str, str] = field(default_factory=dict)
    departures: Mapping[str, float] = field(default_factory=dict)


class MapPage:
    """Collects crowns batch by batch. Past 25,000 it keeps only counts by square, and the page shows those."""

    def __init__(self, scientific_names: Mapping[str, str], typical: pd.DataFrame) -> None:
        """`typical` has a spectrum for some taxa, with wavelengths as columns."""
        self.scientific_names = scientific_names
        self.count = 0
        self.legends = {name: Legend() for name in _GROUPINGS}
        self._bands = np.arange(typical.shape[1])[:: typical.shape[1] // _SPECTRUM_POINTS + 1]
        self._typical = typical.iloc[:, self._bands]
        self._taxa: dict[str, int] = {}
        self._crowns: dict[tuple[str, Bounds], dict[str, list]] = defaultdict(lambda: defaultdict(list))
        self._cells: dict[tuple[str, Bounds], Counter] = defaultdict(Counter)

    @property
    def names(self) -> Legend:
        return self.legends["Name"]

    def add(self, view: View, crowns: gpd.GeoDataFrame, probabilities: pd.DataFrame, reflectance: pd.DataFrame) -> None:
        """Take some of a view's crowns, with their tables by id."""
        key, own = (view.scene.name, view.scene.bounds), answers(crowns, self.scientific_names)
        facts = pd.DataFrame(crowns).reindex(columns=[name for name in _FACTS if name in our_columns(crowns)])
        facts = facts.reindex(columns=_FACTS).assign(taxonID=crowns.get("taxonID")).replace({"": None})
        likeliest = facts["taxonID"].map(lambda code: taxon_label(code, self.scientific_names), na_action="ignore")
        columns = own, likeliest, facts["genus"], facts["leaf_type"]
        groups = [self.legends[name].add(pd.DataFrame(column)) for name, column in zip(_GROUPINGS, columns)]
        self.count += len(crowns)
        x, y = (shapely.get_coordinates(shapely.centroid(crowns.geometry.to_numpy())) // _CELL_M).astype(int).T
        self._cells[key].update(zip(x.tolist(), y.tolist(), groups[0]))
        if self.count > MAX_CROWNS:
            self._crowns.clear()
            return
        chances = probabilities.reindex(crowns[ID]).to_numpy(float)
        spectra = reflectance.reindex(crowns[ID]).to_numpy(float)
        shown = {
            "id": crowns[ID].tolist(),
            "ring": rings_of(crowns, view.bounds),
            "area": np.where(facts["crown_area_m2"].isna(), crowns.area, facts["crown_area_m2"]).astype(float).round(1),
            "height": facts["height_m"],
            "dbh": facts["dbh_cm"],
            "taxon": [-1 if pd.isna(code) else self._place(code) for code in facts["taxonID"].tolist()],
            **dict(zip(_GROUPINGS, groups)),
            "confidence": facts["probability"],
            "dead": facts["dead_probability"],
            "conifer": facts["conifer_probability"],
            "sensors": facts["sensors"],
            "yours": facts["user_label"],
            "set": facts["taxa_set"].map(lambda taxa: taxa.count("|") + 1, na_action="ignore"),
            "likeliest": _likeliest(chances, [self._place(code) for code in probabilities.columns]),
            "spectrum": _packed(spectra[:, self._bands]) if spectra.shape[1] else [None] * len(crowns),
        }
        for name, values in shown.items():
            self._crowns[key][name] += _plain(values)

    def _place(self, code: str) -> int:
        return self._taxa.setdefault(code, len(self._taxa))

    def write(
        self, path: Path, views: Sequence[View], pictures: Iterable[Any], stand: StandFacts, made: Provenance
    ) -> None:
        """Write the page. `pictures` gives the `page_layers` of each view in turn."""
        for code in (*stand.taxa.index, *self._typical.index, OTHER):
            self._place(code)
        entries = {name: legend.entries() for name, legend in self.legends.items()}
        places = [{entry.label: place for place, entry in enumerate(own)} for own in entries.values()]
        colours = {entry.label: entry.colour for name in ("Likeliest species", "Name") for entry in entries[name]}
        spectra = _packed(self._typical.reindex(list(self._taxa)).to_numpy(float))
        taxa = {
            code: {"code": code, "name": self.scientific_names.get(code, ""), "typical": spectrum}
            | {"label": (label := taxon_label(code, self.scientific_names)), "colour": colours.get(label, UNKNOWN)}
            for code, spectrum in zip(self._taxa, spectra)
        }
        data = {
            "views": [self._view(view, own, places) for view, own in zip(views[:MAX_VIEWS], pictures)],
            "taxa": list(taxa.values()),
            "groupings": [{"name": name, "entries": list(map(asdict, own))} for name, own in entries.items()],
            "unnamed": UNNAMED,
            "layers": LAYERS,
            "wavelengths": [round(wavelength) for wavelength in self._typical.columns],
            "fullReflectance": _FULL_REFLECTANCE,
            "tallest": max(2 * len(stand.heights), 10),
            "tallestShade": TALLEST_SHADE_M,
            "summarised": self.count > MAX_CROWNS,
        }
        limits = {"crowns": MAX_CROWNS, "km2": MAX_PICTURED_KM2, "hidden_views": max(len(views) - MAX_VIEWS, 0)}
        write_page(path, "map.html", data=data, made=made, stand=stand, taxa=taxa, limits=limits)

    def _view(self, view: View, pictures: Any, places: list[dict[str, int]]) -> dict[str, Any]:
        key = view.scene.name, view.scene.bounds
        columns = dict(self._crowns[key])  # by column, which is a third of the size and quicker to write
        columns["groups"] = list(zip(*(map(own.get, columns.pop(name, ())) for own, name in zip(places, _GROUPINGS))))
        cells = self._squares(self._cells[key], view.bounds, places[0]) if self.count > MAX_CROWNS else []
        place = {"name": view.scene.name, "epsg": epsg_code(view.scene.crs), "bounds": view.bounds}
        return place | {"pictures": pictures, "columns": columns, "cells": cells}

    def _squares(self, counts: Counter, extent: Bounds, places: Mapping[str, int]) -> list[dict[str, Any]]:
        """Squares with their trees per hectare and commonest name, coarse enough to stay few."""
        table = pd.DataFrame([(*key, count) for key, count in counts.items()], columns=["x", "y", "taxon", "trees"])
        factor = int(np.sqrt(sum(map(len, self._cells.values())) / 4 / _MAX_CELLS)) + 1
        table[["x", "y"]] //= factor
        table = table.groupby(["x", "y", "taxon"], as_index=False).sum().sort_values("trees", kind="stable")
        squares = table.groupby(["x", "y"], as_index=False).agg(taxon=("taxon", "last"), trees=("trees", "sum"))
        side = _CELL_M * factor
        corners = (squares[["x", "y"]].to_numpy(float) * side - extent[:2]).round(2).tolist()
        return [
            {"box": [x, y, x + side, y + side], "groups": [places[taxon]], "density": round(trees / side**2 * 1e4)}
            for (x, y), taxon, trees in zip(corners, squares["taxon"], squares["trees"])
        ]


def _plain(column: Any) -> list:
    """Values as JSON takes them, with None for those missing."""
    if isinstance(column, pd.Series):
        return column.to_numpy(object, na_value=None).tolist()
    return column.tolist() if isinstance(column, np.ndarray) else column


def _packed(reflectance: np.ndarray) -> list[str | None]:
    """Spectra as one byte a band, on a square-root scale that keeps dark bands distinct. A missing band is 0."""
    levels = np.nan_to_num(1 + np.sqrt((reflectance / _FULL_REFLECTANCE).clip(0, 1)) * 254).round().astype(np.uint8)
    return [base64.b64encode(own.tobytes()).decode() if own.any() else None for own in levels]


def _likeliest(chances: np.ndarray, places: list[int]) -> list[list[tuple[int, float]]]:
    order = np.argsort(-chances, axis=1)[:, :_LIKELIEST]
    taxa, shares = np.array(places, int)[order].tolist(), np.take_along_axis(chances, order, axis=1).round(3).tolist()
    return [list(zip(*own)) if own[1] and not math.isnan(own[1][0]) else [] for own in zip(taxa, shares)]


def rings_of(crowns: gpd.GeoDataFrame, view: Bounds) -> list[list[int]]:
    """Each crown's ring in whole centimetres from the view's corner."""
    shapes = shapely.get_geometry(whole := crowns.geometry.to_numpy(), 0)
    several = shapely.get_num_geometries(whole) > 1
    shapes[several] = shapely.convex_hull(whole[several])
    stepped = shapely.get_num_coordinates(shapes) > _PLAIN_CORNERS
    shapes[stepped] = shapely.simplify(shapes[stepped], _STAIR_STEP_M)
    rings = shapely.get_exterior_ring(shapes)
    numbers = ((shapely.get_coordinates(rings) - view[:2]) * 100).round().astype(int).ravel().tolist()
    ends = (2 * shapely.get_num_coordinates(rings).cumsum()).tolist()
    return [numbers[start : end - 2] for start, end in pairwise([0, *ends])]
