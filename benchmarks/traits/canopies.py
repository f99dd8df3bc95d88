"""Simulated canopy heights: the trees of real plots, at their measured sizes, given cones and domes for crowns."""

import numpy as np
import pandas as pd
from scipy import ndimage

from crownmap.classify.traits.views import profiles_of
from crownmap.scene.grid import Grid

SIDE_M, CELL_M = 32, 0.5
MIN_TREES = 5  # measured in a plot
ROUNDED_GENERA = ("Pinus", "Juniperus", "Taxodium")  # conifers that lose their point with age


def simulated_profiles(trees, stands_per_site):
    """A table of site and leaf type, and the canopy profile of each crown that shows from above."""
    random = np.random.default_rng(0)
    radius = trees[["maxCrownDiameter", "ninetyCrownDiameter"]].mean(axis=1) / 2
    trees = trees.assign(radius=radius, rounded=trees["genus"].isin(ROUNDED_GENERA))
    trees = trees[radius.between(0.6, 12) & (trees["height"] >= 3)]
    trees = trees[trees.groupby("plotID")["height"].transform("size") >= MIN_TREES]
    tables, profiles = [], []
    for site, own in trees.groupby("siteID"):
        plots = [plot[["height", "radius", "conifer", "rounded"]].to_numpy(float) for _, plot in own.groupby("plotID")]
        for _ in range(min(stands_per_site, 6 * len(plots))):
            conifer, boxes, heights = _stand(plots[random.integers(len(plots))], random)
            tables.append(pd.DataFrame({"site": site, "conifer": conifer}))
            profiles.append(profiles_of(heights, Grid(0, SIDE_M, 1.0, SIDE_M, SIDE_M), boxes))
    table, profiles = pd.concat(tables, ignore_index=True), np.concatenate(profiles)
    whole = np.isfinite(profiles).all(axis=1)
    return table[whole].reset_index(drop=True), profiles[whole]


def _stand(plot, random):
    # Any plot may come out open or closed, so that the gaps between crowns say nothing of their kind.
    cover = np.exp(random.uniform(np.log(0.25), np.log(2.5)))
    count = min(int(cover * SIDE_M**2 / (np.pi * plot[:, 1] ** 2).mean()) + 1, 150)
    trees, places = plot[random.integers(len(plot), size=count)], random.uniform(0, SIDE_M, (count, 2))
    cells = round(SIDE_M / CELL_M)
    south, east = (np.indices((cells, cells)) + random.random((2, cells, cells))) * CELL_M
    surface, owner = np.zeros((cells, cells)), np.full((cells, cells), -1)
    for number, ((height, radius, conifer, rounded), (x, y)) in enumerate(zip(trees, places)):
        window = tuple(slice(max(int((at - radius) / CELL_M), 0), int((at + radius) / CELL_M) + 1) for at in (y, x))
        out = np.hypot(east[window] - x, south[window] - y) / radius
        depth, power = _shape(height, radius, conifer, rounded, random)
        crown = height - depth * out**power
        on_top = (out < 1) & (crown > surface[window])
        surface[window][on_top], owner[window][on_top] = crown[on_top], number
    showing = np.bincount(owner.ravel() + 1, minlength=count + 1)[1:] * CELL_M**2 > np.pi * trees[:, 1] ** 2 / 2
    spans = [span for span, shows in zip(ndimage.find_objects(owner + 1, count), showing) if shows]
    corners = np.array([[x.start, cells - y.stop, x.stop, cells - y.start] for y, x in spans]).reshape(-1, 4) * CELL_M
    centres = (corners[:, :2] + corners[:, 2:]) / 2 + random.normal(0, 0.4, (len(corners), 2))
    # People and methods draw the same crown at very different sizes.
    halves = (
        (corners[:, 2:] - corners[:, :2])
        / 2
        * np.exp(random.normal(-0.05, 0.25) + random.normal(0, 0.2, centres.shape))
    )
    return trees[showing, 2], np.hstack([centres - halves, centres + halves]), _scanned(surface, random)


def _shape(height, radius, conifer, rounded, random):
    """How far the crown's edge lies below its top, and the power of the curve between: 1 is a cone."""
    if conifer and not rounded:
        steepness, power = random.uniform(1.5, 4.5), random.uniform(1, 1.6)
    elif conifer:
        steepness, power = random.uniform(0.8, 3), random.uniform(1.2, 2.2)
    else:
        steepness, power = random.uniform(0.4, 1.7), random.uniform(1.6, 3)
    return min(steepness * radius, 0.75 * height), power


def _scanned(surface, random):
    """Heights at 1 m, with lumps of foliage, and pulses that sink into them."""
    lumps = ndimage.gaussian_filter(random.standard_normal(surface.shape), 1.3)
    sunk = random.exponential(random.uniform(0.05, 0.8), surface.shape)
    pits = (random.random(surface.shape) < random.uniform(-0.1, 0.1)) * random.random(surface.shape)
    heights = ((surface + (surface > 0) * lumps / lumps.std() * random.uniform(0.1, 0.7)) * (1 - pits) - sunk).clip(0)
    blocks = heights.reshape(SIDE_M, 2, SIDE_M, 2)
    heights = blocks.max(axis=(1, 3)) if random.random() < 0.5 else blocks.mean(axis=(1, 3))
    return ndimage.gaussian_filter(heights, random.choice([0, 0, 0.5])).astype(np.float32)
