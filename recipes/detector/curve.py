"""Score models on the plots that training keeps for thresholds, to see what more training brought.

python -m recipes.detector.curve FOLDER MODEL...

Each figure is the F1 where there are as many boxes as labels, so no model's own thresholds count.
"""

import sys

from crownmap.delineate.detector.running import run_network
from crownmap.models.file import read_model
from recipes.detector import lineages
from recipes.detector.lessons import STEP_WINDOWS
from recipes.detector.train import true_count_scores


def main(folder, *paths):
    held = [one for one in lineages.read_all(folder) if one.site not in lineages.LEFT_OUT["start"]]
    held = [one for one in held if lineages.is_held(one)]
    drawn = [one.example for one in held if one.kind in ("drawn", "drawn-points")]
    sets = {
        "drawn, colour": (drawn, ("colour",)),
        "drawn, height": (drawn, ("height",)),
        "model-labelled, colour": ([one.example for one in held if one.kind == "guessed"], ("colour",)),
        "naip": ([one.example for one in held if one.kind == "naip-val"][::2], ("colour", "greenness")),
    }
    for path in paths:
        model = read_model(path, "crowns")
        scores = true_count_scores(lambda layers, graphs=model.blobs: run_network(graphs, layers)[0], sets)
        print(path, model.manifest["steps"] * STEP_WINDOWS, "windows:", scores, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
