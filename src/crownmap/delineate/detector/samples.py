"""Random training samples: other scales, cameras, light and sets of sensors, with their targets."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from crownmap.delineate.detector.examples import Example
from crownmap.delineate.detector.inputs import STRIDE
from crownmap.score.boxes import box_area, intersect

CANVAS = 96
# The share of samples that keep each set of colour, height and spectra.
_SENSOR_SETS = {
    (1, 1, 1): 0.36,
    (1, 1, 0): 0.1,
    (1, 0, 0): 0.3,
    (0, 1, 0): 0.16,
    (1, 0, 1): 0.03,
    (0, 1, 1): 0.025,
    (0, 0, 1): 0.025,
}


def draw_batch(examples: Sequence[Example], size: int, random: np.random.Generator) -> list[Tensor]:
    """Colour, height, spectra; then per cell the centre target, box, box weight and validity; and the true height."""
    weights = np.array([example.weight for example in examples])
    chosen = random.choice(len(examples), size, p=weights / weights.sum())
    return [torch.stack(parts) for parts in zip(*(_draw(examples[index], random) for index in chosen))]


def _draw(example: Example, random: np.random.Generator) -> list[Tensor]:
    window = _window(example.extent, random)
    height = example.heights[0 if random.random() < 0.6 else -1][None]
    layers = [_cut(example.colour, window, CANVAS)]
    layers += [
        _cut(layer, (window + np.tile(random.normal(0, 0.3, 2), 2)) / 2, CANVAS // 2)
        for layer in (height, example.spectral)
    ]
    scale = np.tile(CANVAS / (window[2:] - window[:2]), 2)
    whole = (example.boxes - np.tile(window[:2], 2)) * scale
    visible = intersect((example.extent - np.tile(window[:2], 2)) * scale, np.array([0, 0, CANVAS, CANVAS]))
    boxes = intersect(whole, visible)
    boxes = boxes[(box_area(boxes) > 0.15 * box_area(whole)) & ((boxes[:, 2:] - boxes[:, :2]).min(axis=1) > 1.5)]
    layers, placed = _turn(layers, np.vstack([visible, boxes]), random)
    colour, heights, spectral = _drop_sensors(layers, random)
    # Now and then a stand as tall as western conifers, or as low as savanna.
    heights = heights * float(np.exp(random.uniform(-0.6, 0.9) if random.random() < 0.2 else random.normal(0, 0.15)))
    if random.random() < 0.2:
        spectral[4:] = torch.nan  # a sensor without short-wave infrared
    return [_recolour(colour, random), heights, spectral, *_targets(placed[1:] / STRIDE, placed[0] / STRIDE), layers[1]]


def _window(extent: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A zoomed window that often passes the patch's edge, as windows do where the data ends."""
    zoom = random.uniform(-0.7, 0.35) if random.random() < 0.14 else random.normal(0.05, 0.06)
    size = CANVAS * np.exp(zoom + random.normal(0, 0.05, 2))
    slack = extent[2:] - extent[:2] - size
    corner = extent[:2] + random.uniform(np.minimum(slack, 0) - 8, np.maximum(slack, 0) + 8)
    return np.r_[corner, corner + size]


def _cut(layer: np.ndarray, window: np.ndarray, size: int) -> Tensor:
    left, top, right, bottom = np.clip(window + np.array([-1, -1, 2, 2]), 0, None).astype(int)
    layer, window = layer[:, top:bottom, left:right], window - np.array([left, top, left, top])
    if np.isnan(layer).all():
        return torch.full((len(layer), size, size), torch.nan)
    sides = np.array(layer.shape[:0:-1])
    steps = (np.arange(size)[:, None] + 0.5) / size
    x, y = torch.tensor((window[:2] + steps * (window[2:] - window[:2])) / sides * 2 - 1, dtype=torch.float32).T
    known = np.isfinite(layer)
    stack = torch.from_numpy(np.concatenate([np.where(known, layer, 0), known], dtype=np.float32))[None]
    cut = functional.grid_sample(stack, torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)[None], align_corners=False)
    total, weight = cut[0].chunk(2)
    return torch.where(weight > 0.5, total / weight, torch.nan)


