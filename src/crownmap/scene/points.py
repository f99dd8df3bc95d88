"""LAS and LAZ files, streamed once into a terrain and a canopy model."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from crownmap.base.crs import Bounds, canonical, transformer, working_crs
from crownmap.base.errors import CrownmapError, UnreadableFileError
from crownmap.base.files import atomic
from crownmap.scene.grid import Grid, area, grown
from crownmap.scene.source import Hints, Layer, Source, height_scale

CELL = 0.5
MAX_POINT_FILE_KM2 = 25
_CHUNK_POINTS = 500_000
_GROUND, _WATER, _NOISE = 2, 9, (7, 18)
_VERTICAL_UNITS_KEY = 4099
_GEOTIFF_UNITS = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
_building = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class PointSource(Source):
    """A point cloud. It reads as a raster of canopy height; `cache` is a folder that keeps that raster."""

    count: int
    height_scale: float
    cache: Path | None = None

    def resolution(self, crs: str | None) -> float:
        return CELL

    def grid(self, crs: str | None) -> Grid:
        """The cells of the canopy model."""
        from crownmap.scene.terrain import BLOCK

        return Grid.covering(self.bounds(crs), CELL, multiple=BLOCK)

    @contextmanager
    def layer(self, crs: str | None) -> Iterator[Layer]:
        grid, canopy = self.grid(crs), self.surfaces(crs)[0]
        yield Layer(grid.left, grid.top, CELL, CELL, grid.shape, lambda rows, columns: canopy[None, rows, columns])

    def surfaces(self, crs: str | None) -> tuple[np.ndarray, np.ndarray]:
        """The canopy model and the terrain."""
        status = self.path.stat()
        version = (str(self.path.resolve()), status.st_size, status.st_mtime_ns, self.crs, crs, self.height_scale)
        if self.cache is None:
            with _building:
                return _remembered_surfaces(self, crs, version)
        key = hashlib.sha256(repr(version).encode()).hexdigest()[:20]
        files = [self.cache / f"{key}.{name}.npy" for name in ("canopy", "terrain")]
        if not all(file.exists() for file in files):
            for file, surface in zip(files, _surfaces(self, crs)):
                with atomic(file) as scratch:
                    np.save(scratch, surface)
        return np.load(files[0], mmap_mode="r"), np.load(files[1], mmap_mode="r")

    def chunks(self, crs: str | None) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
        """x, y, elevation in metres and is-ground, for the points that are neither noise nor withheld."""
        seen = 0
        with _opened(self.path) as reader:
            for points in reader.chunk_iterator(_CHUNK_POINTS):
                seen += len(points)
                classes = np.asarray(points.classification)
                keep = (classes != _NOISE[0]) & (classes != _NOISE[1]) & (np.asarray(points.withheld) == 0)
                x, y, z = (np.asarray(values)[keep] for values in (points.x, points.y, points.z))
                if self.crs and crs and self.crs != crs:
                    x, y = transformer(self.crs, crs).transform(x, y)
                yield x, y, z * self.height_scale, ((classes == _GROUND) | (classes == _WATER))[keep]
        if seen < self.count:
            raise UnreadableFileError(self.path, f"it holds {seen:,} of its {self.count:,} points")

    def read_points(self, bounds: Bounds, crs: str | None) -> np.ndarray:
        """Rows of x, y, height above ground and is-ground within bounds."""
        from scipy.ndimage import map_coordinates

        from crownmap.scene.terrain import BLOCK

        grid, terrain = self.grid(crs), self.surfaces(crs)[1]
        parts = [np.empty((0, 4))]
        for x, y, z, ground in self.chunks(crs):
            inside = (x >= bounds[0]) & (x < bounds[2]) & (y >= bounds[1]) & (y < bounds[3])
            x, y = x[inside], y[inside]
            cells = np.array([grid.top - y, x - grid.left]) / (CELL * BLOCK) - 0.5
            heights = z[inside] - map_coordinates(terrain, cells, order=1, mode="nearest")
            parts.append(np.column_stack([x, y, heights, ground[inside]]))
        return np.concatenate(parts)


@lru_cache(maxsize=4)
def _remembered_surfaces(source: PointSource, crs: str | None, version: tuple) -> tuple[np.ndarray, np.ndarray]:
    return _surfaces(source, crs)


def _surfaces(source: PointSource, crs: str | None) -> tuple[np.ndarray, np.ndarray]:
    from crownmap.scene.canopy import canopy_model
    from crownmap.scene.terrain import ground_surface

    grid = source.grid(crs)
    west, south, east, north = grown(grid.bounds, CELL)
    highest, lowest, ground = (np.full(grid.height * grid.width, v, np.float32) for v in (-np.inf, np.inf, np.inf))
    # Points on the file's east or south edge belong to its last cell, not to one beyond it.
    _, _, last_column, last_row = grid.spans(np.array([source.bounds(crs)]))[0] - 1
    for x, y, z, is_ground in source.chunks(crs):
        if len(x) and (x.min() < west or x.max() > east or y.min() < south or y.max() > north):
            raise UnreadableFileError(source.path, "its points lie outside the extent in its header")
        rows = np.clip(((grid.top - y) / CELL).astype(np.intp), 0, max(last_row, 0))
        cells = rows * grid.width + np.clip(((x - grid.left) / CELL).astype(np.intp), 0, max(last_column, 0))
        z = z.astype(np.float32)
        np.maximum.at(highest, cells, z)
        np.minimum.at(lowest, cells, z)
        np.minimum.at(ground, cells[is_ground], z[is_ground])
    for surface in (highest, lowest, ground):
        surface[np.isinf(surface)] = np.nan
    classified = bool(np.isfinite(ground).any())
    terrain = ground_surface((ground if classified else lowest).reshape(grid.shape), classified=classified)
    return canopy_model(highest.reshape(grid.shape), terrain), terrain


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import laspy
    import lazrs

    wanted = laspy.DecompressionSelection.base().decompress_z().decompress_classification().decompress_flags()
    try:
        with laspy.open(path, decompression_selection=wanted) as reader:
            yield reader
    except (laspy.LaspyException, lazrs.LazrsError, ValueError, OSError) as error:
        raise UnreadableFileError(path, str(error)) from error


def describe_points(path: Path, hints: Hints) -> PointSource:
    """Read a LAS or LAZ header."""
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
    km2 = area(source.bounds(working_crs(source.crs, source.extent))) / 1e6
    if not 0 < km2 <= MAX_POINT_FILE_KM2:
        raise CrownmapError(
            f"its header spans {km2:,.0f} km²; a point file must cover some area and at most {MAX_POINT_FILE_KM2} km². "
            "Split it into tiles, or remove stray points."
        )
    return source
