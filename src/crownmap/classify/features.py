"""Reading each crown's spectrum, colour and structure from a scene."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy import ndimage, sparse

from crownmap.base.crs import WGS84, transformer
from crownmap.base.errors import CrownmapError
from crownmap.classify.samples import Samples, concatenated, ragged
from crownmap.crowns.table import ID
from crownmap.scene.grid import Grid, enclosing, grown
from crownmap.scene.scene import Scene

MAX_CROWN_M = 100.0
CONTEXT_M = 8.0  # the surroundings that structure and colour are compared with
CHIP_PIXELS = 48
STRUCTURE = (
    "height",
    "log_height",
    "prominence",
    "below_peak",
    "roughness",
    "cover",
    "spread",
    "log_area",
    "log_width",
)
COLOUR = ("brightness", "red", "green", "blue", "fine_texture", "coarse_texture")
COLOUR_NAMES = (*COLOUR, *(f"{name}_contrast" for name in COLOUR))
_DARK = 0.005  # added before logarithms, so that noise in dark bands stays small
_BLOCK_M = 180.0  # read at a time: a square of this side with 400 bands is about 50 MB


def log_reflectance(reflectance: np.ndarray) -> np.ndarray:
    """Logarithms, in which illumination and most atmospheric error are additive."""
    return np.log(np.maximum(reflectance, 0) + _DARK)


def reflectance_of(spectrum: np.ndarray) -> np.ndarray:
    """The inverse of `log_reflectance`."""
    return np.exp(spectrum) - _DARK


def sunlit_weight(reflectance: np.ndarray, wavelengths: np.ndarray) -> np.ndarray:
    """Near-infrared brightness of (pixel, band) rows: shaded pixels say less about a species."""
    near = np.argsort(abs(wavelengths - 830))[:10]
    return np.maximum(reflectance[:, near].mean(axis=1), 0) + 0.01


@dataclass(frozen=True)
class _Cover:
    """Pairs of a crown and a 1 m pixel, sorted by crown, with a weight that falls away from the crown's centre."""

    crown: np.ndarray
    pixel: np.ndarray
    weight: np.ndarray
    share: np.ndarray  # of the pixel that the crown covers
    crowns: int

    def mean(self, values: np.ndarray, emphasis: np.ndarray | float = 1.0) -> np.ndarray:
        """Each crown's weighted mean of (pixel, column) values; NaN where it has none."""
        known = np.isfinite(values).all(axis=1)
        weight = self.weight * np.where(known, emphasis, 0)[self.pixel]
        matrix = sparse.csr_array((weight, (self.crown, self.pixel)), (self.crowns, len(values)))
        matrix.eliminate_zeros()
        mass = matrix.sum(axis=1)
        return matrix @ values / np.where(mass > 0, mass, np.nan)[:, None]

    def split(self, values: np.ndarray, keep: np.ndarray) -> np.ndarray:
        """Values of the kept pairs, as an array for each crown."""
        return ragged(np.split(values, np.searchsorted(self.crown[keep], np.arange(1, self.crowns + 1)))[:-1])


def _cover(shapes: np.ndarray, grid: Grid) -> _Cover:
    bounds = shapely.bounds(shapes)
    spans, boxes = grid.spans(bounds), grid.to_pixels(bounds)
    sizes = spans[:, 2:] - spans[:, :2]
    crown = np.repeat(np.arange(len(shapes)), sizes.prod(axis=1))
    place = np.arange(len(crown)) - np.searchsorted(crown, crown)
    cells = spans[crown, :2] + np.column_stack(np.divmod(place, sizes[crown, 0])[::-1])
    low, high = boxes[crown, :2], boxes[crown, 2:]
    share = np.clip(np.minimum(cells + 1, high) - np.maximum(cells, low), 0, 1).prod(axis=1)
    outlined = (shapely.area(shapes) < 0.999 * shapely.area(shapely.envelope(shapes)))[crown]
    x, y = grid.centres(cells[outlined, 1], cells[outlined, 0])
    # Pixels outside an outline keep a trace of weight, so that a crown smaller than a pixel still has a spectrum.
    share[outlined] *= np.where(shapely.intersects_xy(shapes[crown[outlined]], x, y), 1, 1e-4)
    offset = (cells + 0.5 - (low + high) / 2) / np.maximum(0.2 * (high - low), 0.5)
    weight = share * np.exp(-0.5 * (offset**2).sum(axis=1))
    return _Cover(crown, cells[:, 1] * grid.width + cells[:, 0], weight, share, len(shapes))


