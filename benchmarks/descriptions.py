"""How well the detector's description of a crown tells conifers from broadleaves, at a site left out.

python benchmarks/descriptions.py [MODEL] [--trunk]

With --trunk, the same for the features of the untuned DINOv2, which the descriptions imitate. That needs PyTorch.
"""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path

import crown_sets as sets
import numpy as np
import pandas as pd
from measuring import DATA, HERE
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import crownmap
from crownmap.flora.taxonomy import CONIFER_GENERA
from crownmap.scene.grid import Grid

CORNERS = ["left_cm", "bottom_cm", "right_cm", "top_cm"]


def plots(folder):
    """Each pictured plot, with the boxes of its living, unshaded stems."""
    stems = pd.read_parquet(DATA / "inventory/neon-crown-stems.parquet")
    stems = stems[stems["plantStatus"].str.startswith("Live", na=False) & (stems["box_m"] >= 2)]
    stems = stems[~stems["canopyPosition"].isin(["Full shade", "Mostly shaded"])]
    for plot, own in stems.groupby("plotID"):
        if scene := sets.with_both(plot, own["year"].iloc[0], 32600 + int(own["zone"].iloc[0]), folder):
            boxes = own[CORNERS].to_numpy() / 100
            inside = ((boxes[:, :2] >= scene.bounds[:2]) & (boxes[:, 2:] <= scene.bounds[2:])).all(axis=1)
            if inside.any():
                yield scene, boxes[inside], own[inside]


def trunk_features():
    sys.path.insert(0, str(HERE.parent))
    import torch

    from recipes.detector import lessons, trunk

    transformer = trunk.Transformer.pretrained(lessons.published(HERE, trunk.NAME))

    @torch.no_grad()
    def features(scene, boxes):
        squares = Grid(*sets.corner_of(scene), 2.0, 20, 20)
        colour = torch.from_numpy(scene.read_rgb(squares.split(trunk.PATCH))).nan_to_num(0.4)
        seen = trunk.as_map(transformer(colour[None]))[0].numpy()
        return [seen[:, top:bottom, left:right].mean((1, 2)) for left, top, right, bottom in squares.spans(boxes)]

    return features


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?")
    parser.add_argument("--trunk", action="store_true")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    detector = crownmap.delineator(model=given.model)
    readers = {
        "Descriptions from RGB": lambda scene, boxes: detector.descriptions(scene.only(["rgb"]), boxes),
        "Descriptions from points": lambda scene, boxes: detector.descriptions(scene.only(["las"]), boxes),
        "Descriptions from both": detector.descriptions,
    } | ({"The trunk's own features": trunk_features()} if given.trunk else {})
    with tempfile.TemporaryDirectory() as folder:
        known = list(plots(Path(folder)))
        stems = pd.concat(own for _, _, own in known)
        conifer = stems["scientificName"].str.split().str[0].isin(CONIFER_GENERA)
        print(f"{len(stems)} trees at {stems['siteID'].nunique()} sites. A constant guess has balanced accuracy 0.5.")
        for name, read in readers.items():
            features = np.nan_to_num(np.vstack([read(scene, boxes) for scene, boxes, _ in known]).astype(float))
            model = make_pipeline(StandardScaler(), LogisticRegression(C=0.02, class_weight="balanced", max_iter=500))
            guessed = cross_val_predict(model, features, conifer, groups=stems["siteID"], cv=LeaveOneGroupOut())
            print(f"{name}: {balanced_accuracy_score(conifer, guessed):.3f}", flush=True)


if __name__ == "__main__":
    main()
