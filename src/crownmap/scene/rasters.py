"""GeoTIFF, VRT, ENVI, PNG and JPEG files: band order, scale, nodata and orientation are settled here."""

import math
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from crownmap.base.crs import Bounds, canonical, project_bounds, transformer, working_crs
from crownmap.base.errors import CrownmapError, UnreadableFileError
from crownmap.scene.bands import in_nanometres, neon_wavelengths
from crownmap.scene.grid import Grid, area, enclosing
from crownmap.scene.lattice import shifted_onto
from crownmap.scene.source import (
    MAX_BANDS,
    MAX_PIXELS_A_SIDE,
    MAX_TREE_HEIGHT,
    SENSOR_NAMES,
    Hints,
    Layer,
    Sensor,
    Source,
    height_scale,
    window_of,
)
from crownmap.scene.unpacking import Packing, Piece, ReadStored, Unpacked, unpacked_name

_BIT_DEPTHS = (255, 1023, 4095, 16383, 65535)  # full scale at 8, 10, 12, 14 and 16 bits
_OVERSHOOT = 1.2  # sharpening and resampling take values this far past full scale
_NUDGE = 1e-3  # of a pixel: keeps a warped pixel's centre off the line between two stored ones
_WARPED_BLOCK = (128, 512)  # the rows and columns that GDAL warps at a time
_BAND_UNITS = {"m": 1.0, "metre": 1.0, "meter": 1.0, "cm": 0.01, "ft": 0.3048, "foot": 0.3048, "feet": 0.3048}
_ELEVATION_NAME = re.compile(r"(?<![a-z])(dsm|dtm|dem)(?![a-z])")
# GDAL's default cache is 5% of the machine's memory, and blocks are seldom read twice here.
_GDAL_OPTIONS = {"GDAL_CACHEMAX": 64_000_000, "GTIFF_REPORT_COMPD_CS": True, "GDAL_PNG_WHOLE_IMAGE_OPTIM": False}
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)  # `describe_raster` has its own message


