"""Reading a scene's sensors as the network's layers."""

from dataclasses import replace

import numpy as np

from crownmap.delineate.detector.layout import CURRENT, INDICES, WAVELENGTHS, Layers, Layout, sharpness
from crownmap.scene.grid import Grid
from crownmap.scene.rasters.colour import colours_of
from crownmap.scene.rasters.wavelengths import MOST_CAMERA_BANDS
from crownmap.scene.scene import Scene

_BAND_WIDTH_NM = 120.0  # broad bands look alike from any spectrometer
_RED_AND_NEAR_NM = (660.0, 830.0)
_DARKEST = 0.02  # of red and near infrared together: below it their ratio is noise


def read_layers(scene: Scene, cells: Grid, layout: Layout = CURRENT, *, coarse: bool = False) -> Layers:
    """The layers on a grid of cells, as networks of this layout learnt them."""
    # Earlier networks took a multispectral camera for a spectrometer.
    as_camera = layout is CURRENT or (layout.number > 1 and scene.has_near_infrared)
    greenness = read_greenness(scene, cells) if as_camera else None
    spectral = read_spectral(scene, cells) if layout is CURRENT else _indices(scene, cells)
    layers = Layers(
        scene.read_rgb(cells.split(layout.stride)),
        scene.read_height(cells, pits=layout is CURRENT, provisional=True)[None],
        np.full((INDICES, *cells.shape), np.nan, np.float32) if spectral is None else spectral,
        np.full((1, *cells.shape), np.nan, np.float32) if greenness is None else greenness,
        coarse,
    )
    return _with_picture(layers, scene, cells) if layout is CURRENT and scene.files("hsi") else layers


def pictured(scene: Scene) -> Scene:
    """A scene's reflectance as a picture. Few labels are on spectra, too few to learn crowns from spectra alone."""
    made = (colour for file in scene.files("hsi") for colour in colours_of([file], scene.crs))
    return replace(scene, sources=tuple(made), all_sensors=(), colour_resolution=0.0)


def _with_picture(layers: Layers, scene: Scene, cells: Grid) -> Layers:
    """The `pictured` reflectance takes its place in cells that have nothing else."""
    stride = CURRENT.stride
    alone = (layers.present() > 0) & np.isnan(layers.colour[0, ::stride, ::stride]) & np.isnan(layers.height[0])
    if not alone.any():
        return layers
    made = pictured(scene).read_rgb(cells.split(stride))
    alone &= np.isfinite(made[0, ::stride, ::stride])
    colour = np.where(alone.repeat(stride, 0).repeat(stride, 1), made, layers.colour)
    return replace(layers, colour=colour, spectral=np.where(alone, np.nan, layers.spectral))


def is_coarse(scene: Scene, layout: Layout = CURRENT) -> bool:
    """Whether the whole scene is a coarse picture and nothing else, and is read on coarse cells."""
    if layout is CURRENT and scene.all_sensors == ("hsi",):
        return any(sharpness(file.resolution(scene.crs)) == "coarse" for file in scene.files("hsi"))
    cameras = {"rgb", "hsi"} if layout is CURRENT and not _has_spectrometer(scene) else {"rgb"}
    return layout.number > 1 and set(scene.all_sensors) <= cameras and sharpness(scene.colour_resolution) == "coarse"


def _has_spectrometer(scene: Scene) -> bool:
    return any(len(file.wavelengths) > MOST_CAMERA_BANDS for file in scene.files("hsi"))


def greenness_of(red: np.ndarray, near_infrared: np.ndarray) -> np.ndarray:
    """NDVI from a camera's own values."""
    return (near_infrared - red) / np.maximum(near_infrared + red, _DARKEST)


def read_greenness(scene: Scene, grid: Grid) -> np.ndarray | None:
    """One band of NDVI from a camera with near infrared: a fourth band of RGB, colour infrared, or multispectral."""
    if scene.has_near_infrared:
        return greenness_of(scene.read_rgb(grid)[:1], scene.read_near_infrared(grid))
    if scene.files("hsi") and not _has_spectrometer(scene):
        return greenness_of(*scene.read_reflectance(grid, _RED_AND_NEAR_NM, nearest=True))[None]
    return None


def read_spectral(scene: Scene, grid: Grid) -> np.ndarray | None:
    """A spectrometer's NDVI, then the logarithms of near-infrared brightness and of four ratios that tell species."""
    return _indices(scene, grid) if _has_spectrometer(scene) else None


def _indices(scene: Scene, grid: Grid) -> np.ndarray | None:
    if not scene.files("hsi"):
        return None
    green, red, edge, near, short, shorter = np.maximum(
        scene.read_reflectance(grid, WAVELENGTHS, width=_BAND_WIDTH_NM), 0.003
    )
    ratios = np.log([near, green / red, edge / near, short / near, shorter / short])
    return np.concatenate([((near - red) / (near + red))[None], ratios])
