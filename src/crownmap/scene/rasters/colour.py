"""Colour made from reflectance, toned like the photographs that the detector learnt from."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crownmap.base.location import Location
from crownmap.scene.composite import Composite
from crownmap.scene.grid import Grid, area, overlap, spread_windows
from crownmap.scene.rasters.band_labels import BLUE, GREEN, NEAR_INFRARED, RED, band_of, in_range
from crownmap.scene.rasters.wavelengths import MOST_CAMERA_BANDS
from crownmap.scene.rasters.windows import RasterSource
from crownmap.scene.source import Layer, Role, Source

# Colour made from a spectrometer's 1 m pixels is no photograph: it shows too little to name or align trees by.
_COARSEST_SPECTROMETER_M = 0.45
_HALF_WIDTH_NM = 25  # a spectrometer's bands this near a colour are averaged
_PHOTOGRAPHED = 0.2  # of a file: with more of it under real colour, none is made
# Of foliage in NEON's photographs: the median of red, green and blue, and the ratio of green's 90th
# percentile to its 10th.
_FOLIAGE = np.array([0.53, 0.58, 0.42])
_CONTRAST = 2.4
_MADE_BLUE_CONTRAST = 0.5  # of the others': shadows are bluish, and sunlit leaves yellowish
_GAMMAS = (1 / 2.2, 1.0)  # from linear values to those that a camera has already toned
_DIM = 0.15  # a median green below this is reflectance, not a photograph
_LEVELS = (0.02, 0.98)  # pure black and white would be taken for margins
_SAMPLED_FILES = 16


@dataclass(frozen=True, kw_only=True)
class MadeColour(Composite):
    """Red, green and blue are the sums `weights` of the main part's bands, to the powers `gammas`, times `gains`."""

    weights: tuple[tuple[float, ...], ...]
    gains: tuple[float, ...]
    gammas: tuple[float, ...]

    @property
    def roles(self) -> dict[Location, Role]:
        own, *others = self.main.roles.items()
        return dict([(self.path, own[1]), *others])

    @contextmanager
    def layer(self, crs: str | None, onto: Grid | None = None, *, mix: np.ndarray | None = None) -> Iterator[Layer]:
        gains, gammas = np.array([self.gains, self.gammas], np.float32)[..., None, None]
        with self.cached(self.main).layer(crs, mix=np.array(self.weights)) as linear:

            def read(rows: slice, columns: slice) -> np.ndarray:
                values = linear.read(rows, columns)
                toned = (np.maximum(values, 0) ** gammas * gains).clip(*_LEVELS)
                toned[:, ~values.any(axis=0)] = np.nan
                return toned

            yield replace(linear, read=read)


def with_made_colour(files: Sequence[Source], crs: str | None) -> list[Source]:
    """Files that touch, with colour for reflectance that has none over it. The tiles of a mosaic share one tone."""
    photographs = [file.bounds(crs) for file in files if file.sensor == "rgb"]
    mosaics = defaultdict(list)
    for file in files:
        if _may_be_linear(file) or _needs_colour(file, photographs, crs):
            mosaics[file.sensor, _is_fractions(file), _colour_weights(file).tobytes()].append(file)
    made = {colour.path: colour for tiles in mosaics.values() for colour in colours_of(tiles, crs)}
    kept = [made.get(file.path, file) if file.sensor == "rgb" else file for file in files]
    return [made[file.path] for file in files if file.sensor == "hsi" and file.path in made] + kept


def colours_of(tiles: Sequence[Source], crs: str | None) -> list[MadeColour]:
    """In one tone. None if the tiles are empty, lack red or green, or are photographs already."""
    first, weights = tiles[0], _colour_weights(tiles[0])
    if first.sensor == "hsi" and not all(in_range(first.wavelengths, colour).any() for colour in (RED, GREEN)):
        return []
    sample = np.hstack([_sample(tile, weights, crs) for tile in tiles[:: -(-len(tiles) // _SAMPLED_FILES)]])
    if not sample.size or (first.sensor == "rgb" and np.median(sample[1]) >= _DIM):
        return []
    tone = _tone(sample, has_blue=not (weights[2] * weights[0]).any())
    tone |= {"weights": tuple(map(tuple, weights[:3].tolist()))}
    return [
        MadeColour(**MadeColour.fields_from(tile), sensor="rgb", wavelengths=tile.wavelengths, cache=tile.cache, **tone)
        for tile in tiles
    ]


def _is_fractions(file: Source) -> bool:
    return isinstance(file, RasterSource) and file.scale == 1


def _may_be_linear(file: Source) -> bool:
    """Red, green and blue as fractions may be reflectance, which is far darker than a photograph."""
    return file.sensor == "rgb" and _is_fractions(file)


def _needs_colour(file: Source, photographs: Sequence[tuple], crs: str | None) -> bool:
    is_spectrometer = len(file.wavelengths) > MOST_CAMERA_BANDS
    if file.sensor != "hsi" or (is_spectrometer and file.resolution(crs) > _COARSEST_SPECTROMETER_M):
        return False
    bounds = file.bounds(crs)
    return sum(area(overlap(bounds, other)) for other in photographs) <= _PHOTOGRAPHED * area(bounds)


def _colour_weights(file: Source) -> np.ndarray:
    """Rows for red, green, blue and the band that leaves are brightest in. Red and green make a missing blue."""
    if file.sensor == "rgb":
        return np.eye(3)[[0, 1, 2, 1]]
    wavelengths, rows = dict(enumerate(file.wavelengths, 1)), []
    for colour, stand_in in ((RED, RED), (GREEN, GREEN), (BLUE, RED), (NEAR_INFRARED, GREEN)):
        centre = wavelengths[band_of(wavelengths, colour) or band_of(wavelengths, stand_in) or 1]
        near = abs(np.array(file.wavelengths) - centre) <= _HALF_WIDTH_NM
        rows.append(near / near.sum())
    if not band_of(wavelengths, BLUE):
        rows[2] = (rows[0] + rows[1]) / 2
    return np.array(rows)


def _sample(file: Source, weights: np.ndarray, crs: str | None) -> np.ndarray:
    """The (band, pixel) values of some windows, where all are above 0."""
    side = int(np.clip(10 / file.resolution(crs), 16, 128))  # a crown and its shadow, where that is quick to read
    with file.layer(crs, mix=weights) as layer:
        parts = [layer.read(*window)[:, ::2, ::2] for window in spread_windows(layer.shape, side, 4)]
    values = np.hstack([part.reshape(len(part), -1) for part in parts])
    values = values[[0, 1, 2, 1]] if len(values) == 3 else values
    return values[:, (values > 0).all(axis=0)]


def _tone(sample: np.ndarray, *, has_blue: bool) -> dict[str, Any]:
    """From the half of the pixels that is most like sunlit leaves, so that sand, water and shade do not set it."""
    red, _, _, near = sample / np.median(sample, axis=1, keepdims=True)
    foliage = sample[:3, near - red >= np.median(near - red)].astype(float)
    dark, bright = np.percentile(foliage[1], [10, 90])
    gamma = np.clip(np.log(_CONTRAST) / max(np.log(bright / dark), 1e-6), *_GAMMAS)
    gammas = (gamma * np.array([1, 1, 1 if has_blue else _MADE_BLUE_CONTRAST])).round(3)
    gains = (_FOLIAGE / np.median(foliage, axis=1) ** gammas).round(4)
    return {"gammas": tuple(gammas.tolist()), "gains": tuple(gains.tolist())}
