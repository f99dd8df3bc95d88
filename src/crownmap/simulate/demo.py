"""The demo: a simulated stand through the real pipeline, scored against what was planted."""

from pathlib import Path
from typing import Any

import numpy as np

from crownmap.base.files import PathLike, staged
from crownmap.crowns.reading import read_crowns
from crownmap.crowns.table import boxes_of
from crownmap.crowns.writing import write_crowns
from crownmap.mapping.run import map_trees
from crownmap.scene.opening import open_scenes
from crownmap.score.crowns import CrownScores, score_plot
from crownmap.simulate.files import write_stand
from crownmap.simulate.stand import Stand

NOTE = "This stand is simulated. Its scores show that the pipeline works, not how accurate it is in a real forest."


def run_demo(out: PathLike) -> dict[str, Any]:
    """Fill `out` with simulated inputs and their map. Returns crown scores and species accuracy."""
    stand, inputs = Stand(size=100, density=420), Path(out, "simulated")
    with staged(inputs) as scratch:
        write_stand(stand, scratch)
        write_crowns(stand.trees, scratch / "truth.gpkg")
    scenes = open_scenes(inputs, site="a simulated stand")
    map_trees(scenes, out, outlines=True, note=NOTE)
    (crowns,) = read_crowns(Path(out, "crowns.gpkg"))
    score = score_plot(boxes_of(crowns), boxes_of(stand.trees), scenes[0].bounds)
    found = score.found >= 0
    right = crowns["taxonID"].to_numpy()[score.found[found]] == stand.trees["taxonID"].to_numpy()[found]
    return {**CrownScores((score,)).summary(), "crowns": len(crowns), "species_accuracy": float(np.mean(right))}
