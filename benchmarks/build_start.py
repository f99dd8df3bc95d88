"""Rebuild the network that `train crowns` starts from. It sees ImageNet and simulated forests, and no real plot.

python benchmarks/build_start.py [OUT]        about 35 minutes on one core
"""

import sys

import torch

from crownmap.delineate.detector.detector import GRAPH
from crownmap.delineate.detector.network import CrownNetwork
from crownmap.delineate.detector.rendering import simulated_examples
from crownmap.delineate.detector.training import fit_network
from crownmap.models.file import BUNDLED, ModelFile
from crownmap.models.resnet import pretrained_weights

BACKBONE, PATCHES, STEPS, SEED = "timm/resnet18.a1_in1k", 1600, 7000, 1000


def main(out):
    torch.manual_seed(SEED)
    network, patches = CrownNetwork(), simulated_examples(PATCHES, SEED)
    network.load_state_dict(pretrained_weights(BACKBONE), strict=False)

    def choose(random):
        return [([patches[index] for index in random.integers(PATCHES, size=5)], 128)]

    fit_network(network, choose, steps=STEPS, rate=2e-3, seed=SEED, normalising_steps=STEPS * 9 // 10)
    manifest = {"task": "pretraining", "backbone": BACKBONE, "patches": PATCHES, "steps": STEPS, "seed": SEED}
    ModelFile(manifest, blobs={GRAPH: network.to_graph()}).save(out)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else BUNDLED / "start.model")
