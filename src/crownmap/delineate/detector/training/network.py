"""The detector's network: a residual U-Net over all sensors, with a dense head."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from crownmap.delineate.detector.layout import DESCRIPTION_LENGTH, INDICES, OUTPUTS, STRIDE
from crownmap.models.onnx_graph import export_graph, graph_weights

CONTEXT_CHANNELS = 256
_TYPICAL_REACH = 4.0  # cells from a crown's centre to its side
_RELIEF_CHANNELS = 8
_SENSOR_CHANNELS = _RELIEF_CHANNELS + INDICES + 7  # greenness, four masks and two hints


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


class _Merge(nn.Module):
    """Coarser features, doubled in size and added to finer ones."""

    def __init__(self, coarse: int, fine: int, inner: int, outputs: int) -> None:
        super().__init__()
        self.coarse, self.fine = _Convolution(coarse, inner, 1), _Convolution(fine, inner, 1)
        self.mix = _Convolution(inner, outputs)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        coarse = self.coarse(coarse)
        with torch.autocast(coarse.device.type, enabled=False):  # which would resize in full precision
            coarse = functional.interpolate(coarse, scale_factor=2)
        return self.mix((self.fine(fine) + coarse).relu_()).relu_()


def _local_mean(values: Tensor, present: Tensor, step: int) -> Tensor:
    """The mean of what is present within three steps' width, computed once a step and interpolated."""
    sums = functional.avg_pool2d(functional.avg_pool2d(torch.cat([values, present], 1), step), 3, 1, 1)
    sums = functional.interpolate(sums, scale_factor=step, mode="bilinear") if step > 1 else sums
    return sums[:, :-1] / sums[:, -1:].clamp(min=1e-3)


