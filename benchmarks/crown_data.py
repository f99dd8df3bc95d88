"""The shared NEON and NAIP images as training examples, less everything that is scored."""

import os
import re
import warnings
from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from scipy import ndimage
from scipy.special import expit

import crownmap
from crownmap.delineate.detector.calibration import layers_of
from crownmap.delineate.detector.decoding import decode
from crownmap.delineate.detector.examples import Example, examples_from, packed_colour
from crownmap.delineate.detector.inputs import CANOPY, CELL, RESOLUTION, greenness_of
from crownmap.delineate.detector.labels import Labels, reconciled
from crownmap.delineate.detector.running import run_network
from crownmap.score.folds import BLOCK_DISTANCE_M
from crownmap.score.matching import detections
from crownmap.training.plots import annotated_plots

DATA = Path(os.environ.get("CROWNMAP_DATA", Path(__file__).parent / "../../shared/data"))
NEON = DATA / "neon-plots"
CORNERS = ["xmin", "ymin", "xmax", "ymax"]
PIXEL_M = 0.1
DOUBTFUL_SCORE, SURE_SCORE = 0.15, 0.55  # DeepForest's scores that count as no chance of a tree, and as certainty
SAME_FLIGHT = 0.3  # where fewer partial boxes than this have a match, DeepForest saw another picture
OWN_SCORES = (0.25, 0.5)  # the same for our own network's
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
        examples.setdefault(row["siteID"], []).append(neon_example(name, labels))
    return examples


def neon_example(name, labels):
    with rasterio.open(NEON / name) as image:
        size, colour = (image.width * PIXEL_M, image.height * PIXEL_M), packed_colour(image.read()[:3] / 255)
    return Example(size, labels, colour, PIXEL_M, plot=Path(name).stem)


def self_labelled_examples(graph):
    """The images that nobody labelled, with the boxes that a network finds in them, trusted by their scores."""
    labelled = {name for path in (NEON / "boxes_partial.csv", DATA / "peers/deepforest.csv") for name in by_image(path)}
    examples = []
    for name in neon_images().query("not withheld and siteID != 'SJER'").index.difference(labelled):
        example = neon_example(name, None)
        boxes, scores = decode(run_network(graph, layers_of(example, ("colour",), "sharp")), OWN_SCORES[0])
        labels = Labels(boxes * RESOLUTION, np.interp(scores, OWN_SCORES, [0, 1]), np.ones(len(boxes), bool))
        examples.append(replace(example, labels=labels))
    return examples


def drawn_examples(folder):
    """Plots on which people drew every crown."""
    plots = annotated_plots(crownmap.open_scenes(DATA / folder, resolution=PIXEL_M, join=False), None)
    return [example for plot in plots for example in examples_from(plot.scene, plot.boxes)]


def with_invented_heights(example, graph, random):
    """Real heights exist at two sites only, and a network that saw no others trusts them too much elsewhere.

    These are the relief that a network guesses from colour, with rough cones and domes on most labelled crowns.
    """
    columns, rows = (round(side / CELL) for side in example.size)
    relief, canopy = expit(run_network(graph, layers_of(example, ("colour",), "sharp"))[[6, CANOPY], :rows, :columns])
    y, x = (np.indices((rows, columns)) + 0.5) * CELL
    boxes, layers = example.labels.boxes, []
    widths = (boxes[:, 2:] - boxes[:, :2]).mean(axis=1)
    for cell in (0.5, 1.0):
        typical = np.clip(np.median(widths) * random.uniform(2.5, 7), 5, 45)
        depth, bluntness = random.uniform(0.25, 0.7), random.uniform(1.1, 2.4)
        heights = typical * random.uniform(0.7, 1.1) * (relief / np.quantile(relief, 0.95)) ** 0.6
        heights *= canopy > random.uniform(0.3, 0.6)
        for box, width, trust in zip(boxes, widths, example.labels.trust):
            if random.random() < 0.7 * trust**0.5:
                east, south = random.normal((box[:2] + box[2:]) / 2, 0.1 * width)
                out = np.hypot((x - east) / (box[2] - box[0]), (y - south) / (box[3] - box[1])) * random.normal(2, 0.2)
                top = typical * (width / np.median(widths)) ** 0.5 * random.lognormal(0, 0.15)
                heights = np.maximum(heights, top * (1 - depth * abs(out) ** bluntness) * (out < 1))
        heights *= 1 + ndimage.gaussian_filter(random.normal(0, random.uniform(0.3, 0.8), heights.shape), 1.5)
        warp = ndimage.gaussian_filter(random.normal(0, 9, (2, rows, columns)), 2, axes=(1, 2))  # ragged edges
        places = np.indices(heights.shape) + warp + random.normal(0, 1, (2, 1, 1))
        heights = ndimage.map_coordinates(heights, places, order=1, mode="nearest")
        scanned = ndimage.zoom(ndimage.maximum_filter(heights, round(cell / CELL)), CELL / cell, order=0)
        scanned *= 1 - (random.random(scanned.shape) < random.uniform(0, 0.1)) * random.random(scanned.shape)  # pits
        scanned[scanned < 2] = 0
        layers.append(ndimage.zoom(scanned, np.divide(heights.shape, scanned.shape), order=1))
    return replace(example, heights=np.float32(layers), invented_heights=True)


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
        examples.append(
            Example(size, labels, packed_colour(bands[:3]), pixel, greenness=greenness, coarse=True, plot=path.stem)
        )
    return examples
