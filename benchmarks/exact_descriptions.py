"""The descriptions that detectors are taught to imitate, which no detector can better. This needs PyTorch."""

from itertools import product
from pathlib import Path

import numpy as np
import torch

from crownmap.delineate.detector.inputs import read_layers
from crownmap.delineate.detector.layout import (
    CELL,
    CURRENT,
    DESCRIPTION_CELLS,
    DESCRIPTION_LENGTH,
    STRIDE,
    TRUNK_SQUARES,
)
from crownmap.delineate.detector.sighting import Sighting
from crownmap.scene.grid import Grid
from recipes.detector import lessons, trunk

WINDOW_CELLS = TRUNK_SQUARES * DESCRIPTION_CELLS


class ExactDescriber:
    """From the projection that `recipes.detector.train` keeps as LINEAGE-describer.pt. It reads sharp pictures only."""

    def __init__(self, projection):
        self.describer = trunk.Describer(
            trunk.Transformer.pretrained(lessons.published(Path(projection).parent, trunk.NAME))
        )
        self.describer.usual, self.describer.components = torch.load(projection, "cpu")

    def descriptions(self, scene, boxes):
        west, south, east, north = scene.bounds
        down, across = (int(np.ceil(side / CELL / WINDOW_CELLS - 0.05)) or 1 for side in (north - south, east - west))
        cells = Grid(west, north, CELL, across * WINDOW_CELLS, down * WINDOW_CELLS)
        layers, side = read_layers(scene.only(["rgb"]), cells), WINDOW_CELLS * STRIDE
        described = np.zeros((DESCRIPTION_LENGTH, down, TRUNK_SQUARES, across, TRUNK_SQUARES), np.float32)
        for row, column in product(range(down), range(across)):
            window = layers.colour[None, :, row * side :, column * side :][..., :side, :side]
            described[:, row, :, column] = self.describer(torch.from_numpy(window.copy()))[0].numpy()
        described = described.reshape(DESCRIPTION_LENGTH, down * TRUNK_SQUARES, -1)
        return Sighting(cells, CURRENT, layers, np.empty(0), described).descriptions(boxes)