@dataclass(frozen=True, kw_only=True)
class RasterSource(Source):
    """A raster that GDAL reads. Values times `scale` plus `offset` are 0-1 colour, 0-1 reflectance or metres."""

    transform: tuple[float, ...]
    shape: tuple[int, int]
    bands: tuple[int, ...]
    scale: float
    block: tuple[int, int]  # the rows and columns that are decoded together
    value_bytes: int
    masked: bool = False  # it has a mask beside its bands
    offset: float = 0.0
    nodata: float | None = None
    alpha: int | None = None
    near_infrared: int | None = None  # the band of an RGB image that holds it
    guessed_from: str | None = None  # the stored type, if `scale` is a guess from the values
    blank: bool = False  # no value was found to guess from

    def resolution(self, crs: str | None) -> float:
        a, b, _, d, e, _ = self.transform
        if self.crs and crs and self.crs != crs:
            x, y = (self.extent[0] + self.extent[2]) / 2, (self.extent[1] + self.extent[3]) / 2
            corners = np.array(transformer(self.crs, crs).transform([x, x + a, x + b], [y, y + d, y + e]))
            (a, b), (d, e) = corners[:, 1:] - corners[:, :1]
        return math.sqrt(abs(a * e - b * d))

    def pixels(self, crs: str | None) -> Grid | None:
        a, b, left, d, e, top = self.transform
        square = a > 0 and not (b or d) and abs(a + e) * max(self.shape) < 1e-4 * a
        return Grid(left, top, a, self.shape[1], self.shape[0]) if square and self.crs == crs else None

    @contextmanager
    def layer(self, crs: str | None, onto: Grid | None = None, *, mix: np.ndarray | None = None) -> Iterator[Layer]:
        """With `onto`, the layer's pixels coincide with that grid's, and each is the nearest stored one."""
        warp, stored = self._warp(crs, onto), self._stored_bands
        unpacked = None if warp and onto else self._unpacked(crs, warp)
        with ExitStack() as stack:
            opened = cache(lambda: stack.enter_context(self._dataset(crs, warp, _NUDGE if onto else 0)))

            def read(rows: slice, columns: slice) -> np.ndarray:
                window, raw = Window.from_slices(rows, columns), unpacked.read(rows, columns) if unpacked else None
                raw = opened().read(stored, window=window) if raw is None else raw
                values = self._calibrated(raw[: len(self.bands)], mix)
                if self.alpha:
                    values[:, raw[-1] == 0] = np.nan
                if self.masked and not warp:  # a warp turns the mask into NaN
                    values[:, opened().read_masks(1, window=window) == 0] = np.nan
                return values

            if warp:
                layer = Layer(warp.left, warp.top, warp.resolution, warp.resolution, warp.shape, read)
            else:
                layer = Layer(
                    self.transform[2], self.transform[5], self.transform[0], -self.transform[4], self.shape, read
                )
            yield shifted_onto(layer, onto) if onto else layer

    def pieces(self, crs: str | None, bounds: Bounds) -> list[Piece]:
        warp = self._warp(crs, None)
        unpacked = self._unpacked(crs, warp)
        window = window_of(bounds, warp.bounds, warp.shape) if warp else window_of(bounds, self.extent, self.shape)
        return unpacked.pieces(*window, partial(self._stored, crs, warp), locks=False) if unpacked else []

    @property
    def _stored_bands(self) -> tuple[int, ...]:
        """All that any reader wants of the file: `bands` first, and alpha last."""
        return tuple(dict.fromkeys([*self.bands, *filter(None, (self.near_infrared, self.alpha))]))

    def _unpacked(self, crs: str | None, warp: Grid | None) -> Unpacked | None:
        if not self.cache:
            return None
        bands = self._stored_bands
        if warp:
            packing = Packing((len(bands), *warp.shape), (len(bands), *_WARPED_BLOCK), np.dtype("float32").itemsize)
        else:
            packing = Packing((len(bands), *self.shape), (len(bands), *self.block), self.value_bytes)
        parts = [unpacked_name(part) for part in mosaic_parts(self.path) if part.exists()]
        return Unpacked(
            packing, self.cache, unpacked_name(self.path, parts, bands, warp, self.crs, crs, self.transform)
        )

    @contextmanager
    def _stored(self, crs: str | None, warp: Grid | None) -> Iterator[ReadStored]:
        with self._dataset(crs, warp, 0) as dataset:
            yield lambda bands, *window: dataset.read(self._stored_bands[bands], window=Window.from_slices(*window))

    @contextmanager
    def _dataset(self, crs: str | None, warp: Grid | None, nudge: float) -> Iterator[Any]:
        with ExitStack() as stack:
            dataset = stack.enter_context(_opened(self.path))
            if warp and self.near_infrared and ColorInterp.alpha in dataset.colorinterp:
                dataset = stack.enter_context(_without_alpha_flag(dataset))
            yield stack.enter_context(self._warped(dataset, crs, warp, nudge)) if warp else dataset

    def _warp(self, crs: str | None, onto: Grid | None) -> Grid | None:
        """The grid to warp the file to; None if its own pixels will do."""
        a, b, _, d, e, _ = self.transform
        resized = onto and not (self.pixels(crs) and abs(a - onto.resolution) * max(self.shape) < 1e-4 * a)
        return self._warped_grid(crs, onto) if b or d or a < 0 or e > 0 or self.crs != crs or resized else None

    def _warped_grid(self, crs: str | None, onto: Grid | None) -> Grid:
        if onto:
            return Grid.covering(self.bounds(crs), onto.resolution, origin=(onto.left, onto.top))
        resolution = round(self.resolution(crs), 6)  # oversampling coarse pixels keeps their edges in place
        return Grid.covering(self.bounds(crs), resolution / (1 if resolution < 0.2 else 2))

    def _warped(self, dataset: Any, crs: str | None, grid: Grid, nudge: float) -> WarpedVRT:
        """By nearest neighbour, which keeps nodata codes pure."""
        side = grid.resolution
        plane = "EPSG:3857"  # any CRS will do on both sides of a file that has none
        return WarpedVRT(
            dataset,
            src_crs=self.crs or plane,
            src_transform=Affine(*self.transform),
            src_nodata=None,
            crs=crs or plane,
            transform=Affine(side, 0, grid.left + nudge * side, 0, -side, grid.top - nudge * side),
            width=grid.width,
            height=grid.height,
            dtype="float32",
            nodata=np.nan,
            resampling=Resampling.nearest,
            tolerance=1e-4,
        )

    def _calibrated(self, raw: np.ndarray, mix: np.ndarray | None) -> np.ndarray:
        """Stored numbers as physical values, NaN where there is no data."""
        if self.sensor == "hsi":
            from crownmap.scene.kernels import mix_bands

            return mix_bands(raw, self.scale, self.offset, self.nodata, np.eye(len(raw)) if mix is None else mix)
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.multiply(raw, self.scale, dtype=np.float32)
            if self.offset:
                values += self.offset
            if self.sensor == "chm":
                # Zero is a real height whatever the header says; impossible heights are undeclared nodata codes.
                missing = ~((values > -20) & (values < MAX_TREE_HEIGHT))
                missing |= raw == self.nodata if self.nodata else False
                return np.where(missing, np.float32(np.nan), np.maximum(values, 0))
            # Saturated pixels reach a nodata of 0 or 255 too: `Scene` tells margins from them by their size.
            if self.nodata is not None and 0.01 < self.nodata * self.scale < 0.99:
                values[:, (raw[:3] == self.nodata).all(axis=0)] = np.nan
            if raw.dtype != np.uint8:
                values[:, ~((values[:3] > -0.1) & (values[:3] < 2)).all(axis=0)] = np.nan
        return values


