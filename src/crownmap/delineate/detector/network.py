"""The detector's network: a residual U-Net over all sensors, with a dense head."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from crownmap.base.errors import CrownmapError
from crownmap.delineate.detector.inputs import INDICES
from crownmap.models.onnx_graph import export_graph, graph_weights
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


class CrownNetwork(nn.Module):
    """For each 40 cm cell: two logits (a centre is here; the box is right), the distances to the box's four sides,
    and the canopy's relief, which only training uses.
    """

    def __init__(self) -> None:
        super().__init__()
        # The trunk has a ResNet-18's names and shapes, less some blocks, so that ImageNet weights fit it.
        self.conv1, self.bn1 = _convolution(3, 64, 7, 2)
        self.layer1 = nn.Sequential(Block(64, 64))
        self.layer2 = nn.Sequential(Block(64, 128, 2), Block(128, 128))
        self.layer3 = nn.Sequential(Block(128, 256, 2))
        self.sensors = nn.Conv2d(INDICES + 7, 64, 1, bias=False)
        self.from_coarse = nn.Sequential(_convolution(256, 96, 1), nn.ReLU(), Block(96, 96))
        self.from_middle = _convolution(128, 96, 1)
        self.middle = nn.Sequential(nn.ReLU(), _convolution(96, 64))
        self.fine = nn.Sequential(nn.ReLU(), _convolution(64, 48), nn.ReLU())
        self.head = nn.Conv2d(48, 7 * 4, 3, padding=1)
        with torch.no_grad():
            self.sensors.weight[:, 4 : 4 + INDICES] = 0  # simulated forests have no spectra to set these
            # The four cells that a position unfolds to start alike, or the output would begin as a chequerboard.
            self.head.weight.copy_(0.1 * self.head.weight[:7].repeat_interleave(4, 0))
            self.get_parameter("head.bias").copy_(torch.tensor([-2.5, -1.0, 0, 0, 0, 0, 0]).repeat_interleave(4))

    @classmethod
    def of(cls, graph: bytes) -> "CrownNetwork":
        """The network that `to_graph` wrote."""
        network, weights = cls(), graph_weights(graph)
        own = {name: value for name, value in network.state_dict().items() if "num_batches" not in name}
        if any(name not in weights or weights[name].shape != value.shape for name, value in own.items()):
            raise CrownmapError("This model's network has another layout. It can map trees, but not be trained on.")
        network.load_state_dict({name: torch.from_numpy(weights[name]) for name in own}, strict=False)
        return network

    def to_graph(self) -> bytes:
        """The network as ONNX, for windows of any size."""
        blank = {"colour": (3, 64), "height": (1, 32), "spectral": (INDICES, 32)}
        return export_graph(
            self,
            {name: torch.zeros(1, bands, size, size) for name, (bands, size) in blank.items()},
            {name: {2: f"{name}_rows", 3: f"{name}_columns"} for name in [*blank, "output"]},
        )

    def forward(self, colour: Tensor, height: Tensor, spectral: Tensor) -> Tensor:
        colour, has_colour = _split_missing((colour - 0.5) * 4)
        others = self._channels(functional.avg_pool2d(has_colour[:, :1], 2), height, spectral)
        fine = self.layer1(torch.relu(functional.max_pool2d(self.bn1(self.conv1(colour)) + self.sensors(others), 2)))
        middle = self.layer2(fine)
        coarse = self.from_coarse(self.layer3(middle))
        middle = self.middle(self.from_middle(middle) + functional.interpolate(coarse, scale_factor=2))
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
