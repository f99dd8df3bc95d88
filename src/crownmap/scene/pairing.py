"""Pairing sensor files into scenes by where they lie, and scenes into sites."""

import filecmp
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import shapely

from crownmap.base.crs import WGS84, project_bounds, working_crs
from crownmap.base.errors import CrownmapError, some, warn
from crownmap.scene.grid import enclosing
from crownmap.scene.neon_hdf5 import Hdf5Source
from crownmap.scene.rasters import with_shared_scales
from crownmap.scene.scene import Scene
from crownmap.scene.source import SENSOR_NAMES, SENSORS, Source
from crownmap.scene.years import flight_year

SITE_RADIUS_M = 20_000
_TOUCHING_M = 0.5  # tiles of points end at their last return, a little short of each other
_TOUCHING_DEGREES = 1e-5  # about a metre
_SAME_GROUND = 0.9  # of the smaller file: tiles with buffers share far less
_COMPANION = 0.2  # of the smaller file: less is a neighbouring plot's edge
_SITE_CODE = re.compile(r"(?<![A-Za-z])(?!NEON)[A-Z]{4}(?![A-Za-z])")


def pair_sources(sources: list[Source], *, join: bool, site: str | None = None) -> list[Scene]:
    """One scene for each plot or tile or, with `join`, for each patch of files that touch."""
    ordered = sorted(sources, key=lambda source: (SENSORS.index(source.sensor), _natural(source.path.stem)))
    scenes = []
    for crs, members in _by_working_crs(ordered).items():
        members = _without_repeats(members, crs)
        boxes = _boxes(members, crs)
        for patch in _components(boxes, _TOUCHING_M):
            files = with_shared_scales([members[index] for index in patch], crs)
            _warn_of_mixed_years(files)
            if join:
                scenes.append(_scene(files, crs, enclosing(shapely.bounds(boxes[patch]))))
            else:
                scenes.extend(_plots(files, crs))
    scenes.sort(key=lambda scene: _natural(scene.name))
    return [replace(scene, site=site or name) for scene, name in zip(scenes, _site_names(scenes))]


def _natural(name: str) -> list[str]:
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _scene(files: list[Source], crs: str | None, bounds: tuple) -> Scene:
    return Scene(files[0].path.stem, "", crs, bounds, tuple(files))


def _boxes(sources: list[Source], crs: str | None) -> np.ndarray:
    return shapely.box(*np.array([source.bounds(crs) for source in sources]).T)


def _by_working_crs(sources: list[Source]) -> dict[str | None, list[Source]]:
    """Files that touch on the ground share one metric CRS, by preference one that a file among them has."""
    groups = defaultdict(list)
    located = [source for source in sources if source.crs]
    working = [working_crs(source.crs, source.extent) for source in located]
    if len(set(working)) > 1:
        for patch in _components(_boxes(located, WGS84), _TOUCHING_DEGREES):
            best = min(patch, key=lambda i: (not isinstance(located[i], Hdf5Source), working[i] != located[i].crs, i))
            for index in patch:
                working[index] = working[best]
    for source, crs in zip(located, working):
        groups[crs].append(source)
    for source in sources:
        if not source.crs:
            groups[None].append(source)
    return groups


def _components(geometries: np.ndarray, distance: float) -> list[list[int]]:
    """Groups of geometries linked by steps of at most `distance`, in order of their first member."""
    count = len(geometries)
    first, second = shapely.STRtree(geometries).query(geometries, "dwithin", distance)
    if np.count_nonzero(first == 0) == count:  # as for a single plot or tile, which need not wait for SciPy to load
        return [list(range(count))] if count else []
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    groups = defaultdict(list)
    for index, label in enumerate(connected_components(links, directed=False)[1].tolist()):
        groups[label].append(index)
    return list(groups.values())


def _overlaps(boxes: np.ndarray, share: float) -> list[list[int]]:
    """Pairs of different boxes with more than this share of the smaller one in common."""
    pairs = shapely.STRtree(boxes).query(boxes)
    first, second = pairs[:, pairs[0] != pairs[1]]
    common = shapely.area(shapely.intersection(boxes[first], boxes[second]))
    large = common > share * np.minimum(shapely.area(boxes[first]), shapely.area(boxes[second]))
    return sorted(np.column_stack([first, second])[large].tolist())


