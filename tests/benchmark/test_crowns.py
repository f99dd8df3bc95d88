import pandas as pd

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


def test_a_model_is_not_scored_on_its_training_plots(shared, cli):
    assert "learnt from all these plots" in cli("benchmark", "crowns", *shared, "--model", "bundled", status=1).err