def read_samples(scene: Scene, crowns: gpd.GeoDataFrame, wavelengths: np.ndarray, needs: Collection[str]) -> Samples:
    """A row for each part of each crown, in no fixed order. `needs` may add 'pixels', 'chips' and 'returns'."""
    shapes, owner = shapely.get_parts(crowns.geometry.to_numpy(), return_index=True)
    ids, bounds = crowns[ID].to_numpy()[owner], shapely.bounds(shapes).reshape(-1, 4)
    if (wide := (bounds[:, 2:] - bounds[:, :2]).max(axis=1) > MAX_CROWN_M).any():
        raise CrownmapError(f"Crown {ids[wide][0]} is over {MAX_CROWN_M:g} m across. Give single trees, not stands.")
    blocks = pd.DataFrame(bounds[:, :2] // _BLOCK_M).groupby([0, 1]).indices.values() or [np.empty(0, int)]
    # A point file is scanned whole, so it is read once for all blocks.
    points = scene.read_points(enclosing(bounds)) if "returns" in needs and len(bounds) else np.empty((0, 4))
    return concatenated([_read_block(scene, shapes[rows], ids[rows], wavelengths, needs, points) for rows in blocks])


def _read_block(
    scene: Scene,
    shapes: np.ndarray,
    ids: np.ndarray,
    wavelengths: np.ndarray,
    needs: Collection[str],
    points: np.ndarray,
) -> Samples:
    bounds = shapely.bounds(shapes).reshape(-1, 4)
    around = enclosing(bounds) if len(bounds) else scene.bounds[:2] * 2
    grid = Grid.covering(grown(around, CONTEXT_M), 1.0)
    cover = _cover(shapes, grid)
    heights = scene.read_height(grid)
    features = {"structure": _structure(heights, cover, bounds), "colour": _colour(scene, grid, cover)}
    reflectance = np.full((grid.height * grid.width, len(wavelengths)), np.nan, np.float32)
    if len(wavelengths) and scene.near(grid.bounds).files("hsi"):
        reflectance = np.ascontiguousarray(scene.read_reflectance(grid, wavelengths).reshape(len(wavelengths), -1).T)
    features |= _spectral_features(reflectance, heights.ravel(), cover, wavelengths, "pixels" in needs)
    if "chips" in needs:
        features["chips"] = ragged([_chip(scene, box) for box in bounds])
    if "returns" in needs:
        features["returns"] = _returns(points, shapes)
    x, y = (bounds[:, :2] + bounds[:, 2:]).T / 2
    longitude, latitude = transformer(scene.crs, WGS84).transform(x, y) if scene.crs else (np.nan, np.nan)
    columns = {"site": scene.site, "plot": scene.name, "x": x, "y": y, "longitude": longitude, "latitude": latitude}
    weight = np.bincount(cover.crown, cover.weight, len(ids)) + 1e-9
    return Samples(pd.DataFrame({**columns, "weight": weight}, pd.Index(ids, name=ID)), features, wavelengths)


def _spectral_features(
    reflectance: np.ndarray, heights: np.ndarray, cover: _Cover, wavelengths: np.ndarray, pixels: bool
) -> dict[str, np.ndarray]:
    """The mean log spectrum and, if asked, each crown's pixels with their weight, share and canopy height."""
    if not len(wavelengths):
        reflectance, wavelengths = np.full((len(reflectance), 1), np.nan), np.zeros(1)
    sunlit = sunlit_weight(reflectance, wavelengths)
    features = {"spectrum": cover.mean(log_reflectance(reflectance), sunlit)}
    if pixels:
        keep = np.isfinite(reflectance).all(axis=1)[cover.pixel]
        chosen = cover.pixel[keep]
        about = np.column_stack([cover.weight[keep] * sunlit[chosen], cover.share[keep], heights[chosen]])
        features |= {"pixels": cover.split(reflectance[chosen], keep), "pixel_facts": cover.split(about, keep)}
    return features


def _blurred(values: np.ndarray, size: int) -> np.ndarray:
    """The local mean of what is not NaN."""
    known = np.isfinite(values)
    if known.all():
        return ndimage.uniform_filter(values, size)
    share = ndimage.uniform_filter(known.astype(values.dtype), size)
    return ndimage.uniform_filter(np.where(known, values, 0), size) / np.where(known, share, np.nan)


def _structure(heights: np.ndarray, cover: _Cover, bounds: np.ndarray) -> np.ndarray:
    heights = heights.astype(float)
    layers = [
        heights,
        np.log1p(heights),
        heights - _blurred(heights, 11),
        heights - ndimage.maximum_filter(np.nan_to_num(heights), 5),
        np.log(abs(heights - _blurred(heights, 3)) + 0.1),
        _blurred(np.clip(heights - 1.5, 0, 1), 11),
        heights**2,
    ]
    means = cover.mean(np.stack(layers, axis=-1).reshape(-1, len(layers)))
    means[:, -1] = np.sqrt(np.maximum(means[:, -1] - means[:, 0] ** 2, 0))
    sides = bounds[:, 2:] - bounds[:, :2]
    return np.column_stack([means, np.log(sides.prod(axis=1) + 1), np.log(sides.max(axis=1) + 0.5)])


def _colour(scene: Scene, grid: Grid, cover: _Cover) -> np.ndarray:
    if not scene.near(grid.bounds).files("rgb"):
        return np.full((cover.crowns, len(COLOUR_NAMES)), np.nan)

    def per_metre(values: np.ndarray) -> np.ndarray:
        rows = values.reshape(grid.height, 5, -1).sum(axis=1, dtype=float)
        return np.add.reduce([rows[:, start::5] for start in range(5)]) / 25

    colours = scene.read_rgb(Grid(grid.left, grid.top, 0.2, grid.width * 5, grid.height * 5))
    grey = colours.mean(axis=0)
    smooth, brightness = _blurred(grey, 3), per_metre(grey)
    textures = [np.log(per_metre(abs(detail)) + 1e-3) for detail in (grey - smooth, smooth - _blurred(grey, 9))]
    layers = [brightness, *(per_metre(band) / (brightness + 0.02) for band in colours), *textures]
    layers += [layer - _blurred(layer, 13) for layer in layers]
    return cover.mean(np.stack(layers, axis=-1).reshape(-1, len(layers)))


def _chip(scene: Scene, box: np.ndarray) -> np.ndarray:
    """The square around a crown as one (1, 3, 48, 48) picture; none where there is no RGB."""
    side = max(*(box[2:] - box[:2]), 2.0)
    x, y = (box[:2] + box[2:]) / 2
    colours = scene.read_rgb(Grid(x - side / 2, y + side / 2, side / CHIP_PIXELS, CHIP_PIXELS, CHIP_PIXELS))
    return colours[None][: int(np.isfinite(colours).any())]


def _returns(points: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """The heights of each crown's non-ground points."""
    points = points[points[:, 3] == 0]
    points = points[np.argsort(points[:, 0])]
    columns = (points[slice(*np.searchsorted(points[:, 0], shape.bounds[::2]))] for shape in shapes)
    return ragged(
        [near[shapely.intersects_xy(shape, near[:, 0], near[:, 1]), 2] for shape, near in zip(shapes, columns)]
    )


def pixel_samples(table: pd.DataFrame, pixels: Sequence[np.ndarray], wavelengths: np.ndarray) -> Samples:
    """Samples of trees known only by their (pixel, band) reflectance."""
    sunlit = [sunlit_weight(own, wavelengths) for own in pixels]
    features = {
        "spectrum": np.array([np.average(log_reflectance(own), axis=0, weights=w) for own, w in zip(pixels, sunlit)]),
        "pixels": ragged(pixels),
        "pixel_facts": ragged([np.column_stack([w, np.ones(len(w)), w * np.nan]) for w in sunlit]),
        "structure": np.full((len(table), len(STRUCTURE)), np.nan),
        "colour": np.full((len(table), len(COLOUR_NAMES)), np.nan),
        "chips": ragged([np.empty((0, 3, CHIP_PIXELS, CHIP_PIXELS), np.float32)] * len(table)),
        "returns": ragged([np.empty(0)] * len(table)),
    }
    places = dict.fromkeys(("x", "y", "longitude", "latitude"), np.nan)
    return Samples(table.assign(**places, weight=[float(len(own)) for own in pixels]), features, wavelengths)


def blank_sample(wavelengths: np.ndarray) -> Samples:
    """One tree with a flat spectrum."""
    bands = wavelengths if len(wavelengths) else np.zeros(1)
    return pixel_samples(pd.DataFrame({"site": [""]}), [np.full((2, len(bands)), 0.1, np.float32)], bands)


def feature_table(samples: Samples) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each tree's reflectance, with wavelengths as column names, and its structure and colour."""
    index, features = samples.table.index, samples.features
    bands = [f"{wavelength:.1f}" for wavelength in samples.wavelengths]
    reflectance = pd.DataFrame(reflectance_of(features["spectrum"])[:, : len(bands)], index, bands)
    return reflectance, pd.DataFrame(
        np.hstack([features["structure"], features["colour"]]), index, [*STRUCTURE, *COLOUR_NAMES]
    )
