"""What was found and paired, and what looks wrong."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from scipy import ndimage

from crownmap.base.crs import Bounds, crs_label
from crownmap.base.errors import UnreadableFileError
from crownmap.base.progress import track
from crownmap.scene.grid import Grid, area, grown, overlap
from crownmap.scene.points import PointSource
from crownmap.scene.scene import Scene
from crownmap.scene.source import SENSOR_NAMES, Source

MAX_OFFSET_M = 1.0
_WINDOW_M = 150.0  # enough crowns to match sensors by, and quick to read
_CELL_M = 0.5
_SEARCH_CELLS = 10  # sensors of one flight are seldom 5 m apart
_MIN_CORRELATION = 0.3


def inspect_scenes(scenes: list[Scene]) -> list[dict[str, Any]]:
    """For each plot or tile: its place, files, the offsets between its sensors, and its problems in words."""
    found = []
    for scene in track(scenes, "Inspecting"):
        with tempfile.TemporaryDirectory() as cache:  # so that a whole survey's points never lie unpacked together
            found.append(_inspect(scene, Path(cache)))
    return found


def _inspect(scene: Scene, cache: Path) -> dict[str, Any]:
    problems: list[str] = []
    offsets = {}
    try:
        clouds = [replace(source, cache=cache) for source in scene.sources if isinstance(source, PointSource)]
        scene = scene.measured(cloud.unpack(scene.crs) for cloud in clouds)
        problems += _coverage_problems(scene)
        middle = replace(scene, bounds=_middle(scene))
        layers = _layers(middle, middle.grid(_CELL_M))
        problems += _content_problems(middle, layers)
        for first, second in combinations(layers, 2):
            if offset := estimate_offset(layers[first], layers[second], chance=35 if second == "canopy height" else 28):
                offsets[f"{second} from {first}"] = offset
                if np.hypot(*offset) > MAX_OFFSET_M:
                    problems.append(
                        f"{second} lies {np.hypot(*offset):.1f} m from {first} ({offset[0]:+.1f} m east, "
                        f"{offset[1]:+.1f} m north), so crowns may get a neighbour's values"
                    )
    except UnreadableFileError as error:
        problems.append(str(error))
    return {
        "name": scene.name,
        "site": scene.site,
        "crs": crs_label(scene.crs),
        "bounds": scene.bounds,
        "files": [{"path": str(s.path), "sensor": s.sensor, "detail": _detail(s, scene)} for s in scene.sources],
        "offsets_m": offsets,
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
    """Each sensor as (layer, row, column): greenness and brightness, or height."""
    layers = {}
    if scene.files("rgb"):
        red, green, blue = scene.read_rgb(grid)
        layers["RGB"] = np.stack([(2 * green - red - blue) / (red + green + blue + 0.05), np.log(red + green + 0.05)])
    if scene.files("hsi"):
        green, red, near = scene.read_reflectance(grid, (550, 660, 830)).clip(0)
        layers["reflectance"] = np.stack([(near - red) / (near + red + 0.01), np.log(red + green + 0.01)])
    if scene.has_height:
        layers["canopy height"] = np.sqrt(scene.read_height(grid))[None]
    return layers


def _content_problems(scene: Scene, layers: dict[str, np.ndarray]) -> Iterator[str]:
    for name, layer in layers.items():
        if (empty := np.isnan(layer[0]).mean()) > 0.2:
            yield f"{name} has no data in {empty:.0%} of the middle of it"
    heights = layers.get("canopy height", np.array([np.nan])) ** 2
    if np.isfinite(heights).any() and np.nanmax(heights) < 2:
        yield "nothing in the middle of it is 2 m tall"
    greenness = layers.get("reflectance", np.full((1, 1), np.nan))[0]
    if np.isfinite(greenness).any() and np.nanquantile(greenness, 0.99) < 0.2:
        yield "the reflectance shows no vegetation: check its wavelengths"
    if scene.files("las") and scene.files("chm"):
        grid = scene.grid(1.0)
        points, raster = (scene.only([sensor]).read_height(grid) for sensor in ("las", "chm"))
        differences = (points - raster)[(raster > 2) & np.isfinite(points)]
        if len(differences) and abs(np.median(differences)) > 3:
            yield f"the points' canopy is {np.median(differences):+.1f} m from the raster's: check years and units"


def estimate_offset(first: np.ndarray, second: np.ndarray, *, chance: float) -> tuple[float, float] | None:
    """Metres east and north that the second sensor's features lie from the first's; None without a clear match.

    A match must pass `chance` over the root of the number of cells: in a small plot, chance alone gives strong ones.
    """
    from skimage.feature import match_template

    def detail(values: np.ndarray) -> np.ndarray:
        filled = np.where(np.isnan(values), np.nanmean(values), values).astype(float)
        return ndimage.gaussian_filter(filled, 1) - ndimage.gaussian_filter(filled, 10)

    reach = _SEARCH_CELLS
    if min(first.shape[1:]) < 4 * reach or not (np.isfinite(first[0]) & np.isfinite(second[0])).mean() > 0.5:
        return None
    # Greenness shows open stands best, and brightness closed ones. Height is compared with greenness alone.
    matches = [match_template(detail(b), detail(a)[reach:-reach, reach:-reach]) for a, b in zip(first, second)]
    match = max(matches, key=np.max)
    row, column = np.unravel_index(match.argmax(), match.shape)
    needed = max(_MIN_CORRELATION, chance / np.sqrt(first[0].size))
    if match.max() < needed or not (0 < row < 2 * reach and 0 < column < 2 * reach):
        return None
    south, east = (
        at - reach + (before - after) / (2 * (before - 2 * peak + after))
        for at, (before, peak, after) in (
            (row, match[row - 1 : row + 2, column]),
            (column, match[row, column - 1 : column + 2]),
        )
    )
    return round(float(east * _CELL_M), 2), round(float(-south * _CELL_M), 2)
