import pandas as pd
import pytest

import crownmap
from crownmap.benchmark.crowns import splits
from crownmap.training.plots import annotated_plots, plot_folds


def test_no_split_trains_near_what_it_scores(data, plots):
    extra = annotated_plots(crownmap.open_scenes(data / "other-sites/boxes/OSBS", join=False), None)
    for split in splits(plots, plot_folds(plots, data / "idtrees/folds.csv"), [extra]):
        assert min(a.scene.footprint.distance(b.scene.footprint) for a in split.train for b in split.test) > 100


def test_the_crown_benchmark_writes_its_table(shared, tmp_path, cli):
    cli("benchmark", "crowns", *shared)
    table = pd.read_csv(tmp_path / "out/crowns.csv")
    assert set(table["method"]) == {"detector", "silva2016", "dalponte2016", "watershed"}
    assert set(table.query("trial == 'unseen site'")["site"]) == {"MLBS", "OSBS"}
    assert {"all", "RGB", "LiDAR"} <= set(table["sensors"])


def test_a_given_model_stands_beside_a_rival_on_plots_that_it_never_saw(data, tmp_path, cli):
    plots, rival = data / "neon-plots", data / "peers/deepforest.csv"
    options = ["--model", "bundled", "--rival", rival, "--resolution", 0.1, "--out", tmp_path]
    outcome = cli("benchmark", "crowns", plots, "--crowns", plots / "boxes_complete.csv", *options)
    pooled = pd.read_csv(tmp_path / "crowns.csv").query("site == 'all'").set_index("method")
    assert "29 plots are left out" in outcome.err
    assert list(pooled["true_crowns"]) == [619, 619]
    assert pooled.loc["deepforest", "f1"] == pytest.approx(0.71, abs=0.01)


def test_a_model_is_not_scored_on_its_training_plots(shared, cli):
    assert "learnt from all these plots" in cli("benchmark", "crowns", *shared, "--model", "bundled", status=1).err


def test_each_detector_has_a_benchmark_of_its_own(shared, cli):
    methods = "--method", "detector", "--method", "detector-fast"
    assert "Benchmark each in a folder" in cli("benchmark", "crowns", *shared, *methods, status=1).err
