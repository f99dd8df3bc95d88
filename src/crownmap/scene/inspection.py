"""What was found and paired, and what looks wrong."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from crownmap.base.crs import Bounds, crs_label
from crownmap.base.errors import UnreadableFileError, warn
from crownmap.base.progress import track
from crownmap.scene.alignment import Estimate, estimates_of
from crownmap.scene.grid import Grid, area, grown, overlap
from crownmap.scene.points import PointSource
from crownmap.scene.scene import Scene
from crownmap.scene.source import SENSOR_NAMES, Source

_WINDOW_M = 150.0  # enough to judge a file by, and quick to read
_CELL_M = 0.5


def inspect_scenes(scenes: list[Scene]) -> list[dict[str, Any]]:
    """For each plot or tile: its place, files, the offsets between its sensors, and its problems in words."""
    found, estimates = [], _estimates(scenes)
    for scene in track(scenes, "Inspecting"):
        with tempfile.TemporaryDirectory() as cache:  # so that a whole survey's points never lie unpacked together
            found.append(_inspect(scene, Path(cache), estimates.get((scene.site, scene.crs), [])))
    return found


def _estimates(scenes: list[Scene]) -> dict[tuple, list[Estimate]]:
    estimates: dict[tuple, list[Estimate]] = {}
    for site in dict.fromkeys(scene.site for scene in scenes):
        with suppress(UnreadableFileError):  # reported with its scene
            estimates |= estimates_of(scene for scene in scenes if scene.site == site)
    for offset in (own.offset for site in estimates.values() for own in site if own.applies):
        warn(f"The {offset.in_words()}. It is moved back when it is mapped, unless you give --no-align.")
    return estimates


def _offsets(scene: Scene, estimates: list[Estimate]) -> dict[str, tuple[float, float]]:
    """For each pair of sensors, metres east and north from one to the other at the scene's centre."""
    centre = np.reshape(scene.bounds, (2, 2)).mean(axis=0)
    places = {own.offset.reference: np.zeros(2) for own in estimates}
    places |= {SENSOR_NAMES[own.offset.sensors[0]]: own.offset.at(*centre) for own in estimates}
    names = [name for name in SENSOR_NAMES.values() if name in places]
    return {f"{b} from {a}": tuple((places[b] - places[a]).round(2).tolist()) for a, b in combinations(names, 2)}


def _inspect(scene: Scene, cache: Path, estimates: list[Estimate]) -> dict[str, Any]:
    problems: list[str] = []
    try:
        clouds = [replace(source, cache=cache) for source in scene.sources if isinstance(source, PointSource)]
        scene = scene.measured(cloud.unpack(scene.crs) for cloud in clouds)
        problems += _coverage_problems(scene)
        middle = replace(scene, bounds=_middle(scene))
        layers = _layers(middle, middle.grid(_CELL_M))
        problems += _content_problems(middle, layers)
    except UnreadableFileError as error:
        problems.append(str(error))
    return {
        "name": scene.name,
        "site": scene.site,
        "crs": crs_label(scene.crs),
        "bounds": scene.bounds,
        "files": [{"path": str(s.path), "sensor": s.sensor, "detail": _detail(s, scene)} for s in scene.sources],
        "offsets_m": _offsets(scene, estimates),
        "alignment": [own.offset.as_json() for own in estimates if own.applies],
        "problems": problems,
    }


def _middle(scene: Scene) -> Bounds:
    """A window at the centre of the scene or, if there is no data there, at the nearest place with some."""
    centre = shapely.box(*scene.bounds).centroid
    x, y = (round(value) for value in shapely.shortest_line(scene.footprint, centre).coords[0])
    return overlap(grown((x, y, x, y), _WINDOW_M / 2), scene.bounds) or scene.bounds


def _detail(source: Source, scene: Scene) -> str:
    if isinstance(source, PointSource):
        return f"{_density(source, scene):.0f} per m²"
    bands = f", {len(source.wavelengths)} bands" if source.wavelengths else ""
    return f"{source.resolution(scene.crs):.2g} m{bands}"


def _density(source: PointSource, scene: Scene) -> float:
    """Points per square metre of the ground that the file has data for."""
    return source.count / sum(area(tuple(patch)) for patch in source.patches(scene.crs))


def _coverage_problems(scene: Scene) -> Iterator[str]:
    for sensor in scene.sensors:
        share = scene.only([sensor]).footprint.area / scene.footprint.area
        if share < 0.9:
            yield f"{SENSOR_NAMES[sensor]} covers only {share:.0%} of it"
    clouds = [source for source in scene.sources if isinstance(source, PointSource)]
    if clouds and sum(_density(cloud, scene) for cloud in clouds) < 1:  # flight lines add up
        yield "there is under one point per m², too few to show single crowns"
    for source in scene.sources:
        if source.resolution(scene.crs) > 1.5:
            yield f"{SENSOR_NAMES[source.sensor]} has pixels over 1.5 m, too coarse for single crowns"


def _layers(scene: Scene, grid: Grid) -> dict[str, np.ndarray]:
    """Each sensor as a (row, column) picture: red, greenness, or height."""
    layers = {}
    if scene.files("rgb"):
        layers["RGB"] = scene.read_rgb(grid)[0]
    if scene.files("hsi"):
        red, near = scene.read_reflectance(grid, (660, 830), nearest=True).clip(0)
        layers["reflectance"] = (near - red) / (near + red + 0.01)
    if scene.has_height:
        layers["canopy height"] = scene.read_height(grid)
    return layers


def _content_problems(scene: Scene, layers: dict[str, np.ndarray]) -> Iterator[str]:
    for name, layer in layers.items():
        if (empty := np.isnan(layer).mean()) > 0.2:
            yield f"{name} has no data in {empty:.0%} of the middle of it"
    heights = layers.get("canopy height", np.array([np.nan]))
    if np.isfinite(heights).any() and np.nanmax(heights) < 2:
        yield "nothing in the middle of it is 2 m tall"
    greenness = layers.get("reflectance", np.array([np.nan]))
    if np.isfinite(greenness).any() and np.nanquantile(greenness, 0.99) < 0.2:
        yield "the reflectance shows no vegetation: check its wavelengths"
    if scene.files("las") and scene.files("chm"):
        grid = scene.grid(1.0)
        points, raster = (scene.only([sensor]).read_height(grid) for sensor in ("las", "chm"))
        differences = (points - raster)[(raster > 2) & np.isfinite(points)]
        if len(differences) and abs(np.median(differences)) > 3:
            yield f"the points' canopy is {np.median(differences):+.1f} m from the raster's: check years and units"
