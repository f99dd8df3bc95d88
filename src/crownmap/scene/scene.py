"""The Scene: one area, read lazily by window, with whichever sensors it has."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import shapely

from crownmap.base.crs import Bounds
from crownmap.scene.bands import band_weights
from crownmap.scene.grid import Grid, grown, overlap
from crownmap.scene.points import PointSource
from crownmap.scene.rasters import RasterSource
from crownmap.scene.resample import Mosaic
from crownmap.scene.source import SENSORS, Sensor, Source

_MARGIN_METRES = 3.0  # pure black or white patches this wide are margins, not shadow or sand


@dataclass(frozen=True)
class Scene:
    """An area in a metric CRS. Readers give float32 arrays on the grid asked for, NaN where there is no data."""

    name: str
    site: str
    crs: str | None
    bounds: Bounds
    sources: tuple[Source, ...]
    height_cell: float = 0.0  # metres; settled once, so that every window of the scene uses the same

    def __post_init__(self) -> None:
        if not self.height_cell:
            finest = min((source.resolution(self.crs) for source in self.files("las", "chm")), default=1.0)
            object.__setattr__(self, "height_cell", 0.5 if finest < 0.75 else 1.0)

    def __repr__(self) -> str:
        width, height = self.bounds[2] - self.bounds[0], self.bounds[3] - self.bounds[1]
        return f"<Scene {self.name}: {width:.0f} x {height:.0f} m, {', '.join(self.sensors)}>"

    @property
    def sensors(self) -> tuple[Sensor, ...]:
        """Which of 'rgb', 'hsi', 'chm' and 'las' are present."""
        return tuple(sensor for sensor in SENSORS if self.files(sensor))

    @property
    def has_height(self) -> bool:
        return bool(self.files("las", "chm"))

    @cached_property
    def extents(self) -> np.ndarray:
        """The bounds of each source."""
        return np.array([source.bounds(self.crs) for source in self.sources]).reshape(-1, 4)

    @cached_property
    def footprint(self) -> shapely.Geometry:
        """The area that the files cover, within the scene's bounds."""
        return shapely.intersection(shapely.union_all(shapely.box(*self.extents.T)), shapely.box(*self.bounds))

    def files(self, *sensors: str) -> list[Source]:
        """The sources of these sensors."""
        return [source for source in self.sources if source.sensor in sensors]

    def only(self, sensors: Iterable[str]) -> "Scene":
        """The same area with some sensors only."""
        return replace(self, sources=tuple(self.files(*sensors)), height_cell=0.0)

    def near(self, bounds: Bounds) -> "Scene":
        """The same scene, keeping only the files needed to read within `bounds`."""
        west, south, east, north = self.extents.T
        touching = (west < bounds[2]) & (east > bounds[0]) & (south < bounds[3]) & (north > bounds[1])
        return replace(self, sources=tuple(self.sources[index] for index in np.flatnonzero(touching)))

    def grid(self, resolution: float, bounds: Bounds | None = None, *, multiple: int = 1) -> Grid:
        """A grid over the scene, or over the part of `bounds` within it."""
        return Grid.covering(overlap(bounds or self.bounds, self.bounds) or self.bounds, resolution, multiple=multiple)

    def read_rgb(self, grid: Grid) -> np.ndarray:
        """(3, row, column) red, green and blue from 0 to 1."""
        pad = int(np.ceil(_MARGIN_METRES / grid.resolution)) | 1
        colours = self._mosaic(grid.padded(pad), "rgb", 3)
        blank = (colours.max(axis=0) < 0.012) | (colours.min(axis=0) > 0.988)
        if blank.any():
            from scipy import ndimage

            margin = ndimage.maximum_filter(ndimage.minimum_filter(blank | np.isnan(colours[0]), pad), pad)
            colours[:, margin] = np.nan
        return colours[:, pad:-pad, pad:-pad]

    def read_height(self, grid: Grid) -> np.ndarray:
        """(row, column) canopy height in metres: from the points, and from the raster where they give none."""
        heights = self._mosaic(grid, "las", 1)[0]
        if self.files("chm") and np.isnan(heights).any():
            heights = np.where(np.isnan(heights), self._mosaic(grid, "chm", 1)[0], heights)
        return heights

    def read_reflectance(self, grid: Grid, wavelengths: Iterable[float], *, width: float | None = None) -> np.ndarray:
        """(band, row, column) reflectance from 0 to 1 at wavelengths in nm; NaN at those that the sensor lacks."""
        wanted = np.array(list(wavelengths), dtype=float)
        covered = np.ones(len(wanted), bool)

        def matcher(source: Source) -> Callable[[np.ndarray], np.ndarray]:
            weights = band_weights(source.wavelengths, wanted, width)
            covered[~weights.any(axis=1)] = False
            return partial(_mix_bands, weights)

        reflectance = self._mosaic(grid, "hsi", len(wanted), matcher)
        reflectance[~covered] = np.nan
        return reflectance

    def read_points(self, bounds: Bounds | None = None) -> np.ndarray:
        """Rows of x, y, height above ground and is-ground, without noise points."""
        within = bounds or grown(self.bounds, 1e-6)
        clouds = [source for source in self.near(within).sources if isinstance(source, PointSource)]
        return np.concatenate([np.empty((0, 4)), *(cloud.read_points(within, self.crs) for cloud in clouds)])

    def _mosaic(self, grid: Grid, sensor: Sensor, bands: int, matcher: Callable | None = None) -> np.ndarray:
        mosaic = Mosaic(grid, bands)
        for source in self.near(grown(grid.bounds, 1.0)).files(sensor):
            with source.layer(self.crs) as layer:
                mosaic.add(layer, len(source.wavelengths) or bands, matcher(source) if matcher else None)
        values = mosaic.result()
        # A plot cut from a larger file ends at its own bounds.
        left, top, right, bottom = grid.spans(np.array([self.bounds]))[0]
        values[:, :top] = values[:, bottom:] = values[:, :, :left] = values[:, :, right:] = np.nan
        return values


def _mix_bands(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return (weights @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


def image_places(scenes: Iterable[Scene]) -> dict[str, tuple[tuple[float, ...], str | None]]:
    """For each RGB file's name, its pixel-to-map transform and CRS: what places boxes drawn in pixels."""
    images = (source for scene in scenes for source in scene.files("rgb") if isinstance(source, RasterSource))
    return {image.path.name: (image.transform, image.crs) for image in images}
