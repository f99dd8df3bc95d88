"""The three stages of training: which network each trains, and what it is asked to learn."""

from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

from crownmap.delineate.detector.layout import LAYER_NAMES, STRIDE
from crownmap.delineate.detector.running import GRAPH, TRUNK_GRAPH
from crownmap.delineate.detector.training import losses
from crownmap.delineate.detector.training.mixture import WINDOW_CELLS, Mixture
from crownmap.delineate.detector.training.network import CrownNetwork
from crownmap.delineate.detector.training.steps import Loss, fast_precision, training_device
from crownmap.delineate.detector.training.windows import Windows, parted
from recipes.detector import lineages
from recipes.detector.trunk import NAME, Describer, LargeNetwork, Transformer

BACKBONE = "timm/resnet18.a1_in1k"
DEVICE = training_device()
STEP_WINDOWS = 64 if DEVICE.type == "cuda" else 8
DESCRIBED = STEP_WINDOWS // 4  # windows of each step
UNLABELLED_SHARE = 0.1  # for a network that has a teacher
LABEL_WEIGHT, FEATURE_WEIGHT = 0.5, 2.0  # beside a teacher's answers


@dataclass(frozen=True)
class Lesson:
    network: nn.Module
    loss_of: Loss
    shares: dict[str, float]
    trunk: bytes | None = None  # a finished one, which gives each window's context
    paces: dict[str, float] = field(default_factory=dict)


def published(folder, name):
    """Weights from FOLDER if they were put there, or else from the model hub."""
    path = Path(folder, f"{name.partition('/')[2]}.safetensors")
    if not path.exists():
        from huggingface_hub import hf_hub_download

        path = hf_hub_download(name, "model.safetensors")
    return {key: value.float() for key, value in load_file(path).items()}


def mixture_of(entries, shares, seed):
    return Mixture.of(list(lineages.groups(entries, shares)), STEP_WINDOWS * WINDOW_CELLS**2, seed)


def describer_for(folder, entries, lineage, start=None):
    """The bundled networks share one, so that their descriptions mean the same. It agrees with a `start` model's."""
    lineage = "start" if lineage == "all" else lineage
    path = Path(folder, f"{lineage}-describer.pt")
    describer = Describer(Transformer.pretrained(published(folder, NAME))).to(DEVICE)
    if not path.exists():
        pictured = [one for one in lineages.learnt(entries, lineage) if one.kind in ("guessed", "drawn")]
        real = mixture_of(pictured, lineages.SHARES, 0)
        windows = Windows(real.examples, DEVICE, start and start.blobs[TRUNK_GRAPH])
        torch.manual_seed(0)
        batches = [windows(real[step]) for step in range(12)]
        describer.fit(batches)
        if start:
            describer.turn_towards(CrownNetwork.of(start.blobs[GRAPH]).to(DEVICE).eval(), batches)
        torch.save((describer.usual, describer.components), path)
    describer.usual, describer.components = torch.load(path, DEVICE)
    return describer


def _from_labels(describer):
    def loss_of(output, description, batch):
        colour = batch.colour[:DESCRIBED]
        with fast_precision(DEVICE):
            taught = describer(colour)
        shown = losses.visible(batch)[:DESCRIBED] & colour[:, 0, ::STRIDE, ::STRIDE].isfinite()
        return losses.label_loss(output, batch) + losses.description_error(description[:DESCRIBED], taught, shown)

    return loss_of


def trunk_lesson(folder, entries, lineage):
    """The trunk and the convolutions together, from published weights."""
    network = LargeNetwork()
    network.trunk.transformer.load_state_dict(Transformer.pretrained(published(folder, NAME)).state_dict())
    network.network.load_state_dict(published(folder, BACKBONE), strict=False)
    loss_of = _from_labels(describer_for(folder, entries, lineage))
    return Lesson(network, loss_of, lineages.SHARES, paces=network.paces())


def large_lesson(folder, entries, lineage, start):
    """The convolutions alone, on the 8-bit trunk that they will map with. That takes half the time for a window."""
    loss_of = _from_labels(describer_for(folder, entries, lineage, start))
    return Lesson(CrownNetwork.of(start.blobs[GRAPH]), loss_of, lineages.SHARES, start.blobs[TRUNK_GRAPH])


class Pupil(nn.Module):
    """A network that is not shown the context, and that guesses its teacher's features too."""

    def __init__(self, network):
        super().__init__()
        self.network, self.guess = network, nn.Linear(width := network.to_coarse.mix[0].out_channels, width)
        nn.init.eye_(self.guess.weight)
        self.features = coarse_features(network)

    def forward(self, *inputs):
        return self.network(*inputs[: len(LAYER_NAMES) + 1])

    def loss(self, output, description, batch, taught, described, features):
        shown, own = losses.visible(batch), self.features.pop().float()
        guessed = self.guess((own if len(own) == len(output) else parted(own)).movedim(1, -1)).movedim(-1, 1)
        return (
            LABEL_WEIGHT * losses.label_loss(output, batch)
            + losses.crown_imitation(output, taught, shown)
            + losses.mask_imitation(output, taught, shown)
            + losses.description_error(description, described, shown)
            + FEATURE_WEIGHT * losses.description_error(guessed, features, shown) / features.square().mean()
        )


def coarse_features(network):
    """A list that holds the features of the network's last pass, from the layer that follows the context."""
    last = []
    network.to_coarse.register_forward_hook(lambda *call: last.__setitem__(slice(None), call[-1:]))
    return last


def fast_lesson(teacher, start):
    """From labels and a large model. Without a `start` it begins as that model, less the trunk."""
    large = CrownNetwork.of(teacher.blobs[GRAPH]).to(DEVICE, memory_format=torch.channels_last).eval()
    pupil, features = Pupil(CrownNetwork.of((start or teacher).blobs[GRAPH])), coarse_features(large)

    def loss_of(output, description, batch):
        with torch.no_grad(), fast_precision(DEVICE):
            taught = large(*batch.inputs)
        return pupil.loss(output, description, batch, *taught, features.pop().float())

    return Lesson(pupil, loss_of, lineages.SHARES | {"unlabelled": UNLABELLED_SHARE}, teacher.blobs[TRUNK_GRAPH])
