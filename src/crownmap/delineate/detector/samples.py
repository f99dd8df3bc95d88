"""Random training samples: other scales, cameras, light and sets of sensors, with their targets."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from crownmap.delineate.detector.examples import Example
from crownmap.delineate.detector.inputs import STRIDE
from crownmap.score.boxes import box_area, intersect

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


def draw_batch(examples: Sequence[Example], canvas: int, random: np.random.Generator) -> list[Tensor]:
    """Colour, height, spectra; then per cell the centre target, box, box weight and validity; and the true height."""
    return [torch.stack(parts) for parts in zip(*(_draw(example, canvas, random) for example in examples))]


def _draw(example: Example, canvas: int, random: np.random.Generator) -> list[Tensor]:
    window = _window(example.extent, canvas, random)
    has_colour, has_height, has_spectra = _kept_sensors(example, random)
    # Sensors are never quite aligned.
    shifted = (window + np.tile(random.normal(0, 0.3, (2, 2)), 2)) / 2
    layers = [
        _cut(example.colour, window, canvas, has_colour),
        _cut(example.heights[0 if random.random() < 0.6 else -1][None], shifted[0], canvas // 2, example.sensors[1]),
        _cut(example.spectral, shifted[1], canvas // 2, has_spectra),
    ]
    scale = np.tile(canvas / (window[2:] - window[:2]), 2)
    whole = (example.boxes - np.tile(window[:2], 2)) * scale
    visible = intersect((example.extent - np.tile(window[:2], 2)) * scale, np.array([0, 0, canvas, canvas]))
    boxes = intersect(whole, visible)
    boxes = boxes[(box_area(boxes) > 0.15 * box_area(whole)) & ((boxes[:, 2:] - boxes[:, :2]).min(axis=1) > 1.5)]
    (colour, true_heights, spectral), placed = _turn(layers, np.vstack([visible, boxes]), random)
    # Now and then a stand as tall as western conifers, or as low as savanna.
    stretch = float(np.exp(random.uniform(-0.6, 0.9) if random.random() < 0.2 else random.normal(0, 0.15)))
    heights = true_heights * (stretch if has_height else torch.nan)
    if random.random() < 0.2:
        spectral[4:] = torch.nan  # a sensor without short-wave infrared
    targets = _targets(placed[1:] / STRIDE, placed[0] / STRIDE, canvas // STRIDE)
    return [_recolour(colour, random) if has_colour else colour, heights, spectral, *targets, true_heights]


def _kept_sensors(example: Example, random: np.random.Generator) -> np.ndarray:
    if example.simulated and random.random() < 0.35:  # heights alone give simulated crowns away too easily
        return np.array([True, False, False])
    kept = example.sensors & random.choice(np.array(list(_SENSOR_SETS), bool), p=list(_SENSOR_SETS.values()))
    return kept if kept.any() else example.sensors


def _window(extent: np.ndarray, canvas: int, random: np.random.Generator) -> np.ndarray:
    """A zoomed window that often passes the patch's edge, as windows do where the data ends."""
    zoom = random.uniform(-0.7, 0.35) if random.random() < 0.14 else random.normal(0.05, 0.06)
    size = canvas * np.exp(zoom + random.normal(0, 0.05, 2))
    slack = extent[2:] - extent[:2] - size
    corner = extent[:2] + random.uniform(np.minimum(slack, 0) - 8, np.maximum(slack, 0) + 8)
    return np.r_[corner, corner + size]


