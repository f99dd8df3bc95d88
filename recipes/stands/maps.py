"""NEON's plots as each method maps them. Mapping takes minutes, so its results are kept in a folder."""

import hashlib
import json
import re
import warnings
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import laspy
import numpy as np
import pandas as pd
import rasterio
from rasterio.transform import from_origin
from skimage.measure import block_reduce

import crownmap
from crownmap.crowns.table import boxes_of
from crownmap.delineate.detector.detector import FastDetector
from crownmap.delineate.methods import CANOPY_METHODS
from crownmap.inventory.crowding import cover_around, crowding, naturalness
from crownmap.inventory.hidden import step_name
from crownmap.inventory.stems import crown_diameters
from crownmap.scene.grid import Grid
from recipes.allometry.trees import DATA
from recipes.detector.lineages import LEFT_OUT

PIXEL_M = 0.1
POINTS, RASTER, PICTURE = "points", "a 1 m canopy model", "points and RGB"
BOX = ["west", "south", "east", "north"]
FLIGHT_YEAR = 2019  # of most of the points


@cache
def totals():
    return pd.read_csv(DATA / "neon-lidar/totals.csv").set_index("plotID")


@cache
def boxed_stems():
    return pd.read_parquet(DATA / "inventory/neon-crown-stems.parquet")


@cache
def clouds():
    """By plot, the points of those that have field totals or boxed stems."""
    wanted = {*totals().index, *boxed_stems()["plotID"]}
    return {path.stem: path for path in sorted(DATA.glob("neon-lidar/*/*.laz")) if path.stem in wanted}


@cache
def crs_of(plot):
    if plot in totals().index:
        return f"EPSG:{totals().loc[plot, 'epsg']}"
    return f"EPSG:{32600 + int(boxed_stems().query('plotID == @plot')['zone'].iloc[0])}"


@cache
def images():
    """By plot, the image that is nearest in time to the points."""
    found = {}
    for name in pd.read_csv(DATA / "neon-plots/images.csv")["image_path"]:
        if match := re.fullmatch(r"([A-Z]{4}_\d+)_(\d{4}|undated)", Path(name).stem):
            years_off = abs(int(match[2]) - FLIGHT_YEAR) if match[2].isdecimal() else np.inf
            found.setdefault(match[1], []).append((years_off, name))
    return {plot: DATA / "neon-plots" / min(own)[1] for plot, own in found.items()}


@dataclass(frozen=True, eq=False)
class Mapping:
    """A method on one kind of data. `unseen` has, by site, a detector that never saw it, to use in its place there."""

    method: object
    data: str
    unseen: dict

    @property
    def label(self):
        return f"{self.method.name}, {self.data}"

    @property
    def height_cell(self):
        return 1.0 if self.data == RASTER else 0.5

    @property
    def step(self):
        return step_name(self.method.name, self.height_cell, from_imagery=self.data == PICTURE)

    def covers(self, plot):
        return self.data != PICTURE or plot in images()

    def method_at(self, plot):
        return self.unseen.get(plot[:4], self.method)


def mappings(detector=None, folds=()):
    """Every method on each kind of data. `folds` are the files of the lineages `without-a` and `without-b`."""
    unseen = {}
    for lineage, file in zip(("without-a", "without-b"), folds):
        unseen |= dict.fromkeys(LEFT_OUT[lineage], crownmap.delineator(model=file))
    detectors = (crownmap.delineator(model=detector), unseen), (crownmap.delineator(FastDetector.name), {})
    canopy = [Mapping(crownmap.delineator(name), data, {}) for name in CANOPY_METHODS for data in (POINTS, RASTER)]
    return [Mapping(own, data, others) for own, others in detectors for data in (POINTS, PICTURE, RASTER)] + canopy


@dataclass(frozen=True)
class Maps:
    """What is in the folder is known by its method and model, so empty it if the library's methods change."""

    folder: Path

    def canopy(self, plot):
        """Canopy heights from the points, and their grid."""
        if not (path := self._kept("canopy", f"{plot}.npz")).exists():
            scene = self._scene(plot, POINTS)
            grid = scene.height_grid(scene.bounds)
            np.savez(path, heights=scene.read_height(grid), grid=[grid.left, grid.top, grid.resolution])
        with np.load(path) as kept:
            return kept["heights"], Grid(*kept["grid"].tolist(), *kept["heights"].shape[::-1])

    def crowns(self, plot, mapping):
        """Each one's `BOX`, top, `height_m`, `crown` diameter and `crowding`, and whether it was `grown`."""
        method, data = mapping.method_at(plot), mapping.data
        key = hashlib.sha256(json.dumps([method.describe(), data]).encode()).hexdigest()[:12]
        if not (path := self._kept(f"{method.name}-{key}", f"{plot}.npy")).exists():
            with warnings.catch_warnings(action="ignore"):
                found = method.delineate(self._scene(plot, data))
            np.save(
                path, np.column_stack([boxes_of(found), found[["top_x", "top_y", "height_m"]], crown_diameters(found)])
            )
        table = pd.DataFrame(np.load(path), columns=[*BOX, "top_x", "top_y", "height_m", "crown"])
        tops, (heights, grid) = table[["top_x", "top_y"]].to_numpy(), self.canopy(plot)
        cover = cover_around(heights, grid, tops, table["crown"].to_numpy())
        table = table.assign(grown=method.name in CANOPY_METHODS)
        return table.assign(crowding=crowding(cover, naturalness(tops, table["height_m"].to_numpy())))

    @lru_cache(maxsize=3)  # noqa: B019
    def _scene(self, plot, data):
        files = {"chm": self._canopy_model(plot)} if data == RASTER else {"las": clouds()[plot]}
        files |= {"rgb": self._placed_image(plot)} if data == PICTURE else {}
        return crownmap.open_scenes(**files, crs=crs_of(plot))[0]

    def _canopy_model(self, plot):
        """The highest of each four cells, much as a canopy model of 1 m has it."""
        heights, grid = self.canopy(plot)
        heights = block_reduce(heights, 2, np.nanmax, np.nan)[None].astype(np.float32)
        return self._written(plot, "chm", heights, (grid.left, grid.top), 2 * grid.resolution)

    def _placed_image(self, plot):
        """On the square that both it and the points were cut to."""
        with laspy.open(clouds()[plot]) as cloud, rasterio.open(images()[plot]) as image:
            corner, bands = (round(cloud.header.mins[0], 1), round(cloud.header.maxs[1], 1)), image.read()[:3]
        return self._written(plot, "rgb", bands, corner, PIXEL_M)

    def _written(self, plot, sensor, bands, corner, pixel):
        path, (count, height, width) = self._kept(sensor, f"{plot}.tif"), bands.shape
        transform = from_origin(*corner, pixel, pixel)
        with rasterio.open(path, "w", "GTiff", width, height, count, crs_of(plot), transform, bands.dtype) as raster:
            raster.write(bands)
        return path

    def _kept(self, *names):
        path = Path(self.folder, *names)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path
