"""The detector's network: a residual U-Net over all sensors, with a dense head."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from crownmap.base.errors import CrownmapError
from crownmap.delineate.detector.inputs import INDICES, OUTPUTS
from crownmap.models.onnx_graph import export_graph, graph_weights

_TYPICAL_REACH = 5.0  # cells from a crown's centre to its side
_SENSOR_CHANNELS = INDICES + 7
_DETAIL_CHANNELS = 12 + 2  # a cell's four colour pixels; its greenness, and whether it has one


def _normalised(convolution: Any, norm: Any, x: Tensor) -> Tensor:
    """A convolution and its batch norm. Frozen statistics are folded into the weights, which spares two passes."""
    if norm.training:
        return norm(convolution(x))
    gain = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    weight, bias = convolution.weight * gain[:, None, None, None], norm.bias - norm.running_mean * gain
    return functional.conv2d(x, weight, bias, convolution.stride, convolution.padding)


class _Convolution(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        super().__init__(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        convolution, norm = self
        return _normalised(convolution, norm, x)


class _Block(nn.Module):
    """A residual block, with the parameter names of published ResNets."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1, self.bn1 = _Convolution(inputs, outputs, 3, stride)
        self.conv2, self.bn2 = _Convolution(outputs, outputs)
        self.downsample = _Convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        inner = _normalised(self.conv1, self.bn1, x).relu_()
        return _normalised(self.conv2, self.bn2, inner).add_(self.downsample(x)).relu_()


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


class CrownNetwork(nn.Module):
    """For each cell of two by two pixels: two logits (a centre is here; the box is right), the distances to the box's
    four sides, the canopy's relief, which only training uses, and a logit for canopy.
    """

    def __init__(self) -> None:
        super().__init__()
        # The trunk has a ResNet-18's names and shapes, less some blocks, so that ImageNet weights fit it.
        self.conv1, self.bn1 = _Convolution(3, 64, 7, 2)
        self.layer1 = nn.Sequential(_Block(64, 64))
        self.layer2 = nn.Sequential(_Block(64, 128, 2), _Block(128, 128))
        self.layer3 = nn.Sequential(_Block(128, 256, 2))
        self.sensors = nn.Conv2d(_SENSOR_CHANNELS + _DETAIL_CHANNELS, 64, 2, 2, bias=False)
        self.from_coarse = nn.Sequential(_Convolution(256, 96, 1), nn.ReLU(), _Block(96, 96))
        self.from_middle = _Convolution(128, 96, 1)
        self.middle = nn.Sequential(nn.ReLU(), _Convolution(96, 64))
        self.fine = nn.Sequential(nn.ReLU(), _Convolution(64, 48), nn.ReLU())
        self.head = nn.Conv2d(48, OUTPUTS * 4, 3, padding=1)
        with torch.no_grad():
            self.sensors.weight[:, 4 : 4 + INDICES] = 0  # only plots with spectra can set these
            # The four cells that a position unfolds to start alike, or the output would begin as a chequerboard.
            self.head.weight.copy_(0.1 * self.head.weight[:OUTPUTS].repeat_interleave(4, 0))
            self.get_parameter("head.bias").copy_(torch.tensor([-2.5, -1.0, 0, 0, 0, 0, 0, 0]).repeat_interleave(4))
        # ImageNet's first filters serve as they are, and training them would take a fifth of each step.
        self.conv1.requires_grad_(False)
        self.bn1.requires_grad_(False)

    @classmethod
    def of(cls, graph: bytes) -> "CrownNetwork":
        """The network that `to_graph` wrote, in this release or an earlier one."""
        network, weights = cls(), _in_current_layout(graph_weights(graph))
        own = {name: value for name, value in network.state_dict().items() if "num_batches" not in name}
        if any(name not in weights or weights[name].shape != value.shape for name, value in own.items()):
            raise CrownmapError("This model's network has another layout. It can map trees, but not be trained on.")
        network.load_state_dict({name: torch.from_numpy(weights[name]) for name in own}, strict=False)
        return network

    def to_graph(self) -> bytes:
        """The network as ONNX, for windows of any size."""
        blank = {"colour": (3, 64), "height": (1, 32), "spectral": (INDICES, 32), "greenness": (1, 32)}
        return export_graph(
            self,
            {name: torch.zeros(1, bands, size, size) for name, (bands, size) in blank.items()},
            {name: {2: f"{name}_rows", 3: f"{name}_columns"} for name in [*blank, "output"]},
        )

    def forward(self, colour: Tensor, height: Tensor, spectral: Tensor, greenness: Tensor) -> Tensor:
        colour, has_colour = _split_missing((colour - 0.5) * 4)
        others = self._channels(functional.avg_pool2d(has_colour[:, :1], 2), height, spectral)
        others = torch.cat([others, functional.pixel_unshuffle(colour, 2), *_split_missing(4 * greenness)], 1)
        edges = functional.max_pool2d(_normalised(self.conv1, self.bn1, colour), 2)
        fine = self.layer1((edges + self.sensors(others.contiguous(memory_format=torch.channels_last))).relu_())
        middle = self.layer2(fine)
        coarse = self.from_coarse(self.layer3(middle))
        middle = self.middle(self.from_middle(middle) + functional.interpolate(coarse, scale_factor=2))
        output = functional.pixel_shuffle(
            self.head(self.fine(fine + functional.interpolate(middle, scale_factor=2))), 2
        )
        logits, reach, canopy = output.float().contiguous().split([2, 4, 2], 1)
        return torch.cat([logits, _TYPICAL_REACH * reach.clamp(max=3).exp(), canopy], 1)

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


def _in_current_layout(weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Networks of 0.1.0 read the sensors cell by cell, and mark no canopy: their relief stands in for it at first."""
    if "sensors.weight" not in weights or weights["sensors.weight"].shape[1:] != (_SENSOR_CHANNELS, 1, 1):
        return weights
    sensors = np.pad(np.tile(weights["sensors.weight"] / 4, (2, 2)), ((0, 0), (0, _DETAIL_CHANNELS), (0, 0), (0, 0)))
    head = {name: np.concatenate([value, value[-4:]]) for name, value in weights.items() if name.startswith("head.")}
    return weights | head | {"sensors.weight": sensors}
