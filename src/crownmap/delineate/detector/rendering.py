"""Simulated training patches: a stand photographed under any sun, and scanned by LiDAR.

On a few sites alone the network learns their spacing and colours. These teach that a tree is a lit shape with a shadow.
"""

import numpy as np
from PIL import Image
from scipy import ndimage

from crownmap.base.compiled import compiled
from crownmap.base.progress import track
from crownmap.delineate.detector.examples import Example, packed_colour
from crownmap.delineate.detector.inputs import RESOLUTION
from crownmap.delineate.detector.labels import Labels
from crownmap.delineate.detector.stands import LeafCloud, grow_stand, plant_colour

_SIDE_M = 38.4
_PIXEL_M = RESOLUTION / 2
_PIXELS = round(_SIDE_M / _PIXEL_M)
_ROWS, _COLUMNS = np.indices((_PIXELS, _PIXELS), np.float32)


def simulated_examples(count: int, seed: int) -> list[Example]:
    """Patches of as many different forests."""
    return [_example(np.random.default_rng([seed, index])) for index in track(range(count), "Simulating forests")]


def _example(random: np.random.Generator) -> Example:
    stand = grow_stand(_SIDE_M, random)
    # In an orthophoto trees still lean a little away from the camera.
    lean, heights = random.normal(0, 0.025, 2).astype(np.float32), stand.points[:, 2:]
    seen = stand.points[:, :2] + lean * (heights - heights.mean())
    top = _highest(seen / _PIXEL_M, stand.points[:, 2], _PIXELS)
    colour = _photograph(stand, top, random)
    return Example(
        size=(_SIDE_M, _SIDE_M),
        labels=Labels.drawn(_boxes(stand, seen, top)),
        colour=packed_colour(colour),
        pixel=_PIXEL_M,
        heights=_scan(stand, random)[None].astype(np.float32),
        simulated=True,
    )


@compiled()
def _highest(places: np.ndarray, heights: np.ndarray, side: int) -> np.ndarray:
    """The index of the highest point in each cell of a square, or -1."""
    tallest, index = np.zeros((side, side)), np.full((side, side), -1)
    for point, height in enumerate(heights):
        x, y = places[point, 0], places[point, 1]
        if 0 <= x < side and 0 <= y < side and height > tallest[int(y), int(x)]:
            tallest[int(y), int(x)], index[int(y), int(x)] = height, point
    return index


def _boxes(stand: LeafCloud, seen: np.ndarray, top: np.ndarray) -> np.ndarray:
    """Boxes around the trees that a person would make out: those with at least half of their crown on top."""
    columns, rows = (seen / _PIXEL_M).astype(np.intp).clip(0, _PIXELS - 1).T
    inside = (seen.min(axis=1) > 0) & (seen.max(axis=1) < _SIDE_M)
    showing = stand.trees[top[rows, columns]] == stand.trees
    boxes = []
    for (span,) in ndimage.find_objects(stand.trees + 1):
        low, high = np.percentile(seen[span][::5], [0.7, 99.3], axis=0).clip(0, _SIDE_M)
        if (high - low).min() > 0.5 and showing[span][inside[span]].sum() > inside[span].sum() / 2:
            boxes.append([*low, *high])
    return np.array(boxes).reshape(-1, 4)


