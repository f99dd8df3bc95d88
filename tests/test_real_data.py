"""The competition's plots and users' own files. Nothing here scores a bundled model on its training plots."""

import shutil

import geopandas as gpd
import pandas as pd
import pytest
from helpers import crowns_in, f1, read_raster, write_raster

import crownmap
from crownmap.score.folds import bootstrap
from crownmap.workflows.benchmark.crowns import splits
from crownmap.workflows.dataset import annotated_plots, plot_folds
from crownmap.workflows.training import plot_labels


@pytest.fixture(scope="module")
def plots(data):
    return annotated_plots(crownmap.open_scenes(data / "idtrees/train/RemoteSensing", join=False), None)


def test_the_training_set_is_read_with_its_quirks(plots):
    assert len(plots) == 83  # OSBS_35 repeats OSBS_16, and MLBS_7 has no boxes
    assert {(plot.scene.crs, plot.scene.sensors) for plot in plots} == {("EPSG:32617", ("rgb", "hsi", "chm", "las"))}
    assert sum(len(plot.crowns) for plot in plots) == 1174
    labels = plot_labels(plots, None)
    assert (len(labels), labels["taxonID"].nunique(), labels["dead"].sum()) == (1057, 33, 53)
    assert max(plot.scene.read_height(plot.scene.grid(0.5)).max() for plot in plots[:46]) < 40  # noise lies higher


def test_no_split_trains_near_what_it_scores(data, plots):
    extra = annotated_plots(crownmap.open_scenes(data / "other-sites/boxes/OSBS", join=False), None)
    for split in splits(plots, plot_folds(plots, data / "idtrees/folds.csv"), [extra]):
        assert min(a.scene.footprint.distance(b.scene.footprint) for a in split.train for b in split.test) > 60


def copy_plots(data, folder, names):
    for name in names:
        for file in (data / "idtrees/train/RemoteSensing").glob(f"*/{name}.*"):
            (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / file.parent.name / file.name)


def test_a_submission_spans_two_zones(data, plots, tmp_path, cli):
    crowns = {plot.scene.name: plot.crowns for plot in plots}
    for task in ("task1", "task2"):
        folder = tmp_path / "test" / task / "RemoteSensing"
        copy_plots(data, folder, ["MLBS_1", "OSBS_1"])
        for sensor in ("RGB", "HSI", "CHM"):
            bands, transform, _ = read_raster(data / f"idtrees/train/RemoteSensing/{sensor}/OSBS_2.tif")
            write_raster(folder / sensor / "TALL_1.tif", bands, transform, "EPSG:32616")
    (tmp_path / "test/task2/ITC").mkdir()
    given = {
        "MLBS": crowns["MLBS_1"],
        "OSBS": crowns["OSBS_1"],
        "TALL": crowns["OSBS_2"].set_crs(32616, allow_override=True),
    }
    for site, table in given.items():
        table[["indvdID", "geometry"]].to_file(tmp_path / f"test/task2/ITC/test_{site}.shp")
    cli("submit", tmp_path / "test", "--out", tmp_path / "out")
    boxes, shapes = pd.read_csv(tmp_path / "out/delin_subm.csv"), gpd.read_file(tmp_path / "out/delin_subm.shp")
    assert dict(zip(boxes["plotID"], boxes["epsg"])) == {"MLBS_1": 32617, "OSBS_1": 32617, "TALL_1": 32616}
    assert (shapes.crs, list(shapes["epsg"])) == (None, list(boxes["epsg"]))
    assert shapes[shapes["epsg"] == 32616].intersects(given["TALL"].union_all().envelope.buffer(20)).all()
    sums = pd.read_csv(tmp_path / "out/task2_submission.csv").groupby("indvdID")["probability"].sum()
    assert set(sums.index) == {tree for table in given.values() for tree in table["indvdID"]}
    assert sums.to_numpy() == pytest.approx(1)
    scores = crownmap.score_crowns(
        tmp_path / "out/delin_subm.shp", list(given.values()), tmp_path / "test/task1"
    ).summary()
    assert set(scores["sites"]) == set(given)


