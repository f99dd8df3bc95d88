"""Random training samples: other scales, cameras, light and sets of sensors, with their targets."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from crownmap.delineate.detector.examples import Example
from crownmap.delineate.detector.inputs import CELL, COARSE_RESOLUTION, INDICES, RESOLUTION, STRIDE
from crownmap.delineate.detector.labels import Labels
from crownmap.delineate.detector.targets import targets
from crownmap.delineate.detector.windows import cut_colour, cut_layers
from crownmap.score.boxes import box_area, intersect

# The share of samples that keep each set of colour, height and spectra.
_SENSOR_SETS = {
    (1, 1, 1): 0.28,
    (1, 1, 0): 0.18,
    (1, 0, 0): 0.26,
    (0, 1, 0): 0.18,
    (1, 0, 1): 0.03,
    (0, 1, 1): 0.03,
    (0, 0, 1): 0.04,
}
# The shares of samples that are changed in each way.
_ENLARGED = 0.22  # up to twice, since labelled crowns over 12 m are rare
_BLURRED = 0.05  # to pixels of 30 cm to 1 m
_RESTRETCHED = 0.2  # to another brightness and contrast altogether
_ROOFED = 0.08  # since no sharp labelled image has a building
_WITHOUT_INFRARED = 0.3
_BARE_GREENNESS = -0.02  # below this there are no leaves
_MISALIGNMENT_M = 0.08  # on top of what real sensors have already
_SIMULATED_MISALIGNMENT_M = 0.35
_SLIVER = 0.15  # of a crown: less than this at an edge is not labelled


def draw_batch(examples: Sequence[Example], canvas: int, random: np.random.Generator) -> list[Tensor]:
    """Colour, height, spectra and greenness as the network takes them, then the targets."""
    return [torch.from_numpy(np.stack(parts)) for parts in zip(*(_draw(one, canvas, random) for one in examples))]


def _draw(example: Example, canvas: int, random: np.random.Generator) -> list[np.ndarray]:
    cells, window = canvas // STRIDE, _window(example, canvas, random)
    has_colour, has_height, has_spectra = _kept_sensors(example, random)

    def cut(layers: np.ndarray | None, bands: int = 1) -> np.ndarray:
        if layers is None:
            return np.full((bands, cells, cells), np.nan, np.float32)
        shift = random.normal(0, _SIMULATED_MISALIGNMENT_M if example.simulated and has_height else _MISALIGNMENT_M, 2)
        return cut_layers(layers, (window + np.tile(shift, 2)) / CELL, cells)

    colour = np.full((3, canvas, canvas), np.nan, np.float32)
    if has_colour and example.colour is not None:
        colour = cut_colour(example.colour, window / example.pixel, canvas)
    source = slice(0, 1) if random.random() < 0.6 else slice(-1, None)
    layers = [
        colour,
        cut(None if example.heights is None else example.heights[source]),
        cut(example.spectral if has_spectra else None, INDICES),
        cut(_greenness(example, random) if has_colour else None),
        cut(example.open_ground if example.greenness is None else _bare(example.greenness)),
    ]
    layers, labels = _turn(layers, _labels_in(example, window, cells), random)
    colour, true_heights, spectral, greenness, open_ground = layers
    visible = np.isfinite(colour[0, ::STRIDE, ::STRIDE]) | np.isfinite(true_heights[0]) | np.isfinite(spectral[0])
    if not (example.coarse or has_spectra) and random.random() < _ROOFED:
        labels = _add_roof(colour, true_heights, greenness, labels, random)
    if has_colour:
        colour = _recolour(colour, example, (window[2] - window[0]) / canvas, random)
    # Now and then a stand as tall as western conifers, or as low as savanna.
    stretch = np.exp(random.uniform(-0.6, 0.9) if random.random() < 0.2 else random.normal(0, 0.15))
    heights = abs(true_heights) * np.float32(stretch if has_height else np.nan)
    if random.random() < 0.2:
        spectral[4:] = np.nan  # a sensor without short-wave infrared
    greenness = greenness * np.float32(np.exp(random.normal(0, 0.2))) + np.float32(random.normal(0, 0.06))
    canopy = true_heights[0].clip(0) * (np.nan if example.invented_heights else 1)
    return [colour, heights, spectral, greenness, targets(labels, visible, canopy, open_ground[0])]


def _kept_sensors(example: Example, random: np.random.Generator) -> np.ndarray:
    if example.invented_heights:
        return example.sensors
    kept = example.sensors & random.choice(np.array(list(_SENSOR_SETS), bool), p=list(_SENSOR_SETS.values()))
    return kept if kept.any() else example.sensors


def _greenness(example: Example, random: np.random.Generator) -> np.ndarray | None:
    if example.greenness is None and example.spectral is not None and random.random() < 0.15:
        return example.spectral[:1] - np.float32(random.uniform(0, 0.5))  # as a four-band camera would give it
    return example.greenness if random.random() > _WITHOUT_INFRARED else None


def _bare(greenness: np.ndarray) -> np.ndarray:
    return (greenness < _BARE_GREENNESS).astype(np.float32)


def _window(example: Example, canvas: int, random: np.random.Generator) -> np.ndarray:
    """A zoomed window that often passes the patch's edge, as windows do where the data ends."""
    zoom = random.uniform(-0.75, 0.3) if random.random() < _ENLARGED else random.normal(0, 0.1)
    pixel = (COARSE_RESOLUTION if example.coarse else RESOLUTION) * np.exp(zoom + random.normal(0, 0.05, 2))
    size, margin = canvas * pixel, 6 * pixel
    slack = np.array(example.size) - size
    low, high = np.minimum(slack, 0) - margin, np.maximum(slack, 0) + margin
    corner = random.uniform(low, high)
    if len(example.labels) and (slack > size).all() and random.random() < 0.6:  # a large patch can be mostly empty
        corner = (random.choice(example.labels.centres) - size * random.random(2)).clip(low, high)
    return np.r_[corner, corner + size]


