"""The shared NEON and NAIP images as training examples, less everything that is scored."""

import os
import re
import warnings
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from scipy import ndimage

from crownmap.delineate.detector.examples import Example, packed_colour
from crownmap.delineate.detector.inputs import CELL, greenness_of
from crownmap.delineate.detector.labels import Labels, reconciled
from crownmap.score.folds import BLOCK_DISTANCE_M
from crownmap.score.matching import detections

DATA = Path(os.environ.get("CROWNMAP_DATA", Path(__file__).parent / "../../shared/data"))
NEON = DATA / "neon-plots"
CORNERS = ["xmin", "ymin", "xmax", "ymax"]
PIXEL_M = 0.1
DOUBTFUL_SCORE, SURE_SCORE = 0.15, 0.55  # DeepForest's scores that count as no chance of a tree, and as certainty
SAME_FLIGHT = 0.3  # where fewer partial boxes than this have a match, DeepForest saw another picture
warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)


def by_image(path):
    return dict(list(pd.read_csv(path).groupby("image_path")))


def metres(table):
    return np.empty((0, 4)) if table is None else table[CORNERS].to_numpy() * PIXEL_M


def neon_images():
    """Each image's site, plot and footprint, and whether it is `scored` or `withheld` for being near one that is."""
    images = pd.read_csv(NEON / "images.csv").set_index("image_path")
    images["plot"] = [re.sub(r"_20\d\d$", "", Path(name).stem) for name in images.index]
    for name in images.index:
        with rasterio.open(NEON / name) as image:
            images.loc[name, "place"] = shapely.box(*image.bounds) if image.crs else None
    images["scored"] = images.index.isin(by_image(NEON / "boxes_complete.csv")) & (images["siteID"] != "SJER")
    scored = images[images["scored"]]
    near = shapely.dwithin(images["place"].to_numpy()[:, None], scored["place"].to_numpy(), BLOCK_DISTANCE_M)
    near &= images["siteID"].to_numpy()[:, None] == scored["siteID"].to_numpy()
    images["withheld"] = images["plot"].isin([*scored["plot"], *images["plot"][near.any(axis=1)]])
    return images


def neon_examples():
    """Examples by site. OSBS, the one site that IDTReeS shares, has no labels here and so gives none."""
    complete, partial = (by_image(NEON / f"boxes_{kind}.csv") for kind in ("complete", "partial"))
    guessed = by_image(DATA / "peers/deepforest.csv")
    stems = pd.read_csv(NEON / "stems.csv")
    stems = stems[stems["canopyPosition"].isin(["Open grown", "Full sun"])]
    examples = {}
    for name, row in neon_images().query("not withheld and siteID != 'OSBS'").iterrows():
        if name in complete:
            labels = Labels.drawn(metres(complete[name]))
        elif name in guessed:
            drawn, guesses = metres(partial.get(name)), metres(guessed[name])
            trust = np.interp(guessed[name]["score"], [DOUBTFUL_SCORE, SURE_SCORE], [0, 1])
            places = np.empty((0, 2))
            if row["place"]:
                west, _, _, north = row["place"].bounds
                own = stems[stems["siteID"] == row["siteID"]]
                places = np.column_stack([own["itcEasting"] - west, north - own["itcNorthing"]])
            if len(drawn) >= 8 and (detections(drawn, guesses) >= 0).mean() < SAME_FLIGHT:
                labels = Labels.drawn(drawn, complete=False)
            else:
                labels = reconciled(guesses, trust, drawn, places)
        else:
            continue
        with rasterio.open(NEON / name) as image:
            size, colour = (image.width * PIXEL_M, image.height * PIXEL_M), packed_colour(image.read()[:3] / 255)
        examples.setdefault(row["siteID"], []).append(Example(size, labels, colour, PIXEL_M))
    return examples


def naip_examples(split):
    trees = gpd.read_file(DATA / f"naip-urban/{split}_trees.gpkg")
    examples = []
    for path in sorted((DATA / "naip-urban" / split).glob("*.tif")):
        with rasterio.open(path) as image:
            bands, pixel, (west, south, east, north) = image.read().astype(np.float32) / 255, image.res[0], image.bounds
        own = trees[trees["image"] == path.stem].geometry
        points = np.column_stack([own.x - west, north - own.y])
        red, near = (ndimage.zoom(bands[i], pixel / CELL, order=1, grid_mode=True, mode="nearest") for i in (0, 3))
        greenness = greenness_of(red, near)[None]
        size, labels = (east - west, north - south), Labels.drawn(np.tile(points, 2))
        examples.append(Example(size, labels, packed_colour(bands[:3]), pixel, greenness=greenness, coarse=True))
    return examples
