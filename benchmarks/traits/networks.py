"""Three small networks, each giving one score a crown. Together they cost about four million products a crown."""

import torch
from torch import nn

from crownmap.classify.traits.views import DEAD_PIXELS, LEAF_PIXELS, PIXEL_M, PROFILE_COLUMNS
from traits.examples import CROP_MARGIN_M


def _convolution(inputs, outputs, size=3, stride=1):
    layer = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU())


def _packed(chips):
    """In the layout that trains fastest on a CPU."""
    return chips if torch.onnx.is_in_onnx_export() else chips.contiguous(memory_format=torch.channels_last)


def _offsets(cells, metres):
    """Of a row of cells from its middle."""
    return (torch.arange(cells) - (cells - 1) / 2) * metres


def _crown(sides, cells, metres):
    """(crown, 1, row, column) weights: 1 at the box's centre, and a third at the middle of its sides."""
    falls = torch.exp(-((_offsets(cells, metres) / (sides[:, :, None] / 2 + 0.3)) ** 2))
    return falls[:, 1, None, :, None] * falls[:, 0, None, None, :]


def _mean(values, weights):
    return (values * weights).mean((2, 3), keepdim=True) / (weights.mean((2, 3), keepdim=True) + 1e-6)


class LeafNetwork(nn.Module):
    """Sees each band less its mean, and at one contrast, so that a flight's colour balance tells it nothing."""

    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(
            _convolution(3, 16, 4, 2), _convolution(16, 32, 3, 2), _convolution(32, 32), _convolution(32, 64, 3, 2)
        )
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(32 + 64 + 64, 48), nn.ReLU(), nn.Linear(48, 1))

    def forward(self, chips, sides):
        known = torch.sign(chips[:, :1])
        share = known.mean((2, 3), keepdim=True) + 1e-6
        centred = (chips - chips.mean((2, 3), keepdim=True) / share) * known
        spread = torch.sqrt((centred * centred).mean((1, 2, 3), keepdim=True) / share) + 0.01
        fine = self.trunk[:3](_packed(centred / spread))
        coarse = self.trunk[3](fine)
        parts = [
            _mean(fine, _crown(sides, LEAF_PIXELS // 4, 4 * PIXEL_M)),
            _mean(coarse, _crown(sides, LEAF_PIXELS // 8, 8 * PIXEL_M)),
            coarse.mean((2, 3)),
        ]
        return self.head(torch.cat([part.flatten(1) for part in parts], 1))[:, 0]


class DeadNetwork(nn.Module):
    """Sees no more around a box than the dead crops show, and not its size: those crops are mostly of large trees."""

    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(
            _convolution(3, 16, 4, 2), _convolution(16, 32, 3, 2), _convolution(32, 32), _convolution(32, 48, 1)
        )
        self.head = nn.Sequential(nn.Linear(96, 32), nn.ReLU(), nn.Linear(32, 1))
        # Brightness, then green against red and yellow against blue, which vary much less.
        self.register_buffer("opponents", torch.tensor([[1.5, 1.5, 1.5], [-15, 15, 0], [4, 4, -8]]).view(3, 3, 1, 1))

    def forward(self, chips, sides):
        near = (_offsets(DEAD_PIXELS, PIXEL_M).abs() <= sides[:, :, None] / 2 + CROP_MARGIN_M).float()
        known = torch.sign(chips[:, :1]) * (near[:, 1, None, :, None] * near[:, 0, None, None, :])
        cells = self.trunk(_packed(nn.functional.conv2d(chips - 0.5, self.opponents) * known))
        seen = nn.functional.avg_pool2d(known, 4)
        crown = _crown(sides, DEAD_PIXELS // 4, 4 * PIXEL_M)
        parts = [_mean(cells, seen * crown * crown), _mean(cells, seen * (1 - crown))]
        return self.head(torch.cat(parts, 1).flatten(1))[:, 0]


class HeightNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(2 * PROFILE_COLUMNS - 2, 32), nn.SiLU(), nn.Linear(32, 16), nn.SiLU(), nn.Linear(16, 1)
        )

    def forward(self, profiles):
        top, width, rings = profiles[:, :1].clamp(2, 50), profiles[:, 1:2].clamp(1.5, 15), profiles[:, 2:]
        falls = profiles[:, :1] - rings
        inputs = [torch.log(top) - 2.5, torch.log(width) - 1.5, 2 * (falls / top).clamp(-1, 1), torch.tanh(falls / 5)]
        return self.layers(torch.cat(inputs, 1))[:, 0]