def mosaic_parts(path: Path) -> list[Path]:
    """The files that a VRT is made of; none for any other file."""
    if path.suffix.lower() != ".vrt":
        return []
    try:
        with rasterio.open(path) as dataset:
            return [Path(name).resolve() for name in dataset.files[1:]]
    except rasterio.RasterioIOError:
        return []  # reported when the file is described


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with rasterio.Env(**_GDAL_OPTIONS), rasterio.open(path) as dataset:
            yield dataset
    except RasterioError as error:
        raise UnreadableFileError(path, str(error.__cause__ or error).strip(" .")) from error


@contextmanager
def _without_alpha_flag(dataset: Any) -> Iterator[Any]:
    """A view of an image whose fourth band is wrongly flagged as alpha, which a warp would take at its word."""
    import rasterio.shutil

    with rasterio.MemoryFile(ext=".vrt") as file:
        rasterio.shutil.copy(dataset, file.name, driver="VRT")
        with rasterio.open(file.name, "r+") as view:
            view.colorinterp = [*dataset.colorinterp[:3], ColorInterp.undefined]
        with rasterio.open(file.name) as view:
            yield view


def describe_raster(path: Path, sensor: Sensor | None, hints: Hints) -> RasterSource:
    """Read a raster's header and a sample of its values."""
    with _opened(path) as dataset:
        if max(dataset.shape) > MAX_PIXELS_A_SIDE or dataset.count > MAX_BANDS:
            raise CrownmapError(
                f"it claims {dataset.width:,} x {dataset.height:,} pixels in {dataset.count} bands, past the limit of "
                f"{MAX_PIXELS_A_SIDE:,} a side and {MAX_BANDS:,} bands. Split it into tiles."
            )
        if dataset.driver == "ENVI" and path.stat().st_size < _stored_bytes(dataset):
            raise UnreadableFileError(path, "it is shorter than its header says")  # GDAL would pad it with zeros
        sensor = _sensor(dataset, sensor, hints)
        georeferenced = not dataset.transform.is_identity
        transform = dataset.transform[:6] if georeferenced else _plain_transform(dataset, hints)
        spelling = (dataset.crs.to_wkt() if dataset.crs else hints.crs) if georeferenced else None
        crs = (canonical(spelling) if spelling else None) or (canonical(hints.crs) if hints.crs and spelling else None)
        extent = _extent(transform, dataset.shape)
        if sensor == "rgb":
            reading = _colour_reading(dataset)
        elif sensor == "hsi":
            reading = _reflectance_reading(dataset, hints)
        else:
            metric = project_bounds(extent, crs, working_crs(crs, extent))
            reading = _height_reading(dataset, spelling, area(metric), hints)
        return RasterSource(
            path=path,
            sensor=sensor,
            crs=crs,
            extent=extent,
            georeferenced=georeferenced,
            transform=tuple(transform),
            shape=dataset.shape,
            nodata=dataset.nodata,
            block=dataset.block_shapes[0],
            value_bytes=np.dtype(dataset.dtypes[0]).itemsize,
            masked=dataset.mask_flag_enums[0] == [MaskFlags.per_dataset],
            **reading,
        )


