"""LAS and LAZ files: where they really lie, and streaming each once into the returns that heights are made from."""

import atexit
import hashlib
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from crownmap.base.crs import Bounds, canonical, project_bounds, transformer, working_crs
from crownmap.base.errors import CrownmapError, UnreadableFileError
from crownmap.base.version import __version__
from crownmap.scene.grid import area, enclosing, grown
from crownmap.scene.returns import CELL, Chunk, Returns, is_stored, open_returns, store_returns
from crownmap.scene.source import Hints, Source, height_scale
from crownmap.scene.unpacking import unpacked_name

_CHUNK_POINTS = 500_000
_GROUND, _WATER, _NOISE = 2, 9, (7, 18)
_VERTICAL_UNITS_KEY = 4099
_GEOTIFF_UNITS = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
_SAMPLES, _SAMPLE_POINTS = 8, 2_000  # runs of points against which a header's bounds are checked
_LAZ_CHUNK_POINTS = 50_000  # LAZ's usual chunk, at whose start reading can begin without unpacking what lies before
_PLAUSIBLE_PER_M2 = 0.5  # surveys of trees are denser, so a header that implies less is likely too large


@dataclass(frozen=True, kw_only=True)
class PointSource(Source):
    """A point file. `cache` is the folder that it is unpacked into; without one, a temporary folder serves."""

    count: int
    height_scale: float
    occupied: tuple[Bounds, ...] = field(default=(), repr=False)  # boxes in the working CRS, known once unpacked

    def resolution(self, crs: str | None) -> float:
        return CELL

    def patches(self, crs: str | None) -> np.ndarray:
        bounds = self.bounds(crs)
        return np.array(self.occupied or [bounds]).clip(bounds[:2] * 2, bounds[2:] * 2)

    def unpack(self, crs: str | None) -> "PointSource":
        """Stream the file into its cache, unless it is there. Returns it with the extent and patches of its points."""
        returns = self.returns(crs)
        return replace(self, extent=returns.extent, occupied=tuple(map(tuple, returns.boxes().tolist())))

    def returns(self, crs: str | None) -> Returns:
        """The file's returns by cell, unpacked on first use."""
        name = unpacked_name(self.path, self.crs, crs, self.height_scale)
        path = (self.cache or Path(_temporary_cache().name)) / f"{name}.returns"
        with one_maker(path):
            if not is_stored(path):
                store_returns(self.chunks(crs), path)
        return open_returns(path)

    def chunks(self, crs: str | None) -> Iterator[Chunk]:
        """The points that are neither noise nor withheld."""
        seen = kept = 0
        with _opened(self.path) as reader:
            for points in reader.chunk_iterator(_CHUNK_POINTS):
                seen += len(points)
                if (keep := _usable(points)).any():
                    x, y, z = (np.asarray(values)[keep] for values in (points.x, points.y, points.z))
                    extent, classes = _extent(x, y, reader.header), np.asarray(points.classification)[keep]
                    if self.crs and crs and self.crs != crs:
                        x, y = transformer(self.crs, crs).transform(x, y)
                    kept += len(x)
                    yield Chunk(x, y, z * self.height_scale, (classes == _GROUND) | (classes == _WATER), extent)
        if seen < self.count:
            raise UnreadableFileError(self.path, f"it holds {seen:,} of its {self.count:,} points")
        if not kept:
            raise UnreadableFileError(self.path, "all its points are marked as noise or withheld")


def cache_name(*parts: object) -> str:
    """A file name for something made from these plain values by this release."""
    return hashlib.sha256(repr((__version__, parts)).encode()).hexdigest()[:20]


@lru_cache(maxsize=1024)
def one_maker(path: Path) -> threading.Lock:
    """A lock that saves threads from making one cached file side by side. It is not needed for safety."""
    return threading.Lock()


@cache
def _temporary_cache() -> tempfile.TemporaryDirectory:
    """A folder that lasts as long as the process."""
    folder = tempfile.TemporaryDirectory(prefix="crownmap-", ignore_cleanup_errors=True)
    atexit.register(folder.cleanup)
    return folder


