"""Windows as other cameras, light and surveys would show them. Each window of a batch gets its own random change."""

import torch
from torch import Tensor
from torch.nn import functional

from crownmap.delineate.detector.training.network import closed, split_missing

# The shares of windows that are changed in each way.
_RESTRETCHED = 0.25  # to another brightness and contrast altogether
_STRONGLY_TINTED = 0.25
_WITHOUT_BLUE = 0.06  # as in colour infrared, whose blue is made up from green
_SHARPENED = 0.15  # as from a drone
_WITHOUT_INFRARED = 0.3
_OTHER_STATURE = 0.2  # as tall as western conifers, or as low as savanna
_BLUR_REACH = 8


def _uniform(like: Tensor, low: float = 0, high: float = 1) -> Tensor:
    return torch.rand(len(like), 1, 1, 1, device=like.device) * (high - low) + low


def _normal(like: Tensor, spread: float | Tensor) -> Tensor:
    return torch.randn(len(like), 1, 1, 1, device=like.device) * spread


def blurred(values: Tensor, spread: Tensor) -> Tensor:
    """Each window under a Gaussian of its own width, in pixels."""
    steps = torch.arange(values.shape[-1], device=values.device)
    distances = (steps[:, None] - steps).abs()
    weights = torch.exp(-0.5 * (distances / spread.reshape(-1, 1, 1, 1).clamp(min=0.01)) ** 2)
    weights = weights.where((distances <= _BLUR_REACH) & (weights > 1e-4), 0)
    weights = weights / weights.sum(-1, keepdim=True)
    return weights @ values @ weights.mT


def recoloured(colour: Tensor, blur: Tensor) -> Tensor:
    missing = colour[:, :1].isnan()
    sample = colour[..., ::5, ::5]
    level = sample.nanmean((2, 3), keepdim=True).nan_to_num(0.5)
    spread = (sample - level).square().nanmean((1, 2, 3), keepdim=True).nan_to_num().sqrt()
    colour, blur = level.where(missing, colour), blur.reshape(-1, 1, 1, 1)
    sharpened = (_uniform(colour) < _SHARPENED) & (blur == 0)
    soft = blurred(colour, _uniform(colour, 0.6, 1.2).where(sharpened, blur))
    colour = torch.lerp(colour, soft, _uniform(colour, -1.5, -0.3).where(sharpened, 1))

    restretched = _uniform(colour) < _RESTRETCHED
    contrast = (_uniform(colour, 0.08, 0.28) / (spread + 1e-3)).clamp(0.4, 2.2).where(restretched, 1)
    tint = (level - level.mean(1, keepdim=True)) * _uniform(colour, 0.2, 1.4)
    new_level = (_uniform(colour, 0.25, 0.62) + tint).where(restretched, level)
    strength = 0.6 + 1.2 * (_uniform(colour) < _STRONGLY_TINTED)
    saturation, more, gamma, gain = (_normal(colour, strength * size).exp() for size in (0.28, 0.15, 0.12, 0.1))
    same = torch.eye(3, device=colour.device)
    cast = same + 0.02 * strength[:, 0] * torch.randn(len(colour), 3, 3, device=colour.device)
    cast = gain[:, 0] * cast @ (saturation[:, 0] * same + (1 - saturation[:, 0]) / 3)
    made_blue = cast[:, 1] * _uniform(colour, 0.8, 1)[:, 0, 0]
    cast[:, 2] = made_blue.where(_uniform(colour)[:, 0, 0] < _WITHOUT_BLUE, cast[:, 2])
    colour = (cast @ (new_level + contrast * more * (colour - level)).flatten(2)).reshape(colour.shape)
    colour = colour + torch.randn_like(colour[:, :1]) * _normal(colour, 0.008 * (blur == 0))
    return (colour.clamp(1e-3, 1) ** gamma).masked_fill(missing, torch.nan)


def stretched(height: Tensor, magnified: Tensor, shown: Tensor) -> Tensor:
    """Wider trees are taller. Heights that the network is not shown stay true, for they tell what is canopy."""
    stature = _uniform(height, -0.6, 0.9).where(_uniform(height) < _OTHER_STATURE, _normal(height, 0.12)).exp()
    return height * (stature * magnified.reshape(-1, 1, 1, 1) ** 0.7).where(shown, 1)


def resurveyed(height: Tensor) -> Tensor:
    """Half stay as points give them. The rest become canopy models: without pits, on cells of 1 m, or smooth."""
    values, present = split_missing(height)
    kind, pitless = _uniform(height), closed(values)
    metre = functional.interpolate(functional.max_pool2d(values, 2), scale_factor=2, mode="bilinear")
    smooth = blurred(pitless, _uniform(height, 0.5, 1.4))
    values = values.where(kind < 0.5, pitless.where(kind < 0.65, metre.where(kind < 0.88, smooth)))
    return (values * (values > 2 * (_uniform(height) < 0.15))).masked_fill(present == 0, torch.nan)


def with_fewer_bands(spectral: Tensor) -> Tensor:
    """At times, as from a sensor without short-wave infrared."""
    return torch.cat([spectral[:, :4], spectral[:, 4:].where(_uniform(spectral) > 0.2, torch.nan)], 1)


def by_another_camera(greenness: Tensor, of_spectra: Tensor) -> Tensor:
    """NDVI with another gain and offset. A spectrometer's at times stands in for that of a camera's fourth band."""
    stand_in = (of_spectra - _uniform(greenness, 0, 0.5)).where(_uniform(greenness) < 0.25, torch.nan)
    greenness = stand_in.where(greenness.isnan(), greenness)
    greenness = greenness * _normal(greenness, 0.25).exp() + _normal(greenness, 0.07)
    return greenness.where(_uniform(greenness) > _WITHOUT_INFRARED, torch.nan)