def _stored_bytes(dataset: Any) -> int:
    return dataset.width * dataset.height * dataset.count * np.dtype(dataset.dtypes[0]).itemsize


def _sensor(dataset: Any, declared: Sensor | None, hints: Hints) -> Sensor:
    count = dataset.count
    # Four bands are colour with near infrared or alpha, unless they are said to be reflectance or given wavelengths.
    multispectral = count == 4 and (
        declared == "hsi" or (len(hints.wavelengths or ()) == 4 and not _is_colour(dataset))
    )
    fits: dict[Sensor, bool] = {"chm": count == 1, "hsi": count > 4 or multispectral, "rgb": count >= 3, "las": False}
    if declared and not fits[declared]:
        raise CrownmapError(f"it is a raster of {count} band(s), which cannot be {SENSOR_NAMES[declared]}.")
    sensor = declared or next((name for name, fit in fits.items() if fit), None)
    if sensor is None or (sensor == "chm" and dataset.colorinterp[0] == ColorInterp.palette and not declared):
        raise CrownmapError("it is not RGB (3 or 4 bands), canopy height (1 band of heights) or reflectance.")
    return sensor


def _is_colour(dataset: Any) -> bool:
    return dataset.dtypes[0] == "uint8" and ColorInterp.red in dataset.colorinterp


def _plain_transform(dataset: Any, hints: Hints) -> tuple[float, ...]:
    if not hints.resolution:
        raise CrownmapError("it has no georeferencing. Give its pixel size in metres with --resolution.")
    return hints.resolution, 0, 0, 0, -hints.resolution, dataset.height * hints.resolution


def _extent(transform: tuple[float, ...], shape: tuple[int, int]) -> Bounds:
    a, b, c, d, e, f = transform
    if not np.isfinite(transform).all() or a * e == b * d:
        raise CrownmapError("its georeferencing gives pixels no size. Export it again.")
    corners = [(a * x + b * y + c, d * x + e * y + f) for x in (0, shape[1]) for y in (0, shape[0])]
    return enclosing([(*corner, *corner) for corner in corners])


