"""Build the bundled allometries and the step from crowns to stands. Run it whenever the bundled detector changes.

python -m recipes.stands.build BUILD [--detector FILE] [--folds WITHOUT_A WITHOUT_B]

The detector has seen most of these plots. With `--folds`, the errors that the step states are those of the two
detectors that lack some sites each, at those sites. The fast detector's are no less.
"""

import argparse
import json
from dataclasses import asdict, replace
from pathlib import Path

from crownmap.delineate.detector.detector import Detector, FastDetector
from crownmap.inventory.hidden import ANY_METHOD, STANDS_FILE, step_name
from crownmap.models.file import BUNDLED
from recipes.allometry.trees import city_trees, neon_trees
from recipes.stands.fitting import Cases, fit_priors, fit_step
from recipes.stands.maps import Maps, mappings
from recipes.stands.pairs import Pairs, paired
from recipes.stands.plots import canopies, crowns_over, sized, without

UNSETTLING = ("min_height",)  # settings that change no crown of a stem from 10 cm


def arguments(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("build", type=Path, help="a folder in which the maps of the plots are kept")
    parser.add_argument("--detector", help="by default the bundled one")
    parser.add_argument("--folds", nargs=2, default=(), metavar=("WITHOUT_A", "WITHOUT_B"))
    return parser


def steps(maps, every, fitted, only=None):
    """By name, each method's step, and one for any other method from all of them together."""
    crowns = crowns_over(maps, every)
    tables = sized(crowns, fitted), sized(crowns, fitted, abroad=True)
    members = {mapping.step: [mapping.step] for mapping in every}
    for mapping in every:
        members.setdefault(step_name(ANY_METHOD, mapping.height_cell), []).append(mapping.step)
    return {
        name: fit_step(*(Cases(table[table["step"].isin(own)]) for table in tables))
        for name, own in members.items()
        if only is None or name in only
    }


def main():
    given = arguments(__doc__).parse_args()
    maps, every = Maps(given.build / "stands"), mappings(given.detector)
    unseen = mappings(given.detector, given.folds)
    pairs, urban = paired(maps, [own for own in unseen if own.height_cell < 1]), city_trees().fit()
    fitted = Pairs(pairs, without).fit()
    replace(neon_trees().fit(), **fitted).save(BUNDLED / "allometry.model")
    # A city tree's diameter follows its crown more steeply, so the forest's widening would make it too thick.
    in_open = {"widening": Pairs(pairs[pairs["in_open"]], lambda _: urban).fit()["widening"]}
    replace(urban, **fitted | in_open).save(BUNDLED / "allometry-urban.model")
    fits = steps(maps, every, fitted)
    if given.folds:
        for name, own in steps(maps, unseen, fitted, {own.step for own in unseen if own.unseen}).items():
            fast = name.replace(Detector.name, FastDetector.name)
            fits[name] = replace(fits[name], site_sd=own.site_sd, foreign_sd=own.foreign_sd)
            fits[fast] = fits[fast].as_doubtful_as(own)
    settings = {own.step: {k: v for k, v in own.method.describe().items() if k not in UNSETTLING} for own in every}
    content = {
        "steps": {name: {"settings": settings.get(name, {}), "fit": asdict(fit)} for name, fit in fits.items()},
        "plots": {total: asdict(prior) for total, prior in fit_priors(canopies(maps)).items()},
    }
    STANDS_FILE.write_text(json.dumps(content, indent=1) + "\n")
    print(fitted, in_open, *(f"{name}: {fit}" for name, fit in fits.items()), content["plots"], sep="\n")


if __name__ == "__main__":
    main()