def _labels_in(example: Example, window: np.ndarray, cells: int) -> Labels:
    """The labels in the window's cells. Boxes are cut at its edge, as people cut them; points stay where they are."""
    labels, scale = example.labels, np.tile(cells / (window[2:] - window[:2]), 2)
    whole = (labels.boxes - np.tile(window[:2], 2)) * scale
    frame = intersect((np.r_[0, 0, example.size] - np.tile(window[:2], 2)) * scale, np.array([0, 0, cells, cells]))
    boxes = intersect(whole, frame)
    kept = (box_area(boxes) > _SLIVER * box_area(whole)) & ((boxes[:, 2:] - boxes[:, :2]).min(axis=1) > 0.75)
    return replace(labels, boxes=np.where(labels.sized[:, None], boxes, whole))[kept]


def _turn(layers: list[np.ndarray], labels: Labels, random: np.random.Generator) -> tuple[list[np.ndarray], Labels]:
    """One of the square's eight symmetries."""
    boxes = labels.boxes.copy()
    for axis in (0, 1):
        if random.random() < 0.5:
            layers = [np.flip(layer, 2 - axis) for layer in layers]
            boxes[:, [axis, axis + 2]] = layers[1].shape[-1] - boxes[:, [axis + 2, axis]]
    if random.random() < 0.5:
        layers, boxes = [layer.swapaxes(1, 2) for layer in layers], boxes[:, [1, 0, 3, 2]]
    return [layer.copy() for layer in layers], replace(labels, boxes=np.ascontiguousarray(boxes))


def _add_roof(
    colour: np.ndarray, heights: np.ndarray, greenness: np.ndarray, labels: Labels, random: np.random.Generator
) -> Labels:
    """Paint a building over the layers, and return the labels that still show. Its height is stored negative."""
    canvas, angle = colour.shape[-1], random.uniform(0, np.pi)
    half = np.exp(random.uniform(np.log(5), np.log(40))) * np.array([1, random.uniform(0.4, 1)])
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    centre = random.uniform(0, canvas, 2)
    local = (np.indices((canvas, canvas))[::-1].transpose(1, 2, 0) - centre) @ turn
    inside = (abs(local) < half).all(axis=2) & np.isfinite(colour[0] if np.isfinite(colour).any() else 0)
    colour[:, np.roll(inside, random.integers(-10, 11, 2), (0, 1))] *= random.uniform(0.35, 0.7)
    paint = random.uniform(0.3, 0.9) + random.normal(0, 0.05, 3) + random.choice([0, 0, 0.15]) * np.array([1, -1, -1])
    along, across = local[inside].T
    light = 1 + random.normal(0, 0.12) * np.sign(across) + random.normal(0, 0.04) * np.sin(along * random.uniform(1, 3))
    colour[:, inside] = 0 * colour[:, inside] + paint[:, None] * (light + random.normal(0, 0.02, len(light)))
    covered = inside[::STRIDE, ::STRIDE]
    pitch = random.choice([0, 0.12]) * (half[1] - abs(local[::STRIDE, ::STRIDE, 1][covered]))
    heights[0, covered] = 0 * heights[0, covered] - random.uniform(3, 12) - pitch
    greenness[0, covered] *= 0
    return labels[~(abs((labels.centres * STRIDE - centre) @ turn) < half).all(axis=1)]


def _recolour(colour: np.ndarray, example: Example, pixel: float, random: np.random.Generator) -> np.ndarray:
    missing, canvas = np.isnan(colour), colour.shape[-1]
    if missing.all():
        return colour
    present = colour[:, ~missing[0]][:, ::7]
    level, contrast = present.mean(axis=1), 1.0
    colour = np.where(missing, level[:, None, None], colour)
    blurred = example.pixel < RESOLUTION if example.coarse else random.random() < _BLURRED
    if blurred and (side := int(canvas * pixel / random.uniform(0.3, 1.0))) < canvas:
        small = functional.interpolate(torch.from_numpy(colour)[None], side, mode="bilinear", antialias=True)
        colour = functional.interpolate(small, canvas, mode="bilinear")[0].numpy()
    new_level = level
    if random.random() < _RESTRETCHED:
        contrast = np.clip(random.uniform(0.1, 0.3) / (present.std(axis=1).mean() + 1e-3), 0.5, 2.2)
        new_level = random.uniform(0.3, 0.62) + (level - level.mean()) * random.uniform(0.2, 1.2)
    strength = 1.6 if random.random() < 0.2 else 0.6
    saturation, more, gamma, gain = np.exp(random.normal(0, strength * np.array([0.25, 0.15, 0.12, 0.1])))
    saturate = saturation * np.eye(3) + (1 - saturation) / 3
    cast = gain * (np.eye(3) + random.normal(0, 0.02 * strength, (3, 3))) @ saturate
    matrix, offset = cast * contrast * more, cast @ (new_level - contrast * more * level)
    colour = (matrix.astype(np.float32) @ colour.reshape(3, -1) + offset[:, None].astype(np.float32)).clip(1e-3, 1)
    return np.where(missing, np.float32("nan"), (colour ** np.float32(gamma)).reshape(missing.shape))
