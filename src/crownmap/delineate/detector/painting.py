"""Simulated patches of forests unlike the annotated ones: savanna, tall conifers, meadows, rocks and roads.

On a few sites alone the network learns their spacing and colours. These teach that a tree is a lit shape with a shadow.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from crownmap.delineate.detector.examples import Example
from crownmap.delineate.detector.inputs import INDICES, RESOLUTION

_SIDE = 160
_GROUNDS = np.array([(0.62, 0.56, 0.47), (0.58, 0.56, 0.42), (0.58, 0.68, 0.42), (0.8, 0.77, 0.68), (0.5, 0.44, 0.38)])
_LEAVES = np.array([(0.56, 0.57, 0.4), (0.62, 0.67, 0.46), (0.42, 0.52, 0.3), (0.55, 0.55, 0.48), (0.66, 0.62, 0.6)])
_ROWS, _COLUMNS = np.indices((_SIDE, _SIDE)) + 0.5


def painted_examples(real: Sequence[Example], count: int, random: np.random.Generator) -> list[Example]:
    """Patches with those of colour and height that the real ones have."""
    has_colour = any(np.isfinite(example.colour).any() for example in real)
    has_height = any(np.isfinite(example.heights).any() for example in real)
    examples = []
    for _ in range(count if has_colour or has_height else 0):
        heights, owner, boxes = _stand(random)
        colour = _photograph(heights, owner, random)
        rough = (heights + random.normal(0, random.uniform(0, 0.6), heights.shape) * (owner >= 0)).clip(0)
        canopy = ndimage.gaussian_filter(rough, random.uniform(0.8, 2.2))[None, ::2, ::2].astype(np.float32)
        examples.append(
            Example(
                colour=colour if has_colour else colour * np.nan,
                heights=canopy if has_height else canopy * np.nan,
                spectral=np.full((INDICES, _SIDE // 2, _SIDE // 2), np.nan, np.float32),
                boxes=boxes,
                extent=np.array([0.0, 0, _SIDE, _SIDE]),
            )
        )
    return examples


def _noise(random: np.random.Generator, pixels: float) -> np.ndarray:
    noise = ndimage.gaussian_filter(random.standard_normal((_SIDE, _SIDE)), pixels, mode="wrap")
    return noise / noise.std()


def _stand(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Canopy height, the tree on top (-1 for ground), and the boxes of the trees that show."""
    conifers = random.random() < 0.5
    typical = np.exp(random.uniform(*np.log((1.2, 3.2) if conifers else (2, 5.5))))
    slenderness, cover = random.uniform(*((5, 11) if conifers else (1.8, 4.5))), np.exp(random.uniform(-2.2, 0.2))
    lumps = _noise(random, random.uniform(0.9, 1.3) * typical**0.6)
    heights, owner = np.zeros((_SIDE, _SIDE)), np.full((_SIDE, _SIDE), -1)
    placed = np.empty((0, 3))
    for _ in range(int(cover * (_SIDE * RESOLUTION / typical) ** 2 / np.pi * 1.3) + 1):
        radius = np.clip(typical * np.exp(random.normal(0, 0.35)), 0.7, 8) / RESOLUTION
        row, column = random.uniform(-5, _SIDE + 5, 2)
        if (np.hypot(placed[:, 0] - row, placed[:, 1] - column) < 0.72 * (placed[:, 2] + radius)).any():
            continue
        stretch, top = (
            np.exp(random.normal(0, 0.1)),
            max(slenderness * radius * RESOLUTION * random.uniform(0.8, 1.2), 3),
        )
        out = np.hypot((_ROWS - row) * stretch, (_COLUMNS - column) / stretch) / radius * (1 + 0.11 * lumps)
        surface = top * (1 - 0.45 * out ** (1.1 if conifers else 2.5)) + 0.22 * typical * lumps * np.minimum(
            out + 0.3, 1
        )
        on_top = (out < 1) & (surface > heights)
        heights[on_top], owner[on_top] = surface[on_top], len(placed)
        placed = np.vstack([placed, (row, column, radius)])
    spans = [span for span in ndimage.find_objects(owner + 1) if span]
    boxes = np.array([(x.start, y.start, x.stop, y.stop) for y, x in spans], float).reshape(-1, 4)
    return heights, owner, boxes[(boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= 4]


def _ground(random: np.random.Generator) -> np.ndarray:
    """(row, column, 3): two kinds of ground in patches, with rocks, logs and at times a road."""
    first, second = _GROUNDS[random.integers(len(_GROUNDS), size=2)] + random.normal(0, 0.03, (2, 3))
    blend = np.clip(0.4 + 0.3 * _noise(random, random.uniform(3, 14)) + 0.15 * _noise(random, 1.5), 0, 1)[..., None]
    grain = random.uniform(0.01, 0.06) * _noise(random, 0.5) + random.uniform(0.01, 0.05) * _noise(random, 2)
    ground = (first + blend * (second - first)) * (1 + grain[..., None])
    rocks = _noise(random, random.uniform(1.2, 3.5)) + _noise(random, 12) > random.uniform(2.2, 5)
    ground[np.roll(rocks, tuple(random.integers(-1, 2, 2)), (0, 1))] *= 0.6
    ground[rocks] = np.array([0.85, 0.8, 0.76]) * random.uniform(0.8, 1.1)
    for width, length in [(0.7, 25)] * random.poisson(2) + [(random.uniform(6, 18), 999)] * (random.random() < 0.15):
        angle, (row, column) = random.uniform(0, np.pi), random.uniform(0, _SIDE, 2)
        along = ((_ROWS - row) + 1j * (_COLUMNS - column)) * np.exp(1j * angle)
        ground[(abs(along.real) < length) & (abs(along.imag) < width)] = random.uniform(0.6, 0.9)
    return ground


def _photograph(heights: np.ndarray, owner: np.ndarray, random: np.random.Generator) -> np.ndarray:
    crown = owner >= 0
    kinds = random.choice(len(_LEAVES), owner.max() + 2, p=random.dirichlet([0.5, 0.5, 0.5, 0.4, 0.1]))
    leaves = (_LEAVES[kinds] + random.normal(0, 0.015, (len(kinds), 3))) * random.normal(1, 0.06, (len(kinds), 1))
    foliage = random.uniform(0.04, 0.14) * _noise(random, 0.5) + random.uniform(0.03, 0.1) * _noise(random, 1.1)
    colour = np.where(crown[..., None], leaves[owner] * (1 + foliage[..., None]), _ground(random))
    # Pixels of shadow for each metre of height, in any direction; the longest shadows come from a low sun.
    sun = np.exp(1j * random.uniform(0, 2 * np.pi)) * random.uniform(0.2, 0.8) / RESOLUTION
    twigs = heights + crown * random.uniform(0.2, 0.8) * _noise(random, 0.8)
    sparse = np.where(_noise(random, 0.8) > random.uniform(0.6, 2.5), 0, twigs)
    shaded = np.zeros(heights.shape, bool)
    for rise in np.geomspace(0.5, max(heights.max(), 1), 22):
        shaded |= np.roll(sparse, (round(rise * sun.real), round(rise * sun.imag)), (0, 1)) > twigs + rise
    south, east = np.gradient(ndimage.gaussian_filter(heights, 1), RESOLUTION)
    facing = np.tanh((south * sun.real + east * sun.imag) / abs(sun) / 2) * crown
    colour *= 1 + random.uniform(0.03, 0.18) * facing[..., None]
    dusk = np.array([0.24, 0.27, 0.35]) * random.uniform(0.7, 1.2) + random.normal(0, 0.02, 3) + 0.15 * (colour - 0.5)
    depth = ndimage.gaussian_filter(shaded * np.where(crown, random.uniform(0.5, 1), random.uniform(0.8, 1)), 0.5)
    colour += depth[..., None] * (dusk - colour)
    return colour.transpose(2, 0, 1).clip(0.02, 0.98).astype(np.float32)