def _turn(layers: list[Tensor], boxes: np.ndarray, random: np.random.Generator) -> tuple[list[Tensor], np.ndarray]:
    """One of the square's eight symmetries."""
    for axis in (0, 1):
        if random.random() < 0.5:
            layers = [layer.flip(2 - axis) for layer in layers]
            boxes[:, [axis, axis + 2]] = CANVAS - boxes[:, [axis + 2, axis]]
    if random.random() < 0.5:
        return [layer.transpose(1, 2) for layer in layers], boxes[:, [1, 0, 3, 2]]
    return layers, boxes


def _drop_sensors(layers: list[Tensor], random: np.random.Generator) -> list[Tensor]:
    keep = list(_SENSOR_SETS)[random.choice(len(_SENSOR_SETS), p=list(_SENSOR_SETS.values()))]
    if not any(kept and layer.isfinite().any() for kept, layer in zip(keep, layers)):
        return layers
    return [layer if kept else torch.full_like(layer, torch.nan) for kept, layer in zip(keep, layers)]


def _recolour(colour: Tensor, random: np.random.Generator) -> Tensor:
    missing = colour.isnan()
    if missing.all():
        return colour
    level = colour.nanmean()
    colour = torch.where(missing, level, colour)
    if random.random() < 0.05:  # a camera with pixels of 30 cm to 1 m
        coarse = functional.adaptive_avg_pool2d(colour[None], int(CANVAS / random.uniform(1.5, 5)))
        colour = functional.interpolate(coarse, CANVAS, mode="bilinear")[0]
    strength = 1.6 if random.random() < 0.2 else 0.6
    saturation, contrast, gamma, gain = np.exp(random.normal(0, strength * np.array([0.2, 0.15, 0.12, 0.1]))).tolist()
    grey = colour.mean(0, keepdim=True)
    colour = (grey + (colour - grey) * saturation - level) * contrast + level
    cast = torch.tensor(np.eye(3) + random.normal(0, 0.02 * strength, (3, 3)), dtype=torch.float32)
    colour = (torch.einsum("ij,jhw->ihw", cast, colour) * gain).clamp(1e-3, 1) ** gamma
    return colour.masked_fill(missing, torch.nan)


def _targets(boxes: np.ndarray, visible: np.ndarray) -> list[Tensor]:
    """Each cell belongs to the box whose Gaussian is highest there. Units are cells."""
    cells = CANVAS // STRIDE
    x, y = np.meshgrid(np.arange(cells) + 0.5, np.arange(cells) + 0.5)
    valid = (x > visible[0] - 1) & (x < visible[2] + 1) & (y > visible[1] - 1) & (y < visible[3] + 1)
    listed = np.vstack([[-99, -99, -98, -98], boxes])  # the first owns the cells that no crown reaches
    centre = (listed[:, :2] + listed[:, 2:])[..., None] / 2
    sigma = np.maximum((listed[:, 2:] - listed[:, :2]) / 8, 0.8)[..., None]
    profiles = np.exp(-0.5 * ((x[0] - centre) / sigma) ** 2).astype(np.float32)
    profiles /= np.maximum(profiles.max(axis=2, keepdims=True), 1e-3)
    bells = profiles[:, 1, :, None] * profiles[:, 0, None, :]
    owner, heat = bells.argmax(axis=0), bells.max(axis=0)
    weight = np.where(heat > 0.1, heat, 0)
    weight /= np.maximum(np.bincount(owner.ravel(), weight.ravel(), len(listed)), 1e-6)[owner]
    parts = heat, listed[owner].transpose(2, 0, 1), weight, valid
    return [torch.tensor(part, dtype=torch.float32) for part in parts]
