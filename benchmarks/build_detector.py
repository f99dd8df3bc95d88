"""Rebuild the starting network and the bundled detector, and two detectors that each never saw three scored sites.

python benchmarks/build_detector.py FOLDER [STAGE]...        about three hours on one core

Each stage is kept in FOLDER as STAGE.model, and is not built again. Copy start.model and crowns.model from there to
src/crownmap/models/bundled. The first stage is the recipe of release 0.1.0's start.model, and the shipped models
descend from that very file: put it in FOLDER as simulated.model to do the same.
Set CROWNMAP_BFLOAT16=1 on a GPU or a processor that has that type, to train faster.
"""

import os
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import crown_data as data
import numpy as np
import torch
from quantising import quantised

from crownmap.delineate.detector.batches import Mixture
from crownmap.delineate.detector.calibration import calibrate
from crownmap.delineate.detector.fitting import calibrated_detector
from crownmap.delineate.detector.manifest import Manifest
from crownmap.delineate.detector.network import CrownNetwork
from crownmap.delineate.detector.rendering import simulated_examples
from crownmap.delineate.detector.running import FAST_GRAPH, GRAPH
from crownmap.delineate.detector.training import fit_network
from crownmap.models.file import ModelFile, read_model
from crownmap.models.resnet import pretrained_weights

BACKBONE = "timm/resnet18.a1_in1k"
SITE_FOLDS = {"without-a": ("ABBY", "BLAN", "JERC"), "without-b": ("BART", "CLBJ", "NIWO")}
STEP_PIXELS = 131_072
CALIBRATION_PIXELS = 8_000_000
RATE = 5e-3
BFLOAT16 = bool(os.environ.get("CROWNMAP_BFLOAT16"))
INVENTED = 0.25  # the share of NEON's images that are shown with invented heights
neon, naip, drawn = cache(data.neon_examples), cache(data.naip_examples), cache(data.drawn_examples)
forests = cache(simulated_examples)


def neon_groups(share, without=(), graph=None):
    """Sites weigh by the root of their images. With a network's `graph`, some get invented heights."""
    sites = [examples for site, examples in neon().items() if site not in without]
    shares = np.sqrt([len(examples) for examples in sites])
    groups = list(zip(sites, share * shares / shares.sum()))
    if graph is None:
        return groups
    random = np.random.default_rng(0)
    invented = [
        ([data.with_invented_heights(one, graph, random) for one in examples if one.labels.complete], INVENTED * own)
        for examples, own in groups
    ]
    return [(examples, (1 - INVENTED) * own) for examples, own in groups] + invented


def trained(origins, groups, **settings):
    """The mean of the origins' networks, trained further; and the plots that it has then seen."""
    network, weights = CrownNetwork(), [CrownNetwork.of(model.blobs[GRAPH]).state_dict() for model in origins]
    network.load_state_dict({name: sum(one[name] for one in weights) / len(weights) for name in weights[0]})
    fit_network(network, Mixture.of(groups, STEP_PIXELS), bfloat16=BFLOAT16, **settings)
    plots = {plot for model in origins for plot in model.manifest.get("training_plots", ())}
    return network.to_graph(), sorted((plots | {one.plot for examples, _ in groups for one in examples}) - {""})


def pretraining(graph, plots, steps):
    manifest = {"task": "pretraining", "backbone": BACKBONE, "steps": steps, "training_plots": plots}
    return ModelFile(manifest, blobs={GRAPH: graph})


def detector(graph, plots, groups, sensors, origin, steps):
    """Calibrated on the real patches that it trained on."""
    examples = [one for own, _ in groups for one in own if not one.simulated]
    crowns = round(sum(one.labels.trust.sum() for one in examples if not one.invented_heights))
    manifest = Manifest(
        sensors, 0, 2, training_plots=tuple(plots), training_crowns=crowns, started_from=origin.digest(), steps=steps
    )
    fast = quantised(graph, examples)
    model = calibrated_detector(graph, manifest, calibrate(fast, examples, CALIBRATION_PIXELS)).model
    return ModelFile(model.manifest, blobs={GRAPH: graph, FAST_GRAPH: fast})