def test_benchmarks_write_their_tables_and_resume(data, tmp_path, cli, monkeypatch):
    # Few draws keep the test quick.
    monkeypatch.setattr(
        "crownmap.workflows.benchmark.transfer.bootstrap",
        lambda measure, blocks, draws: bootstrap(measure, blocks, draws=5),
    )
    copy_plots(data, tmp_path / "set/RemoteSensing", [f"{site}_{n}" for site in ("MLBS", "OSBS") for n in (1, 2, 3)])
    for name in ("ITC", "Field"):
        shutil.copytree(data / "idtrees/train" / name, tmp_path / "set" / name, copy_function=shutil.copyfile)
    (tmp_path / "folds.csv").write_text(
        "plot;fold\n" + "".join(f"{s}_{n};{n % 2}\n" for s in ("mlbs", "OSBS") for n in (1, 2, 3))
    )
    shared = tmp_path / "set", "--out", tmp_path / "out", "--folds", tmp_path / "folds.csv", "--steps", 2
    cli("benchmark", "crowns", *shared)
    table = pd.read_csv(tmp_path / "out/crowns.csv")
    assert set(table["method"]) == {"detector", "silva2016", "dalponte2016", "watershed"}
    assert set(table.query("trial == 'unseen site'")["site"]) == {"MLBS", "OSBS"}
    assert {"all", "RGB", "LiDAR"} <= set(table["sensors"])
    cli(
        "benchmark",
        "species",
        *shared,
        "--method",
        "crownmap",
        "--chain",
        "--spectra",
        data / "other-sites/spectra.csv",
    )
    first, kept = (
        pd.read_csv(tmp_path / "out/species.csv"),
        {f: f.stat().st_mtime_ns for f in (tmp_path / "out/kept").iterdir()},
    )
    assert (first["accuracy_low"] <= first["accuracy_high"]).all()
    chain = pd.read_csv(tmp_path / "out/chain.csv").iloc[0]
    assert chain["found_and_named"] <= chain["found"] < 1
    transfer = pd.read_csv(tmp_path / "out/transfer.csv").set_index(["trial", "answer", "measure"])["value"]
    assert transfer["other sites' spectra", "always Other", "accuracy, known taxa"] == 0
    cli("benchmark", "species", *shared, "--method", "crownmap")
    assert {file: file.stat().st_mtime_ns for file in (tmp_path / "out/kept").iterdir()} == kept
    pd.testing.assert_frame_equal(first, pd.read_csv(tmp_path / "out/species.csv"))


@pytest.mark.parametrize(
    ("pattern", "least", "most"),
    [
        ("*BART*image*", 100, 500),
        ("*BART*CHM*", 100, 500),
        ("*BART*", 100, 500),
        ("*HARV*image*", 20, 90),
        ("*HARV*reflectance*", 10, 90),
        ("*HARV*", 20, 90),
        ("SJER_052.tif", 4, 30),
        ("SJER_052.laz", 4, 30),
        ("SJER_052_CHM.tif", 4, 30),
        ("SJER_052_hyper*", 3, 40),
        ("SJER_052*.[tl]*", 4, 30),
        ("SJER_reflectance*", 0, 30),
        ("OSBS_006.laz", 200, 800),
        ("OSBS_dense*", 10, 150),
        ("MixedConifer.laz", 150, 300),
    ],
)
def test_users_files_map(data, tmp_path, cli, pattern, least, most):
    cli("run", *(data / "formats").glob(pattern), "--out", tmp_path)
    crowns = crowns_in(tmp_path / "crowns.gpkg")
    assert least <= len(crowns) <= most
    assert not (crowns["height_m"] > 45).any()


def test_the_points_and_the_raster_of_one_plot_give_the_same_trees(data):
    points, raster = (crownmap.find_crowns(data / "formats" / name) for name in ("SJER_052.laz", "SJER_052_CHM.tif"))
    assert f1(raster, points) > 0.6


def test_a_tile_with_undeclared_nan(data):
    (scene,) = crownmap.open_scenes(data / "formats/NEON_D16_ABBY_DP3_559000_5070000_CHM.tif")
    whole, tiled = (crownmap.find_crowns(scene, method="dalponte2016", tile_size=size) for size in (1000, 170))
    assert 5000 < len(whole) < 30_000
    assert whole["height_m"].max() == pytest.approx(50.74)
    assert sorted(zip(whole["indvdID"], whole["area_m2"])) == sorted(zip(tiled["indvdID"], tiled["area_m2"]))
