"""The data behind report.html."""

import base64
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crownmap.base.crs import Bounds, epsg_code
from crownmap.crowns.table import ID
from crownmap.flora.taxonomy import OTHER, binomial
from crownmap.report.html import write_page
from crownmap.report.palette import UNKNOWN, colours_for
from crownmap.report.pictures import LAYERS, MAX_PICTURED_KM2, TALLEST_SHADE_M, page_pictures
from crownmap.scene.grid import enclosing, grown, overlap
from crownmap.scene.scene import Scene

MAX_CROWNS = 25_000
MAX_VIEWS = 1_000
_CELL_M = 50
_MAX_CELLS = 20_000
_LIKELIEST = 4
_SPECTRUM_POINTS = 60
_FULL_REFLECTANCE = 0.8
_Batch = tuple[gpd.GeoDataFrame, pd.DataFrame, pd.DataFrame]


class MapPage:
    """Collects crowns batch by batch. Past 25,000 it keeps only counts by square, and the page shows those."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self.names = names
        self.count = 0
        self.taxa: Counter[str] = Counter()
        self.genera: Counter[str] = Counter()
        self._batches: dict[tuple[str, Bounds], list[_Batch]] = defaultdict(list)
        self._cells: dict[tuple[str, Bounds], Counter] = defaultdict(Counter)
        self._extents: dict[tuple[str, Bounds], list[Bounds]] = defaultdict(list)

    def add(
        self,
        scene: Scene,
        within: Bounds,
        crowns: gpd.GeoDataFrame,
        probabilities: pd.DataFrame,
        reflectance: pd.DataFrame,
    ) -> None:
        """Take the crowns found `within` part of a scene, with their tables by id."""
        key = scene.name, scene.bounds
        crowns = crowns.reindex(
            columns=[ID, "taxonID", "genus", "probability", "height_m", "dead_probability", "taxa_set", "geometry"]
        )
        self.count += len(crowns)
        self.taxa.update(crowns["taxonID"].dropna())
        self.genera.update(crowns["genus"].dropna())
        self._extents[key].append(overlap(within, scene.bounds) or scene.bounds)
        x, y = (shapely.get_coordinates(shapely.centroid(crowns.geometry.to_numpy())) // _CELL_M).astype(int).T
        self._cells[key].update(zip(x.tolist(), y.tolist(), crowns["taxonID"].astype("string").fillna("")))
        if self.count > MAX_CROWNS:
            self._batches.clear()
        else:
            self._batches[key].append((crowns, probabilities, reflectance))

    def taxa_by_frequency(self) -> list[str]:
        return _by_frequency(self.taxa)

    def write(
        self,
        path: Path,
        scenes: Sequence[Scene],
        record: dict[str, Any],
        shares: pd.DataFrame,
        heights: list[int],
        typical: pd.DataFrame,
    ) -> None:
        """Write the page. `record` is the run's; `typical`, each taxon's spectrum."""
        shown = [scene for scene in scenes if (scene.name, scene.bounds) in self._extents][:MAX_VIEWS]
        extents = [enclosing(self._extents[scene.name, scene.bounds]) for scene in shown]
        extents = [overlap(grown(extent, 10), scene.bounds) or extent for scene, extent in zip(shown, extents)]
        codes = list(dict.fromkeys([*self.taxa_by_frequency(), *typical.index, *shares.index, OTHER]))
        colours = colours_for(self.taxa_by_frequency())
        bands = np.arange(typical.shape[1])[:: typical.shape[1] // _SPECTRUM_POINTS + 1]
        spectra = typical.reindex(codes).iloc[:, bands]
        views = [
            {"name": scene.name, "epsg": epsg_code(scene.crs), "bounds": extent, "pictures": pictures}
            | self._shapes(scene, extent, codes, bands)
            for scene, extent, pictures in zip(shown, extents, page_pictures(list(zip(shown, extents))))
        ]
        taxa = {
            code: {
                "code": code,
                "name": self.names.get(code, ""),
                "label": self._label(code),
                "colour": colours.get(code, UNKNOWN),
                "count": self.taxa[code],
                "typical": _packed(spectra.loc[code].to_numpy(float)),
            }
            for code in codes
        }
        data = {
            "views": views,
            "taxa": list(taxa.values()),
            "genera": colours_for(_by_frequency(self.genera)),
            "layers": LAYERS,
            "wavelengths": [round(wavelength) for wavelength in spectra.columns],
            "fullReflectance": _FULL_REFLECTANCE,
            "tallest": max(2 * len(heights), 10),
            "tallestShade": TALLEST_SHADE_M,
            "summarised": self.count > MAX_CROWNS,
        }
        limits = {"crowns": MAX_CROWNS, "km2": MAX_PICTURED_KM2, "hidden_views": len(self._extents) - len(shown)}
        write_page(path, "map.html", data=data, record=record, shares=shares, taxa=taxa, heights=heights, limits=limits)

    def _label(self, code: str) -> str:
        name = binomial(self.names.get(code, ""))
        return code if not name else name if " " in name else f"{name} sp."

    def _shapes(self, scene: Scene, extent: Bounds, codes: list[str], bands: np.ndarray) -> dict[str, list]:
        key, taxa = (scene.name, scene.bounds), pd.Index(codes)
        if self.count > MAX_CROWNS:
            return {"crowns": [], "cells": self._squares(self._cells[key], extent, taxa)}
        return {
            "crowns": [crown for batch in self._batches[key] for crown in _crowns(*batch, extent, taxa, bands)],
            "cells": [],
        }

    def _squares(self, counts: Counter, extent: Bounds, taxa: pd.Index) -> list[dict[str, Any]]:
        """Squares with their trees per hectare and commonest taxon, coarse enough to stay few."""
        table = pd.DataFrame([(*key, count) for key, count in counts.items()], columns=["x", "y", "taxon", "trees"])
        factor = int(np.sqrt(sum(map(len, self._cells.values())) / 4 / _MAX_CELLS)) + 1
        table[["x", "y"]] //= factor
        table = table.groupby(["x", "y", "taxon"], as_index=False).sum().sort_values("trees", kind="stable")
        squares = table.groupby(["x", "y"], as_index=False).agg(taxon=("taxon", "last"), trees=("trees", "sum"))
        side = _CELL_M * factor
        corners = (squares[["x", "y"]].to_numpy(float) * side - extent[:2]).round(2).tolist()
        return [
            {"box": [x, y, x + side, y + side], "taxon": int(taxon), "density": round(trees / side**2 * 1e4)}
            for (x, y), taxon, trees in zip(corners, taxa.get_indexer(squares["taxon"]), squares["trees"])
        ]


def _by_frequency(counts: Counter) -> list[str]:
    return sorted(counts, key=lambda name: (-counts[name], name))


def _packed(reflectance: np.ndarray) -> str | None:
    """A spectrum as one byte a band, on a square-root scale that keeps dark bands distinct."""
    if not np.isfinite(reflectance).all() or not len(reflectance):
        return None
    return base64.b64encode(
        (np.sqrt((reflectance / _FULL_REFLECTANCE).clip(0, 1)) * 255).round().astype(np.uint8)
    ).decode()


def _crowns(
    crowns: gpd.GeoDataFrame,
    probabilities: pd.DataFrame,
    reflectance: pd.DataFrame,
    extent: Bounds,
    taxa: pd.Index,
    bands: np.ndarray,
) -> list[dict[str, Any]]:
    """Crowns with their rings in whole centimetres from the view's corner."""
    shapes = crowns.geometry.to_numpy()
    single = np.where(
        shapely.get_num_geometries(shapes) > 1, shapely.convex_hull(shapes), shapely.get_geometry(shapes, 0)
    )
    # An outline's stair steps would triple the page's size.
    rings = shapely.get_exterior_ring(
        np.where(shapely.get_num_coordinates(single) > 12, shapely.simplify(single, 0.48), single)
    )
    chances = probabilities.reindex(crowns[ID]).to_numpy(float)
    order, columns = np.argsort(-chances, axis=1)[:, :_LIKELIEST], taxa.get_indexer(probabilities.columns)
    spectra = reflectance.reindex(crowns[ID]).to_numpy(float)
    facts = crowns.drop(columns="geometry").astype(object).where(crowns.notna(), None).to_dict("records")
    return [
        {
            "id": fact[ID],
            "ring": ((shapely.get_coordinates(ring)[:-1] - extent[:2]) * 100).round().astype(int).ravel().tolist(),
            "area": round(area, 1),
            "height": fact["height_m"],
            "taxon": int(taxon),
            "genus": fact["genus"],
            "confidence": fact["probability"],
            "dead": fact["dead_probability"],
            "set": fact["taxa_set"] and fact["taxa_set"].count("|") + 1,
            "likeliest": [[int(columns[i]), round(own[i], 3)] for i in best if np.isfinite(own[i])],
            "spectrum": _packed(spectrum[bands]) if len(spectrum) else None,
        }
        for fact, ring, area, taxon, own, best, spectrum in zip(
            facts, rings, shapely.area(shapes), taxa.get_indexer(crowns["taxonID"]), chances, order, spectra
        )
    ]