def _scan(stand: LeafCloud, random: np.random.Generator) -> np.ndarray:
    """Canopy height at 40 cm, from a sparse scan on cells of 0.5 m or 1 m."""
    cell = random.choice([0.5, 1.0])
    returns = stand.points[:: random.integers(4, 16)]
    top = _highest(returns[:, :2] / cell, returns[:, 2], int(_SIDE_M / cell) + 1)
    heights = np.where(top >= 0, returns[top, 2], 0)
    heights[heights < random.choice([0, 2])] = 0
    centres = (np.indices((_PIXELS // 4,) * 2) + 0.5) * 2 * RESOLUTION / cell - 0.5
    return ndimage.map_coordinates(heights, centres, order=1, mode="nearest")


def _noise(random: np.random.Generator, pixels: float) -> np.ndarray:
    """Blotches of about this size, with unit variance."""
    coarse = random.standard_normal((int(_PIXELS / pixels) + 2,) * 2, np.float32)
    return np.asarray(Image.fromarray(coarse).resize((_PIXELS, _PIXELS), Image.Resampling.BICUBIC))


def _ground(sun: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(band, row, column): grass and soil in patches, with rocks, logs and at times a road."""
    soil = np.array([1, 0.92, 0.82]) + random.normal(0, 0.03, 3)
    kinds = [plant_colour(random) if random.random() < 0.65 else soil * random.uniform(0.45, 0.9) for _ in range(2)]
    first, second = np.array(kinds, np.float32)[..., None, None]
    blend = 0.4 + 0.3 * _noise(random, random.uniform(20, 120)) + 0.2 * _noise(random, random.uniform(4, 14))
    roughness = random.uniform(0.3, 1)
    grain = roughness * np.sum([random.uniform(0, 0.09) * _noise(random, size) for size in (1.5, 3, 7, 30)], axis=0)
    ground = (first + blend.clip(0, 1) * (second - first)) * (1 + grain)
    specks = (_noise(random, 2) + 0.4 * _noise(random, 40) - random.uniform(1.3, 3)).clip(0, 1)
    ground += specks * random.normal(0.1, 0.15)
    things = _noise(random, random.uniform(3, 14)) + 0.4 * _noise(random, 3) + _noise(random, 90)
    things = things > random.uniform(1.2, 4.5)
    for _ in range(random.poisson(2)):
        things |= _strip(random.uniform(1, 2.5), random.uniform(15, 70), random)
    shadows = np.roll(things, np.round(sun[::-1] * random.uniform(2, 8)).astype(int), (0, 1))
    ground[:, shadows] *= random.uniform(0.45, 0.8)
    ground[:, things] = (soil[:, None] + 0.05) * random.uniform(0.65, 0.95) * (1 + 1.5 * grain[things])
    if random.random() < 0.15:
        ground[:, _strip(random.uniform(12, 40), _PIXELS * 2, random)] = random.uniform(0.4, 0.9)
    return ground


def _strip(half_width: float, half_length: float, random: np.random.Generator) -> np.ndarray:
    (row, column), angle = random.uniform(0, _PIXELS, 2).tolist(), random.uniform(0, np.pi)
    down, across, sine, cosine = _ROWS - row, _COLUMNS - column, float(np.sin(angle)), float(np.cos(angle))
    return (abs(down * sine + across * cosine) < half_length) & (abs(down * cosine - across * sine) < half_width)


def _photograph(stand: LeafCloud, top: np.ndarray, random: np.random.Generator) -> np.ndarray:
    angle = random.uniform(0, 2 * np.pi)
    sun = np.array([np.cos(angle), np.sin(angle)]) * random.uniform(0.2, 1)  # shadow for each metre of height
    plant = top >= 0
    heights = np.where(plant, stand.points[top, 2], 0).astype(np.float32)
    colour = _ground(sun, random)
    colour[:, plant] = stand.colours[top[plant]].T
    colour *= 1 + plant * (
        random.uniform(0.02, 0.12) * _noise(random, 1) + random.uniform(0, 0.08) * _noise(random, 2.5)
    )

    # The sun's own view wraps around the square, which stands in for the shadows of trees outside it.
    cast = (stand.points[:, :2] + stand.points[:, 2:] * sun.astype(np.float32)) / _PIXEL_M
    cast -= np.floor(cast / _PIXELS) * _PIXELS
    blocker = _highest(cast, stand.points[:, 2], _PIXELS)
    blocking = np.where(blocker >= 0, stand.points[blocker, 2], 0)
    columns, rows = cast[top[plant]].astype(np.intp).clip(0, _PIXELS - 1).T
    blocking[plant] = blocking[rows, columns]
    shade = ((blocking - heights) / random.uniform(0.3, 3)).clip(0, 1)
    shade = ndimage.gaussian_filter(shade.astype(np.float32), random.uniform(0.4, 1))
    shade = (shade * random.uniform(1, 1.8)).clip(0, 1) * (0.4 if random.random() < 0.04 else random.uniform(0.7, 1))
    hollow = np.tanh((ndimage.uniform_filter(heights, 15) - heights).clip(0) / 3)
    colour *= 1 - random.uniform(0, 0.25) * hollow
    skylight = np.array([0.24, 0.27, 0.34]) * random.uniform(0.65, 1.35) + random.normal(0, [0.035, 0.015, 0.02])
    dusk = skylight.astype(np.float32)[:, None, None] + random.uniform(0.1, 0.35) * (colour - 0.55)
    return _smeared(colour + shade * (dusk - colour), heights, random).clip(0.02, 0.98)


def _smeared(colour: np.ndarray, heights: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The lens's blur, and at times the streaks that orthorectification leaves in tall crowns."""
    if random.random() < 0.35:
        shift = _noise(random, random.uniform(10, 25)) * np.tanh(ndimage.uniform_filter(heights, 15) / 6)
        rows, columns = ((axis + shift * random.normal(0, 6)).clip(0, _PIXELS - 1) for axis in (_ROWS, _COLUMNS))
        colour = colour[:, rows.astype(np.intp), columns.astype(np.intp)]
    return ndimage.gaussian_filter(colour, random.uniform(0.3, 0.9), axes=(1, 2))
