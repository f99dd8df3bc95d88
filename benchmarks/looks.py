"""Leaf type, genus, dead crowns and local labels from RGB and points, at sites left out.

python benchmarks/looks.py FOLDER [PART...] [--detector MODEL] [--exact PROJECTION]

FOLDER is that of recipes.species.looks. The parts are names, dead and labels, and take a minute or two each. With
--exact, the descriptions are those that detectors imitate, from the describer's file in recipes.detector's folder.
"""

import argparse
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import DATA, HERE

sys.path.insert(0, str(HERE.parent))

from looks_figures import dead, labels, names
from looks_figures.left_out import LeftOut, as_mapped

from crownmap.classify.looks.leafless import DEAD
from crownmap.classify.looks.model import COARSE_FROM_M
from crownmap.delineate.detector.detector import Detector
from recipes.species import sources
from recipes.species.examples import kept, read_examples
from recipes.species.looks import examples_for, fit_looks
from recipes.species.mortality import fit_mortality
from recipes.species.pictures import ALL, BOX, RGB

PARTS = ("names", "dead", "labels")
FORESTS = 16


def with_exact_descriptions(examples, folder, projection):
    """The sharp pictures as they were taken, and the points."""

    def read():
        from exact_descriptions import ExactDescriber

        pictures = (own for own in sources.all_pictures(DATA) if own.pixel < COARSE_FROM_M / 2)
        return read_examples(pictures, ExactDescriber(projection), [RGB])

    exact, examples = kept(folder / "exact-descriptions", read), examples[examples.table["view"].isin([ALL, RGB])]
    described = pd.DataFrame(exact.features["description"], exact.table["crown"]).reindex(examples.table["crown"])
    return replace(examples, features=examples.features | {"description": described.to_numpy()})


def check_sets(folder, path):
    """Forests in NAIP's pictures, which no model may learn from: their drawn crowns, and some with those found."""
    detector = Detector.load(path)

    def found(picture):
        boxes = detector.delineate(picture.scene(RGB)).bounds.set_axis(BOX, axis=1)
        return replace(picture, name=f"{picture.name} found", crowns=boxes.assign(source="usa-dead, found crowns"))

    def read():
        dead = list(sources.world_set(DATA, "usa-dead", 60, crowns_a_picture=1000))
        living = sources.world_set(DATA, "new-england-naip", 7, crowns_a_picture=1000)
        mapped = [own for own in map(found, dead[:FORESTS]) if len(own.crowns)]
        return read_examples([*dead, *living, *mapped], detector, [RGB])

    return kept(folder / f"checks-{detector.model.digest()}", read)


def show(*tables):
    for table in tables:
        print(table.round(3).to_string(), end="\n\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--detector")
    parser.add_argument("--exact")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    examples, checks = examples_for(given.detector, given.folder), check_sets(given.folder, given.detector)
    if given.exact:
        examples, checks = with_exact_descriptions(examples, given.folder, given.exact), checks[np.arange(0)]
    looks = fit_looks(examples, fit_mortality(examples))
    left_out = LeftOut.of(examples, looks.mortality) if {"names", "labels"} & set(given.parts) else None
    if "names" in given.parts:
        alive = checks[(checks.table["source"] != "usa-dead") & ~(looks.mortality.probability(checks.features) >= DEAD)]
        pictures = [(name, as_mapped(alive[own])) for name, own in alive.table.groupby("plot").indices.items()]
        show(names.leaf_types(left_out), names.taxa(left_out), names.palms_and_towns(left_out, pictures, looks))
    if "dead" in given.parts:
        show(*dead.dead_crowns(examples, looks))
        called = pd.Series(looks.mortality.probability(checks.features) >= DEAD, checks.table["source"])
        show(called.groupby("source").agg(["mean", "size"]).set_axis(["called dead", "crowns"], axis=1))
    if "labels" in given.parts:
        show(*labels.local_labels(left_out))


if __name__ == "__main__":
    main()
