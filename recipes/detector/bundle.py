"""Put three exported models in the package.

python -m recipes.detector.bundle ALL-LARGE.model ALL-FAST.model START-LARGE.model
"""

import sys

from crownmap.delineate.detector.bundled import ACCURATE, FAST, START
from crownmap.delineate.detector.running import TRUNK_GRAPH
from crownmap.models.file import BUNDLED, read_model


def main(*paths):
    accurate, fast, start = (read_model(path, "crowns") for path in paths)
    if start.blobs.pop(TRUNK_GRAPH) != accurate.blobs[TRUNK_GRAPH]:
        raise SystemExit("The starting network is stored without a trunk, so it must have the accurate model's.")
    for model, file in ((accurate, ACCURATE), (fast, FAST), (start, START)):
        model.save(BUNDLED / file)


if __name__ == "__main__":
    main(*sys.argv[1:])