def simulated(_):
    torch.manual_seed(1000)
    network, steps = CrownNetwork(), 7000
    network.load_state_dict(pretrained_weights(BACKBONE), strict=False)
    mixture = Mixture.of([(forests(1600, 1000), 1)], 82_000)
    fit_network(network, mixture, steps=steps, rate=RATE, seed=1000, normalising_steps=steps * 9 // 10)
    return pretraining(network.to_graph(), [], steps)


def other_sites(stage):
    """None of the six scored sites, so that both folds of them can branch from here."""
    without = [site for sites in SITE_FOLDS.values() for site in sites]
    groups, steps = [*neon_groups(0.52, without), (naip("train"), 0.36), (forests(300, 2000), 0.12)], 1500
    return pretraining(*trained([stage("simulated")], groups, steps=steps, rate=RATE, seed=0, cooling=1e-9), steps)


def without_sites(stage, name, seed):
    groups, steps = [*neon_groups(0.72, SITE_FOLDS[name]), (naip("train"), 0.2), (forests(300, 2000), 0.08)], 900
    graph, plots = trained([stage("other-sites")], groups, steps=steps, rate=RATE, seed=seed)
    return detector(graph, plots, groups, ("rgb",), stage("other-sites"), steps)


def start(stage):
    """Everything but OSBS and MLBS, where IDTReeS lies, and YELL and SOAP, on which the recipe was chosen."""
    origins, steps = [stage(name) for name in SITE_FOLDS], 4600
    groups = [
        *neon_groups(0.63, graph=origins[0].blobs[GRAPH]),
        (drawn("other-sites/boxes/SJER"), 0.03),
        (naip("train"), 0.27),
        (forests(300, 2000), 0.07),
    ]
    return pretraining(*trained(origins, groups, steps=steps, rate=RATE, seed=3, cooling=0.75), steps)


def everything(origin):
    return [
        (drawn("idtrees/train"), 0.17),
        (drawn("other-sites/boxes/OSBS"), 0.06),
        (drawn("other-sites/boxes/SJER"), 0.03),
        (drawn("other-sites/boxes/unreferenced"), 0.04),
        *neon_groups(0.42, graph=origin.blobs[GRAPH]),
        (data.self_labelled_examples(origin.blobs[GRAPH]), 0.02),
        (naip("train"), 0.22),
        (forests(300, 2000), 0.04),
    ]


def all_sites(stage):
    origin, steps = stage("start"), 1800
    return pretraining(*trained([origin], everything(origin), steps=steps, rate=RATE / 2, seed=4), steps)


def crowns(stage):
    """So far few windows had no colour, and LiDAR or reflectance alone lag behind. Here they get two fifths."""
    origin, steps = stage("all-sites"), 500
    groups, idtrees = everything(origin), drawn("idtrees/train")
    colourless = [
        ([replace(one, colour=None, spectral=None) for one in idtrees], 0.35),
        ([replace(one, colour=None) for one in drawn("other-sites/boxes/OSBS")], 0.13),
        ([replace(one, colour=None, heights=None) for one in idtrees], 0.12),
        ([replace(one, colour=None) for one in idtrees], 0.07),
    ]
    graph, plots = trained([origin], groups + colourless, steps=steps, rate=RATE / 2, seed=5)
    return detector(graph, plots, groups, ("chm", "hsi", "las", "rgb"), origin, steps)


STAGES = {
    "simulated": simulated,
    "other-sites": other_sites,
    "without-a": lambda stage: without_sites(stage, "without-a", 1),
    "without-b": lambda stage: without_sites(stage, "without-b", 2),
    "start": start,
    "all-sites": all_sites,
    "crowns": crowns,
}


def main(folder, *names):
    def stage(name):
        path = Path(folder, f"{name}.model")
        if not path.exists():
            STAGES[name](stage).save(path)
        return read_model(path, "crowns" if name in ("crowns", *SITE_FOLDS) else "pretraining")

    torch.set_flush_denormal(True)
    for name in names or ["crowns"]:
        stage(name)


if __name__ == "__main__":
    main(*sys.argv[1:])
