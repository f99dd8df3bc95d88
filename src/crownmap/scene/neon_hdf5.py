"""NEON's reflectance HDF5 files, directional and bidirectional."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from crownmap.base.crs import canonical, crs_label
from crownmap.base.errors import CrownmapError, UnreadableFileError
from crownmap.scene.bands import in_nanometres
from crownmap.scene.rasters import MAX_BANDS, MAX_PIXELS_A_SIDE, blank_empty_spectra
from crownmap.scene.source import Layer, Source


@dataclass(frozen=True, kw_only=True)
class Hdf5Source(Source):
    """A (row, column, band) cube of scaled integers."""

    cube: str
    pixel_size: tuple[float, float]
    scale: float
    nodata: float

    def resolution(self, crs: str | None) -> float:
        return self.pixel_size[0]

    @contextmanager
    def layer(self, crs: str | None) -> Iterator[Layer]:
        if crs != self.crs:
            raise CrownmapError(
                f"{self.path} is in {crs_label(self.crs)} and its companions in {crs_label(crs)}. Map them separately."
            )
        with _opened(self.path) as file:
            cube = file[self.cube]

            def read(rows: slice, columns: slice) -> np.ndarray:
                raw = np.moveaxis(cube[rows, columns], 2, 0)
                return blank_empty_spectra(np.multiply(raw, self.scale, dtype=np.float32), raw, self.nodata)

            yield Layer(self.extent[0], self.extent[3], *self.pixel_size, cube.shape[:2], read)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import h5py

    try:
        # Cluster file systems often cannot lock; the cache holds a row of chunks between strips.
        with h5py.File(path, "r", locking=False, rdcc_nbytes=64_000_000, rdcc_nslots=20_011) as file:
            yield file
    except OSError as error:
        raise UnreadableFileError(path, str(error)) from error


def _scalar(stored: Any) -> Any:
    """NEON stores some scalars as one-element arrays."""
    value = np.asarray(stored[()]).ravel()[0]
    return value.decode() if isinstance(value, bytes) else value


def describe_hdf5(path: Path) -> Hdf5Source:
    """Read the metadata of a NEON reflectance file."""
    with _opened(path) as file:
        try:
            group = file[next(iter(file))]["Reflectance"]
            cube, system = group["Reflectance_Data"], group["Metadata/Coordinate_System"]
            left, top, width, height = map(float, _scalar(system["Map_Info"]).split(",")[3:7])
            rows, columns, bands = cube.shape
            if max(rows, columns) > MAX_PIXELS_A_SIDE or bands > MAX_BANDS:
                raise CrownmapError(f"it claims {columns:,} x {rows:,} pixels in {bands:,} bands, past the limit.")
            wavelengths = group["Metadata/Spectral_Data/Wavelength"]
            if wavelengths.size != bands:
                raise CrownmapError(f"it has {bands} bands but {wavelengths.size} wavelengths. Download it again.")
            return Hdf5Source(
                path=path,
                sensor="hsi",
                crs=canonical(f"EPSG:{int(_scalar(system['EPSG Code']))}"),
                extent=(left, top - rows * height, left + columns * width, top),
                wavelengths=in_nanometres(wavelengths[()]),
                cube=cube.name,
                pixel_size=(width, height),
                scale=1 / float(_scalar(np.asarray(cube.attrs["Scale_Factor"]))),
                nodata=float(_scalar(np.asarray(cube.attrs["Data_Ignore_Value"]))),
            )
        except (KeyError, ValueError, StopIteration) as error:
            raise CrownmapError(
                f"it is not laid out as NEON's reflectance files are ({error}). Convert it to GeoTIFF or ENVI."
            ) from error
