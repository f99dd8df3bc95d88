"""What each network learns from, what its thresholds are fitted to, and what it never sees."""

import zlib
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from crownmap.delineate.detector.training.labels import Labels
from recipes.detector import store

# The sites that each lineage never sees. `start` has none of IDTReeS, and the recipe was chosen on what it lacks.
LEFT_OUT = {
    "start": ("OSBS", "MLBS", "YELL", "SOAP"),
    "all": (),
    "without-a": ("ABBY", "BLAN", "JERC", "HARV", "SJER", "SOAP", "ONAQ", "malaysia-oil-palm"),
    "without-b": ("BART", "CLBJ", "NIWO", "WREF", "SCBI", "LENO", "UNDE", "KONZ", "indonesia-oil-palm"),
}
SHARES = {
    "guessed": 0.25,
    "drawn": 0.11,
    "drawn-points": 0.1,
    "volunteer": 0.08,
    "idtrees": 0.08,
    "naip-train": 0.15,
    "indonesia-oil-palm": 0.025,
    "malaysia-oil-palm": 0.025,
    "china-plantation": 0.01,
    "argentina-coast": 0.015,
    "rendered": 0.06,
    "planted": 0.04,
    "built": 0.045,
    "unlabelled": 0.01,
}
SIMULATED = ("rendered", "planted", "built")
CALIBRATING = ("guessed", "drawn", "drawn-points", "idtrees")
HELD_OUT = 10  # one plot in so many is kept for the thresholds
QUILTS = 300


def read_all(folder):
    return [entry for path in sorted(Path(folder, "examples").glob("*.zip")) for entry in store.read(path)]


def is_held(entry):
    in_turn = zlib.crc32(entry.example.plot.encode()) % HELD_OUT == 0
    return entry.kind == "naip-val" or (entry.kind in (*CALIBRATING, "volunteer", "built", "unlabelled") and in_turn)


def learnt(entries, lineage):
    return [one for one in entries if one.site not in LEFT_OUT[lineage] and not is_held(one)]


def calibrating(entries, lineage):
    own = [one for one in entries if one.site not in LEFT_OUT[lineage] and is_held(one)]
    return [one.example for one in own if one.kind in (*CALIBRATING, "naip-val")]


def groups(entries, shares):
    """Within a kind of label, sites weigh by the root of their patches."""
    by_kind = defaultdict(lambda: defaultdict(list))
    for kind, site, example in entries:
        by_kind[kind][site].append(example)
    for kind, sites in by_kind.items():
        total = sum(len(own) ** 0.5 for own in sites.values())
        for own in sites.values():
            yield _quilts(own) if kind == "idtrees" else own, shares[kind] * len(own) ** 0.5 / total


def _quilts(plots):
    """Plots of 20 m, sewn together in fours so that they fill a window."""
    random = np.random.default_rng(0)
    plots = [plot for plot in plots if np.allclose(plot.size, 20) and plot.layer_names == plots[0].layer_names]
    return [_quilt([plots[index] for index in random.integers(len(plots), size=4)]) for _ in range(QUILTS)]


def _quilt(four):
    def sewn(layers):
        return np.block([[layers[0], layers[1]], [layers[2], layers[3]]])

    corners = [(0, 0), (20, 0), (0, 20), (20, 20)]
    boxes = [one.labels.boxes.clip(0, 20) + np.tile(corner, 2) for one, corner in zip(four, corners)]
    firsts = np.cumsum([0, *map(len, boxes)])
    outlines = [np.zeros((1, 80, 80), np.int16) if one.outlines is None else one.outlines for one in four]
    layers = {name: sewn([getattr(one, name) for one in four]) for name in four[0].layer_names}
    layers["outlines"] = sewn([np.where(own, own + first, 0) for own, first in zip(outlines, firsts)]).astype(np.int16)
    return replace(four[0], size=(40.0, 40.0), labels=Labels.drawn(np.vstack(boxes)), **layers)
