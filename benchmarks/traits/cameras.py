"""Stored chips as other cameras, flights and boxes would give them."""

import numpy as np
import torch
from torch.nn.functional import interpolate

from crownmap.classify.traits.views import CHIP_PIXELS, DARKEST, PIXEL_M

COARSE_SHARE = 0.2  # of training chips that are shown at a coarser pixel
COARSEST_M = 0.8


def as_tensor(stored):
    return torch.from_numpy(stored).float() / 255


def middle(chips):
    start = (chips.shape[-1] - CHIP_PIXELS) // 2
    return chips[..., start : start + CHIP_PIXELS, start : start + CHIP_PIXELS]


def _filtered(chips, change):
    """A linear filter of the known pixels alone."""
    known = torch.sign(chips[:, :1])
    both = change(torch.cat([chips, known], 1))
    return (both[:, :3] / both[:, 3:].clamp(min=1e-3)).clamp(DARKEST, 1) * known


def coarsened(chips, pixel_m):
    """As taken with pixels of this size, and read at the usual one."""
    if pixel_m <= PIXEL_M:
        return chips
    side = chips.shape[-1]
    few = round(side * PIXEL_M / pixel_m)
    return _filtered(
        chips, lambda both: interpolate(interpolate(both, few, mode="bilinear", antialias=True), side, mode="bilinear")
    )


def varied(chips, sides, cast, random):
    """Chips and their boxes' sides. `cast` is the spread of each band's gain."""

    def normal(spread, bands=1):
        return torch.from_numpy(random.normal(0, spread, (len(chips), bands, 1, 1))).float()

    if random.random() < COARSE_SHARE:
        chips = coarsened(chips, random.uniform(0.3, COARSEST_M))
    # Whole pixels are dropped or repeated, since interpolation would blur the twigs away.
    zoom = np.exp(random.normal(0, 0.12))
    for axis in (2, 3):
        steps = (np.arange(CHIP_PIXELS) - (CHIP_PIXELS - 1) / 2) * random.choice([-1, 1]) / zoom + random.uniform(-2, 2)
        picks = (steps + chips.shape[axis] / 2).astype(int).clip(0, chips.shape[axis] - 1)
        chips = chips.index_select(2, torch.from_numpy(picks)).transpose(2, 3).contiguous()
    sides = sides * zoom * torch.exp(normal(0.15)[:, 0, 0])
    known = torch.sign(chips[:, :1])
    chips = chips + normal(0.35).clamp(min=-0.6) * _detail(chips, known)
    grey = chips.mean(1, keepdim=True)
    toned = grey + normal(0.6) * grey * (1 - grey) + (chips - grey) * torch.exp(normal(0.25))
    chips = (toned * torch.exp(normal(0.15) + normal(cast, 3)) + normal(0.04)).clamp(DARKEST, 1) * known
    return (chips.transpose(2, 3), sides.flip(1)) if random.random() < 0.5 else (chips, sides)


def _detail(chips, known):
    """What a blur would take away. Added, it gives a drone's sharpness; taken, a soft lens."""
    detail = torch.zeros_like(chips)
    for axis in (2, 3):
        length = chips.shape[axis] - 1
        rise = chips.diff(dim=axis) * (known.narrow(axis, 0, length) * known.narrow(axis, 1, length) / 4)
        detail.narrow(axis, 0, length).sub_(rise)
        detail.narrow(axis, 1, length).add_(rise)
    return detail


def cropped(chips, reaches):
    """With no data beyond (crown, 2) metres east-west and north-south of the centre."""
    offsets = (torch.arange(chips.shape[-1]) - (chips.shape[-1] - 1) / 2).abs() * PIXEL_M
    near = offsets <= reaches[:, :, None]
    return chips * (near[:, 1, None, :, None] & near[:, 0, None, None, :])
