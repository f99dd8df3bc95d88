"""Three small networks, each giving one score a crown. Together they cost about four million products a crown."""

import torch
from torch import nn
from torch.nn.functional import avg_pool2d, conv2d

from crownmap.classify.traits.views import CHIP_PIXELS, PIXEL_M, PROFILE_COLUMNS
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


def _means(layers, zones):
    """(crown, zone, layer) weighted means."""
    zones = zones.flatten(2)
    return zones @ layers.flatten(2).transpose(1, 2) / (zones.sum(2, keepdim=True) + 1e-6)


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
            _means(fine, _crown(sides, CHIP_PIXELS // 4, 4 * PIXEL_M)),
            _means(coarse, _crown(sides, CHIP_PIXELS // 8, 8 * PIXEL_M)),
            coarse.mean((2, 3)),
        ]
        return self.head(torch.cat([part.flatten(1) for part in parts], 1)).squeeze(1)


class DeadNetwork(nn.Module):
    """The mean of two judges that are trained apart: one of colour statistics, and one of branch patterns.

    Neither sees more around a box than the dead crops show, nor is told its size: those crops are mostly large.
    """

    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(_convolution(3, 16, 4, 2), _convolution(16, 32, 3, 2), _convolution(32, 32))
        self.by_pattern = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 1))
        self.by_colour = nn.Sequential(nn.BatchNorm1d(52), nn.Linear(52, 32), nn.SiLU(), nn.Linear(32, 1))
        # Brightness, then green against red and against blue.
        self.register_buffer("opponents", torch.tensor([[1 / 3] * 3, [-1, 1, 0], [0, 1, -1]]).view(3, 3, 1, 1))

    def forward(self, chips, sides):
        near = (_offsets(CHIP_PIXELS, PIXEL_M).abs() <= sides[:, :, None] / 2 + CROP_MARGIN_M).float()
        known = torch.sign(chips[:, :1]) * (near[:, 1, None, :, None] * near[:, 0, None, None, :])
        statistics, middle = self._statistics(chips, known, sides), (..., slice(4, -4), slice(4, -4))
        cells = self.trunk(_packed((chips[middle] - 0.5) * (4 * known[middle])))
        seen, crown = avg_pool2d(known[middle], 4), _crown(sides, cells.shape[-1], 4 * PIXEL_M)
        patterns = _means(cells, torch.cat([crown * crown, 1 - crown], 1) * seen).flatten(1)
        scores = torch.cat([self.by_colour(statistics), self.by_pattern(patterns)], 1)
        return scores if self.training else scores.mean(1)

    def _statistics(self, chips, known, sides):
        """Of a crown's core, its whole and its surroundings, and the first less the last."""
        opposed = conv2d(chips, self.opponents)
        cells = avg_pool2d(opposed, 2)
        grey, fine = cells[:, :1], opposed[:, :1]
        colours = torch.cat([grey, cells[:, 1:] / (grey + 0.1)], 1)
        grain = (avg_pool2d(fine * fine, 2) - grey * grey).abs()
        light = grey * grey * grey * grey
        layers = [colours, colours * colours, colours * colours.roll(1, 1), colours * light, light, grain]
        crown = _crown(sides, CHIP_PIXELS // 2, 2 * PIXEL_M)
        zones = torch.cat([crown * crown * crown, crown, (1 - crown) * (1 - crown)], 1) * avg_pool2d(known, 2).floor()
        mean, square, product, lit, light, grain = _means(torch.cat(layers, 1), zones).split([3, 3, 3, 3, 1, 1], 2)
        spread = torch.sqrt((square - mean * mean).abs() + 1e-5)
        correlation = (product - mean * mean.roll(1, 2)) / (spread * spread.roll(1, 2))
        found = torch.cat([mean, lit / (light + 1e-6), spread.log(), correlation, (grain + 1e-5).log()], 2)
        return torch.cat([found.flatten(1), found[:, 0] - found[:, 2]], 1)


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