def _without_repeats(sources: list[Source], crs: str | None) -> list[Source]:
    """Drop exact copies, and refuse two files of one sensor over the same ground, unless they may be flight lines."""
    copies: dict[int, int] = {}
    merged: dict[str, None] = {}
    for first, second in _overlaps(_boxes(sources, crs), _SAME_GROUND):
        one, other = sources[first], sources[second]
        if first > second or one.sensor != other.sensor or first in copies:
            continue
        if filecmp.cmp(one.path, other.path, shallow=False):
            copies[second] = first
            continue
        years = flight_year(one.path), flight_year(other.path)
        differ = None not in years and years[0] != years[1]
        if differ or one.sensor != "las":
            remedy = f"They are from {years[0]} and {years[1]}: choose with --year" if differ else "Give only one"
            raise CrownmapError(
                f"{one.path} and {other.path} both hold {SENSOR_NAMES[one.sensor]} for the same ground. {remedy}."
            )
        merged |= dict.fromkeys([one.path.name, other.path.name])
    if merged:
        warn(f"{some(merged)} span the same ground and are read as one cloud. If their dates differ, give only one.")
    if copies:
        named = dict.fromkeys(
            f"{sources[copy].path.stem} of {sources[kept].path.stem}" for copy, kept in copies.items()
        )
        warn(f"Exact copies are read once: {some(named)}.")
    return [source for index, source in enumerate(sources) if index not in copies]


def _warn_of_mixed_years(files: list[Source]) -> None:
    years = {year: source.path.name for source in files if (year := flight_year(source.path))}
    if len(years) > 1:
        listed = some(f"{name} ({year})" for year, name in sorted(years.items()))
        warn(f"Files from different years are used together: {listed}. --year keeps one year.")


def _plots(files: list[Source], crs: str | None) -> Iterator[Scene]:
    """A scene for each file of the finest sensor present, with the other sensors' files that cover it."""
    companions = defaultdict(list)
    for first, second in _overlaps(_boxes(files, crs), _COMPANION):
        if files[first].sensor != files[second].sensor:
            companions[first].append(second)
    paired: set[int] = set()
    for index, source in enumerate(files):
        if index not in paired:
            paired.update(companions[index])
            others = [files[other] for other in companions[index]]
            # Where plots overlap, each keeps the files that bear its name.
            namesakes = {other.sensor for other in others if other.path.stem == source.path.stem}
            own = [other for other in others if other.sensor not in namesakes or other.path.stem == source.path.stem]
            yield _scene([source, *own], crs, source.bounds(crs))


def _site_names(scenes: list[Scene]) -> list[str]:
    names = [""] * len(scenes)
    taken: Counter[str] = Counter()
    for group in _sites(scenes):
        stems = [source.path.stem for index in group for source in scenes[index].sources]
        codes = Counter(code for stem in stems for code in _SITE_CODE.findall(stem))
        name = codes.most_common(1)[0][0] if codes else "site"
        taken[name] += 1
        for index in group:
            names[index] = name if taken[name] == 1 else f"{name}{taken[name]}"
    return names


def _sites(scenes: list[Scene]) -> list[list[int]]:
    """Groups of scenes within 20 km of each other. An image that lies nowhere is a site of its own."""
    remaining = [index for index, scene in enumerate(scenes) if scene.sources[0].georeferenced]
    sites = [[index] for index, scene in enumerate(scenes) if not scene.sources[0].georeferenced]
    while remaining:
        # Measured in the first scene's CRS, which is true near it; far scenes wait for their own turn.
        crs = scenes[remaining[0]].crs
        comparable = [index for index in remaining if (scenes[index].crs is None) == (crs is None)]
        bounds = np.array([project_bounds(scenes[index].bounds, scenes[index].crs, crs) for index in comparable])
        boxes = shapely.box(*np.where(np.isfinite(bounds), bounds, 1e12).T)
        sites.append([comparable[member] for member in _components(boxes, SITE_RADIUS_M)[0]])
        remaining = sorted(set(remaining) - set(sites[-1]))
    return sorted(sites)