def _usable(points: Any) -> np.ndarray:
    classes = np.asarray(points.classification)
    return (classes != _NOISE[0]) & (classes != _NOISE[1]) & (np.asarray(points.withheld) == 0)


def _extent(x: np.ndarray, y: np.ndarray, header: Any) -> Bounds:
    """The bounds of points, at least one stored unit wide."""
    west, south = float(x.min()), float(y.min())
    return west, south, float(max(x.max(), west + header.scales[0])), float(max(y.max(), south + header.scales[1]))


@contextmanager
def _opened(path: Path, *, sampling: bool = False) -> Iterator[Any]:
    import laspy
    import lazrs

    wanted = laspy.DecompressionSelection.base().decompress_z().decompress_classification().decompress_flags()
    backend = laspy.LazBackend.Lazrs if sampling else None  # the parallel one unpacks whole chunks
    try:
        with laspy.open(path, laz_backend=backend, decompression_selection=wanted) as reader:
            yield reader
    except (laspy.LaspyException, lazrs.LazrsError, ValueError, OSError) as error:
        raise UnreadableFileError(path, str(error)) from error


def describe_points(path: Path, hints: Hints) -> PointSource:
    """Read a LAS or LAZ header and a sample of points; all of them, if the header's bounds cannot be right."""
    from pyproj.exceptions import CRSError

    with _opened(path) as reader:
        header = reader.header
    stored = header.offset_to_point_data + header.point_count * header.point_format.size
    if not header.are_points_compressed and path.stat().st_size < stored:
        raise UnreadableFileError(path, f"it is too short for its {header.point_count:,} points")
    if header.point_count == 0:
        raise CrownmapError("it holds no points.")
    try:
        declared = header.parse_crs()
    except CRSError:
        declared = None  # then treated as any file without a CRS: a companion's is taken, with a warning
    spelling = declared.to_wkt() if declared else hints.crs
    keys = [key for record in header.vlrs.get("GeoKeyDirectoryVlr") for key in record.geo_keys]
    stated = next((_GEOTIFF_UNITS.get(key.value_offset) for key in keys if key.id == _VERTICAL_UNITS_KEY), None)
    scale, notes = height_scale(spelling, stated, hints)
    source = PointSource(
        path=path,
        sensor="las",
        crs=canonical(spelling) if spelling else None,
        extent=(float(header.mins[0]), float(header.mins[1]), float(header.maxs[0]), float(header.maxs[1])),
        count=header.point_count,
        height_scale=scale,
        notes=notes,
    )
    with suppress(UnreadableFileError):  # damage is reported when the points are needed
        if not _header_fits(source):
            return replace(source, extent=enclosing([chunk.extent for chunk in source.chunks(None)]))
    if not (np.isfinite(source.extent).all() and area(source.extent) > 0):
        raise UnreadableFileError(path, "neither its header nor its points say where it lies")
    return source


def _header_fits(source: PointSource) -> bool:
    """Whether the stated bounds hold a sample of the points, at a likely density. `unpack` corrects smaller errors."""
    west, south, east, north = source.extent
    if source.count <= _SAMPLES * _SAMPLE_POINTS or not (west < east and south < north):
        return False
    chunks = np.unique(np.linspace(0, (source.count - 1) // _LAZ_CHUNK_POINTS, _SAMPLES).astype(int))
    with _opened(source.path, sampling=True) as reader:
        # Writers often state the bounds of the coordinates before they were rounded.
        west, south, east, north = grown(source.extent, max(reader.header.scales[:2]))
        for chunk in chunks.tolist():
            reader.seek(chunk * _LAZ_CHUNK_POINTS)
            points = reader.read_points(_SAMPLE_POINTS)
            x, y = np.asarray(points.x), np.asarray(points.y)
            if (_usable(points) & ((x < west) | (x > east) | (y < south) | (y > north))).any():
                return False
    try:
        metric = project_bounds(source.extent, source.crs, working_crs(source.crs, source.extent))
    except CrownmapError:
        return False
    return source.count >= _PLAUSIBLE_PER_M2 * area(metric)
