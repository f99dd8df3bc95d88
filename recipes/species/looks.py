"""Rebuild the bundled model of leaf type, genus and dead crowns, for the descriptions of a detector.

python -m recipes.species.looks FOLDER [--detector MODEL]

The crowns' features take twenty minutes of one core, and are kept in FOLDER for benchmarks/looks.py.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from crownmap.classify.looks.model import (
    FILE,
    KINDS,
    OF_STANDS,
    PINE,
    PLANTED,
    SPIRE,
    WITNESSES,
    LooksModel,
    Witness,
    heard_by,
    inputs_of,
)
from crownmap.delineate.detector.detector import Detector
from crownmap.flora.taxonomy import BROADLEAF, CONIFER, PALM, genus_of, leaf_type_of
from crownmap.pipeline.steps.describing import gives_descriptions
from recipes.species.examples import kept, read_examples
from recipes.species.mortality import fit_mortality
from recipes.species.pictures import ALL
from recipes.species.scores import fit_score, no_score
from recipes.species.sources import DATA, all_pictures

GENUS_SITES, GENUS_TREES = 3, 8  # a genus is learnt if so many sites have so many of its trees
UNNAMED_WEIGHT = 0.5  # of a crown whose leaf type is only that of its stand


def examples_for(path, folder):
    """The labelled crowns as a detector describes them."""
    if not gives_descriptions(detector := Detector.load(path)):
        raise SystemExit(f"{path} is of an earlier layout, and describes no crowns.")
    return kept(
        Path(folder, f"examples-{detector.model.digest()}"), lambda: read_examples(all_pictures(DATA), detector)
    )


def fit_looks(examples, mortality):
    table = examples.table.reset_index(drop=True)
    table = table.assign(
        genus=table["scientificName"].map(genus_of),
        flight=table["site"] + " " + table["source"] + " " + table["view"],
        weight=np.where(table["scientificName"] > "", 1, UNNAMED_WEIGHT),
    )
    trees = table[table["genus"] > ""].drop_duplicates("crown").groupby(["genus", "site"]).size()
    sites = (trees >= GENUS_TREES).groupby("genus").sum()
    genera, heard = tuple(sites.index[sites >= GENUS_SITES]), heard_by(examples.features)
    once = (table["view"] == ALL).to_numpy()  # other views repeat the points
    heard |= {"points": heard["points"] & once, "heights": (heard["heights"] | heard["points"]) & once}
    witnesses, conifer = {}, pd.DataFrame(index=table.index)
    for name, blocks in WITNESSES.items():
        inputs = inputs_of(examples.features, blocks)[heard[name]].astype(float)
        is_colour = np.concatenate([[own in ("tones", "colour")] * examples.features[own].shape[1] for own in blocks])
        scores = []
        for kind, target in _targets(table[heard[name]], genera).items():
            known, own = target.notna().to_numpy(), table[heard[name]].assign(target=target)
            score = (
                fit_score(inputs[known], own[known], is_colour, of_stands=kind in OF_STANDS)
                if known.any()
                else no_score(inputs)
            )
            scores.append(score)
            if kind == SPIRE and known.any():
                conifer[name] = pd.Series(score.held_out, own.index[known])
        parts = ("weights", "offset", "gap", "spread", "site_error")
        witnesses[name] = Witness(*(np.array([getattr(score, part) for score in scores], float).T for part in parts))
    return LooksModel(genera, witnesses, _shared_weight(conifer[once], table[once]), mortality)


def _targets(table, genera):
    """For each score, 1 or 0 for each crown that teaches it. Trees of another leaf type are neither for a genus."""
    leaf_type, genus = table["leaf_type"], table["genus"]
    conifer = leaf_type.map({CONIFER: 1, BROADLEAF: 0})
    targets = {
        CONIFER: conifer,
        # Few trees of a town are palms, and without these all its bright surroundings would pass for a plantation's.
        PALM: (1.0 * (leaf_type == PALM)).where((leaf_type > "") | (table["planted"] == 1)),
        PLANTED: table["planted"],
        SPIRE: conifer.where((conifer == 0) | ~genus.isin(["Pinus", ""])),
        PINE: conifer.where((conifer == 0) | (genus == "Pinus")),
    }
    for own in genera:
        targets[own] = (1.0 * (genus == own)).where(leaf_type == leaf_type_of(own), 0.5).where(genus > "")
    return targets


def _shared_weight(conifer, table):
    """Two like pieces of evidence with correlation r within each class are together worth 2 / (1 + r) of one."""
    both = conifer[["picture", "points"]].dropna()
    within = both - both.groupby([table["site"], table["leaf_type"]]).transform("mean")
    return round(float(1 / (1 + max(within.corr().iloc[0, 1], 0))), 3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--detector")
    given = parser.parse_args()
    examples = examples_for(given.detector, given.folder)
    about = {"detector": Detector.load(given.detector).model.digest(), "sites": sorted(set(examples.table["site"]))}
    model = fit_looks(examples, fit_mortality(examples))
    model.save(FILE, about)
    for name, witness in model.witnesses.items():
        gaps = dict(zip((*KINDS, *model.genera), (witness.gaps / witness.spreads).round(2).tolist()))
        print(
            f"{name}: neighbours differ by {gaps} standard deviations; site errors {witness.site_errors[:3].round(2)}"
        )


if __name__ == "__main__":
    main()
