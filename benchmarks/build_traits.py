"""Rebuild the model of leaf type and dead crowns, and print its figures on held-out sites.

python benchmarks/build_traits.py [OUT]        about 10 minutes on one core
"""

import sys

import numpy as np
import torch
from traits import figures
from traits.canopies import simulated_profiles
from traits.examples import all_examples, idtrees_profiles, inventory_trees
from traits.fitting import chip_scores, fit_dead, fit_height, fit_leaf, profile_scores

from crownmap.classify.traits.model import DEAD, HEIGHT, LEAF, Calibration, TraitModel, log_ratios
from crownmap.classify.traits.views import CHIP_PIXELS, PROFILE_COLUMNS
from crownmap.models.file import BUNDLED
from crownmap.models.onnx_graph import export_graph

LEAF_STEPS, DEAD_STEPS, HEIGHT_STEPS, STANDS_PER_SITE = 900, 700, 1500, 60
PIXELS_M = [0.2, 0.4, 0.6, 1.0]
# Each fold has a large mixed site, conifer sites and broadleaf ones. The other sites are dealt out in turn.
FOLDS = (
    ("BART", "ABBY", "MLBS", "SJER", "HEAL", "GUAN", "YELL"),
    ("HARV", "DEJU", "JERC", "LENO", "BLAN", "MOAB", "SRER", "WREF"),
    ("OSBS", "NIWO", "CLBJ", "GRSM", "LAJA", "SERC", "UKFS"),
)


def folds_of(sites):
    folds = {site: fold for fold, own in enumerate(FOLDS) for site in own}
    folds |= {site: turn % len(FOLDS) for turn, site in enumerate(sorted(set(sites) - set(folds)))}
    return sites.map(folds)


def held_out_scores(fit, steps, taught, scored):
    """(pixel size, crown) scores, each from a network that saw nothing of the crown's site."""
    scores = np.zeros((len(PIXELS_M), len(scored.table)))
    for fold in range(len(FOLDS)):
        network, rows = fit(taught[taught.table["fold"] != fold], steps), scored.table["fold"] == fold
        scores[:, rows] = [chip_scores(network, scored[rows], pixel_m) for pixel_m in PIXELS_M]
    return scores


def leaf_figures(name, table, scores, groups):
    sites = figures.within_sites(table, scores)
    print(name, sites.to_string(), sep="\n")
    pooled = figures.with_interval(figures.balanced_accuracy, table["conifer"], scores > 0, table[groups])
    return {name: f"{pooled}; within sites {sites.loc['mean', 'balanced accuracy']:.2f}"}


def colour_figures(table, scores):
    found = {}
    for pixel_m, own in zip(PIXELS_M, scores):
        found |= leaf_figures(f"leaf type from RGB at {pixel_m} m, balanced accuracy", table, own, "site")
    prior, evidence = figures.site_log_odds(table), np.zeros(len(table))
    for rows in (table["fold"].to_numpy() == fold for fold in range(len(FOLDS))):
        evidence[rows] = log_ratios(scores[0, rows], figures.evidence_slope(table[~rows], scores[0, ~rows]))
    before, after = (figures.cross_entropy(table, log_odds) for log_odds in (prior, prior + evidence))
    return found | {"leaf type, cross entropy of the site's shares, then with RGB": f"{before:.3f}, {after:.3f}"}


def dead_line(table, scores):
    """Fitted on the crops, the one set that has both living and dead crowns."""
    rows = (table["source"] == "crops").to_numpy()
    return figures.dead_line(table[rows], scores[rows])


def dead_figures(table, scores):
    called, found = np.zeros(scores.shape, bool), {}
    for rows in (table["fold"].to_numpy() == fold for fold in range(len(FOLDS))):
        for level, own in enumerate(scores):
            slope, offset = dead_line(table[~rows], own[~rows])
            # NAIP is at 60 cm as it stands, so it takes that size's line and is not coarsened again.
            called[level, rows] = slope * np.where(table["source"] == "naip", scores[0], own)[rows] + offset >= 0

    def add(name, measure, source, pixel_m, groups):
        rows = (table["source"] == source).to_numpy()
        own = called[PIXELS_M.index(pixel_m), rows]
        found[name] = figures.with_interval(measure, table["dead"][rows], own, table[groups][rows])

    for pixel_m in PIXELS_M:
        for measure in (figures.f1, figures.precision, figures.recall):
            add(f"dead at {pixel_m} m, {measure.__name__}", measure, "crops", pixel_m, "site")
    for source, pixel_m, groups in (("plots", 0.2, "site"), ("idtrees", 0.2, "plot"), ("naip", 0.6, "plot")):
        add(f"living crowns called dead, {source}", figures.false_alarms, source, pixel_m, groups)
    return found


def graph_of(network, inputs):
    axes = {name: {0: "crown"} for name in (*inputs, "output")}
    return export_graph(network.to(memory_format=torch.contiguous_format), inputs, axes)


def main(out):
    torch.set_num_threads(1)
    examples = all_examples()
    examples.table["fold"] = folds_of(examples.table["site"])
    typed, judged = (examples[examples.table[label].notna()] for label in ("conifer", "dead"))
    field = typed[typed.table["field"]]
    in_idtrees = (field.table["source"] == "idtrees").to_numpy()
    idtrees, trees = field[in_idtrees].table, inventory_trees()

    simulated = simulated_profiles(trees[~trees["siteID"].isin(idtrees["site"])], STANDS_PER_SITE)
    height_network = fit_height(*simulated, HEIGHT_STEPS)
    by_height = profile_scores(height_network, idtrees_profiles())
    by_colour = held_out_scores(fit_leaf, LEAF_STEPS, typed, field)
    by_death = held_out_scores(fit_dead, DEAD_STEPS, judged, judged)
    found = leaf_figures("leaf type from points, balanced accuracy", idtrees, by_height, "plot")
    found |= colour_figures(field.table, by_colour) | dead_figures(judged.table, by_death)

    dead_slope, dead_offset = zip(*(dead_line(judged.table, scores) for scores in by_death))
    calibration = Calibration(
        pixel_m=PIXELS_M,
        leaf_slope=np.minimum.accumulate([figures.evidence_slope(field.table, own) for own in by_colour]).tolist(),
        dead_slope=list(dead_slope),
        dead_offset=list(dead_offset),
        height_slope=figures.evidence_slope(idtrees, by_height),
        unaided_gains=[figures.unaided_gain(field.table, by_colour[0]), figures.unaided_gain(idtrees, by_height)],
        shared_weight=figures.shared_weight(idtrees, by_colour[0, in_idtrees], by_height),
    )
    print(*(f"{name}: {value}" for name, value in found.items()), calibration, sep="\n")
    chips = {"chips": torch.ones(2, 3, CHIP_PIXELS, CHIP_PIXELS), "sides": torch.ones(2, 2)}
    graphs = {
        LEAF: graph_of(fit_leaf(typed, LEAF_STEPS), chips),
        DEAD: graph_of(fit_dead(judged, DEAD_STEPS), chips),
        HEIGHT: graph_of(height_network, {"profiles": torch.ones(2, PROFILE_COLUMNS)}),
    }
    TraitModel(graphs, calibration).to_file({"held_out_sites": found}).save(out)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else BUNDLED / "traits.model")
