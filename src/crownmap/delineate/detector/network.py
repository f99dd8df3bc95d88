"""The detector's network: a small residual U-Net over all sensors, with a dense head."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from crownmap.delineate.detector.inputs import INDICES
from crownmap.models.resnet import Block

_TYPICAL_REACH = 5.0  # cells from a crown's centre to its side


def _convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


def _local_mean(values: Tensor, present: Tensor, step: int) -> Tensor:
    """The mean of what is present within three steps' width, computed once a step and interpolated."""
    sums = functional.avg_pool2d(functional.avg_pool2d(torch.cat([values, present], 1), step), 3, 1, 1)
    sums = functional.interpolate(sums, scale_factor=step, mode="bilinear")
    return sums[:, :-1] / sums[:, -1:].clamp(min=1e-3)


def local_maximum(values: Tensor, size: int) -> Tensor:
    values = functional.max_pool2d(values, (size, 1), 1, (size // 2, 0))
    return functional.max_pool2d(values, (1, size), 1, (0, size // 2))


def _split_missing(values: Tensor) -> tuple[Tensor, Tensor]:
    missing = torch.isnan(values)
    return values.masked_fill(missing, 0), 1 - missing.to(values.dtype)


def _stage(inputs: int, width: int, blocks: int) -> nn.Sequential:
    return nn.Sequential(_convolution(inputs, width, 3, 2), nn.ReLU(), *(Block(width, width) for _ in range(blocks)))


class CrownNetwork(nn.Module):
    """For each 40 cm cell: two logits (a centre is here; the box is right), the distances to the box's four sides,
    and the canopy's relief, which only training uses.
    """

    def __init__(self) -> None:
        super().__init__()
        self.colour = _convolution(3, 24, 5, 2)
        self.sensors = nn.Conv2d(INDICES + 7, 24, 1, bias=False)
        self.stages = nn.ModuleList([_stage(24, 48, 1), _stage(48, 64, 2), _stage(64, 96, 1)])
        self.from_coarse = _convolution(96, 64, 1)
        self.middle = nn.Sequential(nn.ReLU(), _convolution(64, 48))
        self.fine = nn.Sequential(nn.ReLU(), _convolution(48, 48), nn.ReLU())
        self.head = nn.Conv2d(48, 7 * 4, 3, padding=1)
        with torch.no_grad():
            # The four cells that a position unfolds to start alike, or the output would begin as a chequerboard.
            self.head.weight.copy_(0.1 * self.head.weight[:7].repeat_interleave(4, 0))
            self.get_parameter("head.bias").copy_(torch.tensor([-2.5, -1.0, 0, 0, 0, 0, 0]).repeat_interleave(4))

    def forward(self, colour: Tensor, height: Tensor, spectral: Tensor) -> Tensor:
        colour, has_colour = _split_missing((colour - 0.5) * 4)
        others = self._channels(functional.avg_pool2d(has_colour[:, :1], 2), height, spectral)
        fine = self.stages[0](torch.relu(self.colour(colour) + self.sensors(others)))
        middle = self.stages[1](fine)
        middle = self.middle(middle + functional.interpolate(self.from_coarse(self.stages[2](middle)), scale_factor=2))
        output = functional.pixel_shuffle(
            self.head(self.fine(fine + functional.interpolate(middle, scale_factor=2))), 2
        )
        return torch.cat([output[:, :2], _TYPICAL_REACH * output[:, 2:6].clamp(max=3).exp(), output[:, 6:]], 1)

    @staticmethod
    def _channels(has_colour: Tensor, height: Tensor, spectral: Tensor) -> Tensor:
        """Height and spectra mostly relative to their surroundings, which carries over between sites."""
        height, has_height = _split_missing(height)
        spectral, has_band = _split_missing(spectral)
        has_spectrum = has_band[:, :1]
        relief = [
            torch.log1p(height) / 2,
            torch.tanh((height - _local_mean(height, has_height, 2)) / 1.5),
            torch.tanh((height - _local_mean(height, has_height, 4)) / 3),
            torch.exp((height - local_maximum(height, 9)) / 2),
        ]
        contrast = torch.tanh(5 * (spectral[:, 1:] - _local_mean(spectral[:, 1:], has_spectrum, 8))) * has_band[:, 1:]
        greenness = 3 * (spectral[:, :1] - 0.6) * has_spectrum
        masks = [has_colour, has_height, has_spectrum]
        return torch.cat([torch.cat(relief, 1) * has_height, greenness, contrast, *masks], 1)
