"""A labelled picture, and the same ground as other cameras would show it."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from rasterio.transform import from_origin

import crownmap

ANY_CRS, ANY_CORNER = "EPSG:32632", (500_000.0, 5_200_000.0)
BOX = ["west", "south", "east", "north"]
# As it is; its RGB alone; by another camera at 15 to 60 cm, with any points; by another at 60 cm, alone; and its RGB
# as the fast detector describes it.
VIEWS = ALL, RGB, SOFT, COARSE, FAST = "all sensors", "RGB", "another camera", "60 cm", "fast"
COARSE_M = 0.6


@dataclass(frozen=True)
class Picture:
    """`colours` is (row, column, band), or None for a plot that has only points. `crowns` has the `BOX` and labels."""

    site: str
    name: str
    colours: np.ndarray | None
    pixel: float
    crowns: pd.DataFrame
    corner: tuple[float, float] = ANY_CORNER
    crs: str = ANY_CRS
    cloud: Path | None = None

    def scene(self, view):
        """None where the view would repeat another, or the picture cannot give it."""
        if self.colours is None:
            return self._opened(None, 0, self.cloud) if view == ALL else None
        random, rgb = np.random.default_rng(zlib.crc32(f"{self.name} {view}".encode())), self.colours[..., :3]
        if view == ALL:
            return (
                self._opened(self.colours, self.pixel, self.cloud) if self.cloud or self.colours.shape[2] > 3 else None
            )
        if view in (RGB, FAST):
            return self._opened(rgb, self.pixel, None)
        if self.pixel >= COARSE_M:
            return None
        pixel = COARSE_M if view == COARSE else max(random.uniform(0.15, COARSE_M if self.cloud else 0.4), self.pixel)
        size = [round(side * self.pixel / pixel) for side in rgb.shape[1::-1]]
        retaken = _retoned(np.array(Image.fromarray(rgb).resize(size, Image.Resampling.BOX)), random)
        return self._opened(retaken, self.pixel * rgb.shape[1] / size[0], self.cloud if view == SOFT else None, rgb)

    def _opened(self, colours, pixel, cloud, whole=None):
        image = None
        if colours is not None:
            tall = pixel if whole is None else self.pixel * len(whole) / len(colours)
            image = colours.transpose(2, 0, 1), from_origin(*self.corner, pixel, tall), self.crs
        bands = "red,green,blue,nir" if colours is not None and colours.shape[2] > 3 else None
        return crownmap.open_scenes(rgb=image, las=cloud, crs=self.crs, bands=bands, site=self.site, align=False)[0]


def _retoned(colours, random):
    """With the contrast, saturation, exposure, colour balance and haze of some other flight."""
    colours = colours / 255
    grey = colours.mean(axis=2, keepdims=True)
    toned = grey + random.normal(0, 0.4) * grey * (1 - grey) + (colours - grey) * np.exp(random.normal(0, 0.2))
    toned = toned * np.exp(random.normal(0, 0.12) + random.normal(0, 0.03, 3)) + random.normal(0, 0.03)
    return np.rint(255 * toned).clip(1, 254).astype(np.uint8)


def colours_of(file):
    return np.array(Image.open(file).convert("RGB"))


def boxes_on_map(pixel_boxes, pixel, corner=ANY_CORNER):
    """The `BOX` of rows of left, top, right and bottom."""
    left, top, right, bottom = np.asarray(pixel_boxes, float).T * pixel
    return pd.DataFrame(np.column_stack([left, -bottom, right, -top]) + np.tile(corner, 2), columns=BOX)