def local_maximum(values: Tensor, size: int) -> Tensor:
    values = functional.max_pool2d(values, (size, 1), 1, (size // 2, 0))
    return functional.max_pool2d(values, (1, size), 1, (0, size // 2))


def closed(heights: Tensor) -> Tensor:
    """Heights without their pits."""
    return -local_maximum(-local_maximum(heights, 3), 3)


def split_missing(values: Tensor) -> tuple[Tensor, Tensor]:
    """The values with 0 for NaN, and 1 where there was a number."""
    missing = torch.isnan(values)
    return values.masked_fill(missing, 0), 1 - missing.to(values.dtype)


def relief(height: Tensor, present: Tensor) -> Tensor:
    """Height mostly relative to its surroundings, which carries over between sites."""
    surface = closed(height) * present
    channels = [
        surface / (local_maximum(surface, 13) + 1),
        torch.tanh((surface - _local_mean(surface, present, 2)) / 1.5),
        torch.tanh((surface - _local_mean(surface, present, 4)) / 3),
        torch.tanh((surface - _local_mean(surface, present, 1)) / 0.4),
        torch.tanh((height - _local_mean(height, present, 1)) / 1.5),
        torch.exp((height - local_maximum(height, 3)) / 0.5),
        torch.log1p(height) / 2,
        torch.log1p(surface) / 2,
    ]
    return torch.cat(channels, 1) * present


class CrownNetwork(nn.Module):
    """Gives the outputs of `layout` for each cell, and a description of each square of cells.

    `context` is what a foundation trunk saw in each of those squares. The fast detector has none.
    """

    def __init__(self) -> None:
        super().__init__()
        # These have a ResNet-18's names and shapes, less one block, so that ImageNet weights fit them.
        self.conv1, self.bn1 = _Convolution(3, 64, 7, 2)
        self.layer1 = nn.Sequential(_Block(64, 64))
        self.layer2 = nn.Sequential(_Block(64, 128, 2), _Block(128, 128))
        self.layer3 = nn.Sequential(_Block(128, 256, 2), _Block(256, CONTEXT_CHANNELS))
        self.sensors = nn.Conv2d(_SENSOR_CHANNELS, 32, 3, padding=1)
        self.sensed = _Convolution(32, 64)
        self.widest = nn.Sequential(_Block(CONTEXT_CHANNELS, 160, 2), _Block(160, 160))
        self.to_coarse = _Merge(160, CONTEXT_CHANNELS, 128, 128)
        self.to_middle = _Merge(128, 128, 96, 96)
        self.to_fine = _Merge(96, 64, 64, 48)
        self.finish = _Convolution(48, 48)
        self.head = nn.Conv2d(48, OUTPUTS, 3, padding=1)
        self.describe = _Convolution(CONTEXT_CHANNELS + 128, 256, 1)
        self.description = nn.Conv2d(256, DESCRIPTION_LENGTH, 1)
        with torch.no_grad():
            self.sensors.weight[:, :INDICES] = 0  # only plots with spectra can set these
            self.get_parameter("sensed.1.weight").fill_(0.3)
            self.head.weight.mul_(0.1)
            self.get_parameter("head.bias").zero_()[:2] = torch.tensor([-2.5, -1.0])
        # ImageNet's first filters serve as they are, and training them would take a fifth of each step.
        self.conv1.requires_grad_(False)
        self.bn1.requires_grad_(False)

    @classmethod
    def of(cls, graph: bytes) -> "CrownNetwork":
        """The network that `to_graph` wrote."""
        network, weights = cls(), graph_weights(graph)
        own = [name for name in network.state_dict() if "num_batches" not in name]
        network.load_state_dict({name: torch.from_numpy(weights[name]) for name in own}, strict=False)
        return network

    def to_graph(self, *, context: bool = False) -> bytes:
        """The network as ONNX, for windows of any size."""
        blank = {"colour": (3, 32 * STRIDE), "height": (1, 32), "spectral": (INDICES, 32), "greenness": (1, 32)}
        blank |= {"hints": (2, 1)} | ({"context": (CONTEXT_CHANNELS, 8)} if context else {})
        outputs = ("output", "description")
        return export_graph(
            self,
            {name: torch.zeros(1, bands, size, size) for name, (bands, size) in blank.items()},
            {name: {2: f"{name}_rows", 3: f"{name}_columns"} for name in [*blank, *outputs] if name != "hints"},
            outputs,
        )

    def forward(
        self,
        colour: Tensor,
        height: Tensor,
        spectral: Tensor,
        greenness: Tensor,
        hints: Tensor,
        context: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        has_colour = split_missing(colour[:, :1, 1::STRIDE, 1::STRIDE])[1]
        colour = ((colour - 0.5) * 4).masked_fill(colour.isnan(), 0)
        others = [*self._channels(height, spectral), *split_missing(4 * greenness), has_colour]
        sensors = torch.cat([*others, hints * torch.ones_like(has_colour)], 1)
        sensed = self.sensed(self.sensors(sensors.contiguous(memory_format=torch.channels_last)).relu_())
        edges = _normalised(self.conv1, self.bn1.eval(), colour.contiguous(memory_format=torch.channels_last))
        fine = self.layer1((functional.max_pool2d(edges, 2) + sensed).relu_())
        middle = self.layer2(fine)
        coarse = self.layer3(middle) if context is None else self.layer3(middle) + context
        merged = self.to_coarse(self.widest(coarse), coarse)
        output = self.head(self.finish(self.to_fine(self.to_middle(merged, middle), fine)).relu_())
        logits, reach, masks = output.float().contiguous().split([2, 4, 3], 1)
        description = self.description(self.describe(torch.cat([coarse, merged], 1)).relu_())
        return torch.cat([logits, _TYPICAL_REACH * reach.clamp(max=3).exp(), masks], 1), description.float()

    @staticmethod
    def _channels(height: Tensor, spectral: Tensor) -> list[Tensor]:
        height, has_height = split_missing(height)
        spectral, has_band = split_missing(spectral)
        has_spectrum = has_band[:, :1]
        contrast = torch.tanh(5 * (spectral[:, 1:] - _local_mean(spectral[:, 1:], has_spectrum, 8))) * has_band[:, 1:]
        greenness = 3 * (spectral[:, :1] - 0.6) * has_spectrum
        return [greenness, contrast, has_spectrum, relief(height.clamp(min=0), has_height), has_height]
