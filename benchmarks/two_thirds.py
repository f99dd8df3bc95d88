"""What a user gets: `train_crowns` with its defaults on two thirds of IDTReeS, scored on the other third.

python benchmarks/two_thirds.py [THIRD]...        about 10 minutes on one core for each of 0, 1 and 2
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import crownmap
from crownmap.score.folds import deal_folds, spatial_blocks
from crownmap.training.plots import annotated_plots

DATA = Path(os.environ.get("CROWNMAP_DATA", Path(__file__).parent / "../../shared/data"))


def main(*thirds):
    plots = annotated_plots(crownmap.open_scenes(DATA / "idtrees/train", join=False), None)
    sites, sizes = [plot.scene.site for plot in plots], [len(plot.crowns) for plot in plots]
    blocks = spatial_blocks(np.array([plot.scene.bounds for plot in plots]), sites)
    dealt = deal_folds(np.repeat(blocks, sizes), np.repeat(sites, sizes), 3)[np.cumsum(sizes) - 1]
    for third in map(int, thirds or range(3)):
        train, test = ([plot for plot, own in zip(plots, dealt) if (own == third) == held] for held in (False, True))
        detector = crownmap.train_crowns([p.scene for p in train], crowns=pd.concat(p.crowns for p in train))
        found = pd.concat(detector.delineate(plot.scene) for plot in test)
        scores = crownmap.score_crowns(found, pd.concat(p.crowns for p in test), [p.scene for p in test]).summary()
        print(third, {name: round(scores[name], 3) for name in ("f1", "boxes_per_crown", "true_crowns")}, flush=True)
        print(detector.manifest.held_out)


if __name__ == "__main__":
    main(*sys.argv[1:])
