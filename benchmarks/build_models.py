"""Rebuild the bundled models, and record in them the cross-validation scores that accuracy.sh wrote.

python benchmarks/build_models.py BENCHMARK_FOLDER
"""

import os
import sys
from pathlib import Path

import pandas as pd

import crownmap
from crownmap.benchmark.crowns import kept_detector
from crownmap.delineate.detector.fitting import FRESH_STEPS
from crownmap.models.file import BUNDLED
from crownmap.training.plots import annotated_plots

DATA = Path(os.environ.get("CROWNMAP_DATA", Path(__file__).parent / "../../shared/data"))
BOXES = ["idtrees/train", *(f"other-sites/boxes/{name}" for name in ("OSBS", "SJER", "unreferenced"))]


def pooled_scores(table, query, names):
    return pd.read_csv(table).query(f"site == 'all' and {query}").iloc[0][names].astype(float).to_dict()


def main(benchmark):
    scenes = [crownmap.open_scenes(DATA / folder, resolution=0.1, join=False) for folder in BOXES]
    detector = kept_detector([plot for own in scenes for plot in annotated_plots(own, None)], benchmark, FRESH_STEPS, 0)
    detector.model.manifest["cross_validation"] = pooled_scores(
        benchmark / "crowns.csv", "method == 'detector' and sensors == 'all'", ["f1", "iou", "rand", "boxes_per_crown"]
    )
    detector.save(BUNDLED / "crowns.model")
    classifier = crownmap.train_species(DATA / "idtrees/train/RemoteSensing")
    classifier.model.manifest["cross_validation"] = pooled_scores(
        benchmark / "species.csv", "method == 'crownmap' and variant.isna()", ["accuracy", "macro_f1", "cross_entropy"]
    )
    classifier.save(BUNDLED / "species.model")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