def _cut(layer: np.ndarray, window: np.ndarray, size: int, wanted: bool) -> Tensor:
    left, top, right, bottom = np.clip(window + np.array([-1, -1, 2, 2]), 0, None).astype(int)
    layer, window = layer[:, top:bottom, left:right], window - np.array([left, top, left, top])
    if not wanted or not layer.size:
        return torch.full((len(layer), size, size), torch.nan)
    sides = np.array(layer.shape[:0:-1])
    steps = (np.arange(size)[:, None] + 0.5) / size
    x, y = torch.tensor((window[:2] + steps * (window[2:] - window[:2])) / sides * 2 - 1, dtype=torch.float32).T
    values = torch.tensor(layer, dtype=torch.float32)
    stack = torch.cat([values.nan_to_num(), values == values])[None]
    cut = functional.grid_sample(stack, torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)[None], align_corners=False)
    total, weight = cut[0].chunk(2)
    return torch.where(weight > 0.5, total / weight, torch.nan)


def _turn(layers: list[Tensor], boxes: np.ndarray, random: np.random.Generator) -> tuple[list[Tensor], np.ndarray]:
    """One of the square's eight symmetries."""
    for axis in (0, 1):
        if random.random() < 0.5:
            layers = [layer.flip(2 - axis) for layer in layers]
            boxes[:, [axis, axis + 2]] = layers[0].shape[-1] - boxes[:, [axis + 2, axis]]
    if random.random() < 0.5:
        return [layer.transpose(1, 2) for layer in layers], boxes[:, [1, 0, 3, 2]]
    return layers, boxes


def _recolour(colour: Tensor, random: np.random.Generator) -> Tensor:
    missing, canvas = colour.isnan(), colour.shape[-1]
    level = colour.nanmean()
    colour = torch.where(missing, level, colour)
    if random.random() < 0.05:  # a camera with pixels of 30 cm to 1 m
        coarse = functional.adaptive_avg_pool2d(colour[None], int(canvas / random.uniform(1.5, 5)))
        colour = functional.interpolate(coarse, canvas, mode="bilinear")[0]
    strength = 1.6 if random.random() < 0.2 else 0.6
    saturation, contrast, gamma, gain = np.exp(random.normal(0, strength * np.array([0.2, 0.15, 0.12, 0.1]))).tolist()
    grey = colour.mean(0, keepdim=True)
    colour = (grey + (colour - grey) * saturation - level) * contrast + level
    cast = torch.tensor(np.eye(3) + random.normal(0, 0.02 * strength, (3, 3)), dtype=torch.float32)
    colour = (torch.einsum("ij,jhw->ihw", cast, colour) * gain).clamp(1e-3, 1) ** gamma
    return colour.masked_fill(missing, torch.nan)


def _targets(boxes: np.ndarray, visible: np.ndarray, cells: int) -> list[Tensor]:
    """Each cell belongs to the box whose Gaussian is highest there. Units are cells."""
    x, y = np.meshgrid(np.arange(cells) + 0.5, np.arange(cells) + 0.5)
    valid = (x > visible[0] - 1) & (x < visible[2] + 1) & (y > visible[1] - 1) & (y < visible[3] + 1)
    listed = np.vstack([[-99, -99, -98, -98], boxes])  # the first owns the cells that no crown reaches
    centre = (listed[:, :2] + listed[:, 2:])[..., None] / 2
    sigma = np.maximum((listed[:, 2:] - listed[:, :2]) / 8, 0.8)[..., None]
    profiles = np.exp(-0.5 * ((x[0] - centre) / sigma) ** 2).astype(np.float32)
    profiles /= np.maximum(profiles.max(axis=2, keepdims=True), 1e-3)
    profiles[profiles < 1e-6] = 0  # products of smaller ones are denormal numbers, which are slow
    bells = profiles[:, 1].T[:, None].copy() * profiles[:, 0].T.copy()
    owner = bells.argmax(axis=2)
    heat = np.take_along_axis(bells, owner[..., None], 2)[..., 0]
    weight = np.where(heat > 0.1, heat, 0)
    weight /= np.maximum(np.bincount(owner.ravel(), weight.ravel(), len(listed)), 1e-6)[owner]
    parts = heat, listed[owner].transpose(2, 0, 1), weight, valid
    return [torch.tensor(part, dtype=torch.float32) for part in parts]
