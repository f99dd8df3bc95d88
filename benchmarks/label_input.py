"""A simulated input for timing `label`: a canopy height raster, crown outlines and a stem under each crown."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from rasterio.transform import from_origin

_SPACING_M = 7
_WEST, _SOUTH, _CRS = 400_000, 3_280_000, "EPSG:32617"


def write_label_input(folder: Path, count: int = 100_000, *, cell: float = 1.0, seed: int = 0) -> list[str]:
    """Write the files, and return the arguments of `crownmap` that label them."""
    random, side = np.random.default_rng(seed), int(np.ceil(count**0.5))
    rows, columns = np.divmod(np.arange(count), side)
    x, y = (np.array([columns, side - 1 - rows]) + 0.5) * _SPACING_M + [[_WEST], [_SOUTH]]
    heights, cells = random.uniform(8, 30, side * side), round(_SPACING_M / cell)
    dome = 1 - 0.3 * np.hypot(*np.meshgrid(*[np.linspace(-1, 1, cells)] * 2))
    canopy = np.kron(heights.reshape(side, side), dome).astype(np.float32)
    canopy[canopy < 6] = 0
    folder.mkdir(parents=True, exist_ok=True)
    place = {"crs": _CRS, "transform": from_origin(_WEST, _SOUTH + side * _SPACING_M, cell, cell)}
    with rasterio.open(folder / "chm.tif", "w", "GTiff", *canopy.shape, 1, dtype="float32", **place) as raster:
        raster.write(canopy, 1)
    centres = shapely.points(x + random.normal(0, 0.5, count), y + random.normal(0, 0.5, count))
    outlines = shapely.buffer(centres, random.uniform(1.5, 4, count), quad_segs=4)
    ids = {"indvdID": [f"crown{number}" for number in range(count)]}
    gpd.GeoDataFrame(ids, geometry=outlines, crs=_CRS).to_file(folder / "crowns.gpkg")
    stems = {
        "tag": range(count),
        "easting": x + random.normal(0, 1, count),
        "northing": y + random.normal(0, 1, count),
        "species": random.choice(["PIPA2", "QULA2", "ACRU", "LITU"], count),
        "height": heights[:count] - random.exponential(2, count).clip(0, 7),
        "status": random.choice(["Live", "Standing dead"], count, p=[0.95, 0.05]),
        "epsg": _CRS.removeprefix("EPSG:"),
    }
    pd.DataFrame(stems).round(2).to_csv(folder / "stems.csv", index=False)
    files = {"--crowns": "crowns.gpkg", "--stems": "stems.csv", "--out": "labelled.gpkg"}
    return ["label", str(folder / "chm.tif"), *(f"{flag}={folder / name}" for flag, name in files.items())]