def _sample(dataset: Any, bands: tuple[int, ...]) -> np.ndarray:
    """Finite values other than nodata, from a lattice of small windows."""
    size = 48
    rows, columns = (np.linspace(0, max(n - size, 0), min(-(-n // size), 6)).astype(int) for n in dataset.shape)
    windows = [Window(column, row, size, size) for row in rows for column in columns]
    values = np.concatenate([dataset.read(bands, window=window).ravel() for window in windows])
    usable = np.isfinite(values) & (values > -999) & (values < 1e9)
    return values[usable & (values != dataset.nodata) if dataset.nodata else usable].astype(float)


def _colour_reading(dataset: Any) -> dict[str, Any]:
    roles = list(dataset.colorinterp)
    colours = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
    bands = tuple(roles.index(colour) + 1 for colour in colours) if set(colours) <= set(roles) else (1, 2, 3)
    alpha = roles.index(ColorInterp.alpha) + 1 if ColorInterp.alpha in roles else None
    reading: dict[str, Any] = {"bands": bands, "scale": 1 / 255, "alpha": alpha}
    if dataset.count == 4 and 4 not in bands and not _is_transparency(_sample(dataset, (4,))):
        reading |= {"near_infrared": 4, "alpha": None}  # whatever it is flagged as: NAIP's is often flagged as alpha
    if (stored := dataset.dtypes[0]) != "uint8":
        sample = _sample(dataset, bands)
        sample = sample[sample != _BIT_DEPTHS[-1]]  # a white margin says nothing of the depth
        brightest = np.percentile(sample, 99.9) if sample.size else 0
        depths = (1, *_BIT_DEPTHS) if stored.startswith("float") else _BIT_DEPTHS
        full_scale = next((depth for depth in depths if 0 < brightest <= _OVERSHOOT * depth), depths[-1])
        reading |= {
            "scale": 1 / full_scale if sample.size else 1 / 255,
            "guessed_from": stored,
            "blank": bool(brightest <= 0),
        }
    return reading


def _is_transparency(sample: np.ndarray) -> bool:
    """Whether a band is mostly at one level where it is not zero, as no picture is."""
    shown = sample[sample > 0]
    return not shown.size or bool(np.mean(shown == shown.max()) > 0.5)


def _reflectance_reading(dataset: Any, hints: Hints) -> dict[str, Any]:
    bands = tuple(range(1, dataset.count + 1))
    stated = [dataset.tags(band).get("wavelength") for band in bands] if "wavelength" in dataset.tags(1) else [None]
    named = [re.search(r"(\d+\.?\d*) ?(nm|nano|[uµ]m|micro)", text or "", re.I) for text in dataset.descriptions]
    wavelengths: tuple[float, ...] | None
    if hints.wavelengths:
        wavelengths = hints.wavelengths
    elif all(stated):
        wavelengths = in_nanometres([float(text or 0) for text in stated])
    elif all(named):
        wavelengths = in_nanometres([float(match[1]) for match in named if match])
    else:
        wavelengths = neon_wavelengths(dataset.count)
    if wavelengths is None or len(wavelengths) != dataset.count:
        given = f"{len(wavelengths)} wavelengths were given" if wavelengths else "no wavelengths"
        raise CrownmapError(f"it has {dataset.count} bands but {given}. List one for each band with --wavelengths.")
    scale, offset = dataset.scales[0], dataset.offsets[0]
    guess = {}
    if divisor := dataset.tags(ns="ENVI").get("reflectance_scale_factor"):
        scale = 1 / float(divisor)
    elif scale == 1:
        sample = _sample(dataset, bands[:: max(len(bands) // 12, 1)])
        bright = np.percentile(sample[sample > 0], 80) if (sample > 0).any() else 1e4
        scale = 1.0 if bright < 2 else 1e-2 if bright < 100 else 1e-4 if bright < 12_000 else 1 / 65535
        guess = {"guessed_from": dataset.dtypes[0], "blank": not (sample > 0).any()}
    return {"bands": bands, "scale": scale, "offset": offset, "wavelengths": wavelengths, **guess}


def with_shared_scales(sources: Sequence[Source], crs: str | None) -> list[Source]:
    """Files that touch, with one guessed scale for the tiles of each mosaic: that of its brightest tile."""
    mosaics = defaultdict(list)
    for source in sources:
        if isinstance(source, RasterSource) and source.guessed_from:
            mosaics[source.sensor, source.guessed_from, source.bands, round(source.resolution(crs), 2)].append(source)
    settled = {}
    for tiles in mosaics.values():
        scale = min((tile.scale for tile in tiles if not tile.blank), default=tiles[0].scale)
        for tile in tiles:
            # Fractions beside counts come from another export: as counts they would be black throughout.
            if not (tile.scale == 1 and scale <= 1 / 255 and str(tile.guessed_from).startswith("float")):
                settled[tile.path] = replace(tile, scale=scale)
    return [settled.get(source.path, source) for source in sources]


def _height_reading(dataset: Any, spelling: str | None, square_metres: float, hints: Hints) -> dict[str, Any]:
    unit, notes = height_scale(spelling, _BAND_UNITS.get((dataset.units[0] or "").lower()), hints)
    scale, offset = dataset.scales[0] * unit, dataset.offsets[0] * unit
    sample = _sample(dataset, (1,))
    sample = sample[~np.isin(sample, (9999, 32767, 65535))]
    heights = sample * scale + offset
    if _is_elevation(heights, square_metres) or _ELEVATION_NAME.search(Path(dataset.name).stem.lower()):
        span = f" (values {heights.min():.0f} to {heights.max():.0f})" if heights.size else ""
        raise CrownmapError(
            f"it looks like a surface or terrain model, not height above ground{span}. "
            "Subtract the terrain, give the point cloud instead, or state --height-unit if it is not in metres."
        )
    return {"bands": (1,), "scale": scale, "offset": offset, "notes": notes}


def _is_elevation(values: np.ndarray, square_metres: float) -> bool:
    """Whether values never come down to the ground, where canopy heights would."""
    raised = values[values != 0]  # zero may be a margin
    if not raised.size:
        return False
    if raised.min() > 60 or np.percentile(raised, 75) > MAX_TREE_HEIGHT:
        return True
    # Closed canopy can fill a small plot, but it has no level floor, and over a quarter hectare it dips somewhere.
    floor = np.mean(values < values.min() + 1) > 0.1
    return bool(values.min() > (5 if floor and np.ptp(values) > 8 else 15 if square_metres >= 2500 else 45))
