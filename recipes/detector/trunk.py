"""DINOv2-small (Oquab et al. 2024) as the large detector's trunk, and as the source of crowns' descriptions."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from crownmap.delineate.detector.layout import DESCRIPTION_CELLS, DESCRIPTION_LENGTH, STRIDE, TRUNK_SQUARES
from crownmap.delineate.detector.training.network import (
    CONTEXT_CHANNELS,
    CrownNetwork,
    closed,
    local_maximum,
    split_missing,
)
from crownmap.delineate.detector.training.windows import joined, parted

NAME = "facebook/dinov2-small"
WIDTH, HEADS, DEPTH, OWN_PATCH = 384, 6, 12, 14
PATCH = DESCRIPTION_CELLS * STRIDE
TAPS = (4, 7, 11)  # the layers whose features are used
FROZEN_LAYERS = 2
TOP_PACE, PACE_DECAY = 0.08, 0.85


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH, 1e-6), nn.LayerNorm(WIDTH, 1e-6)
        self.attend, self.attended = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.fc1, self.fc2 = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.scale1, self.scale2 = nn.Parameter(torch.ones(WIDTH)), nn.Parameter(torch.ones(WIDTH))

    def forward(self, tokens):
        count = TRUNK_SQUARES**2 + 1
        asked = self.attend(self.norm1(tokens)).reshape(-1, count, 3, HEADS, WIDTH // HEADS).permute(2, 0, 3, 1, 4)
        answers = functional.scaled_dot_product_attention(*asked.unbind()).transpose(1, 2).reshape(-1, count, WIDTH)
        tokens = torch.addcmul(tokens, self.scale1, self.attended(answers))
        return torch.addcmul(tokens, self.scale2, self.fc2(functional.gelu(self.fc1(self.norm2(tokens)))))


class Transformer(nn.Module):
    """For square pictures of `TRUNK_SQUARES` patches of 16 pixels, which it sees as it would see them shrunk to 14."""

    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, PATCH, PATCH)
        self.places = nn.Parameter(torch.zeros(1, TRUNK_SQUARES**2 + 1, WIDTH))
        self.layers = nn.ModuleList(Layer() for _ in range(DEPTH))
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).reshape(3, 1, 1))

    @classmethod
    def pretrained(cls, weights):
        """From the published weights."""
        shrink = functional.interpolate(torch.eye(PATCH)[None], OWN_PATCH, mode="linear")[0]
        first, places = weights["embeddings.position_embeddings"].split([1, 37**2], 1)
        places = functional.interpolate(places.mT.unflatten(2, (37, 37)), TRUNK_SQUARES, mode="bicubic")
        own = {
            "patches.weight": shrink @ weights["embeddings.patch_embeddings.projection.weight"] @ shrink.T,
            "patches.bias": weights["embeddings.patch_embeddings.projection.bias"],
            "places": torch.cat([first + weights["embeddings.cls_token"], places.flatten(2).mT], 1),
        }
        names = {"attended": "attention.output.dense", "fc1": "mlp.fc1", "fc2": "mlp.fc2"}
        for index in range(DEPTH):
            ours, theirs = f"layers.{index}.", f"encoder.layer.{index}."
            own |= {f"{ours}scale{k}": weights[f"{theirs}layer_scale{k}.lambda1"] for k in (1, 2)}
            for part in ("weight", "bias"):
                three = [weights[f"{theirs}attention.attention.{name}.{part}"] for name in ("query", "key", "value")]
                own[f"{ours}attend.{part}"] = torch.cat(three)
                for name in ("norm1", "norm2", *names):
                    own[f"{ours}{name}.{part}"] = weights[f"{theirs}{names.get(name, name)}.{part}"]
        transformer = cls()
        transformer.load_state_dict(own | {"mean": transformer.mean})
        return transformer

    def forward(self, picture):
        """(window, square, feature)"""
        tokens = self.patches((picture - self.mean) / 0.225).flatten(2).transpose(1, 2)
        tokens, taps = functional.pad(tokens, (0, 0, 1, 0)) + self.places, []
        for index, layer in enumerate(self.layers):
            tokens = layer(tokens)
            if index in TAPS:
                taps.append(functional.layer_norm(tokens[:, 1:], (WIDTH,)))
        return torch.cat(taps, 2)


def as_map(features):
    return features.transpose(1, 2).reshape(-1, features.shape[2], TRUNK_SQUARES, TRUNK_SQUARES)


class Trunk(nn.Module):
    """The context of one window. Where there is no colour, it looks at a picture of the heights."""

    def __init__(self):
        super().__init__()
        self.transformer, self.context = Transformer(), nn.Linear(len(TAPS) * WIDTH, CONTEXT_CHANNELS)
        for frozen in (self.transformer.patches, self.transformer.places, self.transformer.layers[:FROZEN_LAYERS]):
            frozen.requires_grad_(False)

    def forward(self, colour, height):
        colour, has_colour = split_missing(colour)
        height = split_missing(height)[0].clamp(min=0)
        surface = closed(height)
        shades = [surface / (local_maximum(surface, 21) + 1), torch.exp((surface - local_maximum(surface, 5)) / 3)]
        shades = torch.cat([shades[0], shades[0] * shades[1], height / (local_maximum(height, 9) + 1)], 1)
        picture = colour + (1 - has_colour) * functional.interpolate(shades, scale_factor=STRIDE, mode="bilinear")
        return as_map(0.5 * self.context(self.transformer(picture)))


class LargeNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk, self.network = Trunk(), CrownNetwork()

    def paces(self):
        """The trunk is only tuned, its first layers least."""
        names = [name for name, _ in self.named_parameters() if ".layers." in name]
        return {name: TOP_PACE * PACE_DECAY ** (DEPTH - 1 - int(name.split(".")[3])) for name in names}

    def forward(self, colour, height, *others):
        if height.shape[-1] > TRUNK_SQUARES * DESCRIPTION_CELLS:
            return self.network(colour, height, *others, joined(self.trunk(parted(colour), parted(height))))
        return self.network(colour, height, *others, self.trunk(colour, height))


class Describer(nn.Module):
    """The untuned transformer's features, reduced to their main components."""

    def __init__(self, transformer):
        super().__init__()
        self.transformer = transformer
        self.register_buffer("usual", torch.zeros(TRUNK_SQUARES**2, len(TAPS) * WIDTH))
        self.register_buffer("components", torch.zeros(len(TAPS) * WIDTH, DESCRIPTION_LENGTH))

    @torch.no_grad()
    def fit(self, batches):
        """The components are those that set crowns apart: of canopy alone, and averaged over a crown's width."""
        whole = [batch.colour[:, 0].isfinite().float().mean((1, 2)) > 0.6 for batch in batches]
        features = torch.cat([self.transformer(b.colour[own].nan_to_num(0.4)) for b, own in zip(batches, whole)])
        canopy = torch.cat([batch.painted[own, :1] for batch, own in zip(batches, whole)])
        crowns = functional.max_pool2d(canopy, DESCRIPTION_CELLS).flatten() > 0.5
        self.usual = features.mean(0)  # by place: a network of convolutions cannot know where in a window it is
        rows = functional.avg_pool2d(as_map(features - self.usual), 3, 1, 1).permute(0, 2, 3, 1).flatten(0, 2)[crowns]
        self.usual += rows.mean(0)
        variances, vectors = np.linalg.eigh(torch.cov(rows.T).double().cpu().numpy())
        components = torch.tensor(
            (vectors / np.maximum(variances, 1e-9) ** 0.35)[:, : -DESCRIPTION_LENGTH - 1 : -1].copy()
        )
        components = components.to(rows)
        self.components = components / (rows @ components).var(0).mean().sqrt()
        return self

    @torch.no_grad()
    def turn_towards(self, network, batches):
        """Rotate and shift the components to those that a trained network gives, so that it need not learn anew."""
        own, given = [], []
        for batch in batches:
            seen = functional.avg_pool2d(batch.inputs[0][:, 0].isfinite().float(), PATCH) > 0.9
            own.append(self(batch.colour).movedim(1, -1)[seen])
            given.append(network(*batch.inputs)[1].movedim(1, -1)[seen])
        own, given = torch.cat(own), torch.cat(given)
        left, _, right = torch.linalg.svd((own - own.mean(0)).T @ given)
        self.components = self.components @ left @ right
        self.usual += (own @ left @ right - given).mean(0) @ torch.linalg.pinv(self.components)

    @torch.no_grad()
    def forward(self, colour):
        return as_map((self.transformer(colour.nan_to_num(0.4)) - self.usual) @ self.components).float()
