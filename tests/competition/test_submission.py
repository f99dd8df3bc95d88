import shutil

import geopandas as gpd
import pandas as pd
import pytest
from helpers import copy_plots, read_raster, write_raster
from planted import write_orchard

import crownmap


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
    said = cli("submit", tmp_path / "test", "--out", tmp_path / "out").err
    assert all(words in said for words in ("no flora was used", "HARV", "outside imagery"))
    field = pd.read_csv(data / "idtrees/train/Field/train_data.csv")
    assert set(pd.read_csv(tmp_path / "out/task2_submission.csv")["taxonID"]) == {*field["taxonID"], "Other"}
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


def test_classes_that_the_competition_lacks_are_submitted_as_other(tmp_path):
    files, trees = write_orchard(tmp_path / "test/task2/RemoteSensing", ["Acer rubrum", "Picea abies"] * 8)
    crownmap.write_crowns(trees[["indvdID", "geometry"]][8:], tmp_path / "test/task2/ITC/test.shp")
    model = crownmap.train_species(files, crowns=trees[:8])
    with pytest.warns(crownmap.CrownmapWarning, match="not the competition's.*PIAB"):
        crownmap.submit(tmp_path / "test", tmp_path / "out", species_model=model, id_column="ID")
    table = pd.read_csv(tmp_path / "out/task2_submission.csv").pivot(index="ID", columns="taxonID")["probability"]
    assert table.sum(axis=1).to_numpy() == pytest.approx(1)
    assert table.idxmax(axis=1).tolist() == ["ACRU", "Other"] * 4


def test_boxes_take_the_id_column_of_the_organisers_program(small, tmp_path, cli):
    (folder := tmp_path / "test/task1/RemoteSensing").mkdir(parents=True)
    shutil.copy(small.files["chm"], folder)
    arguments = "submit", tmp_path / "test", "--out", tmp_path / "out", "--method", "silva2016", "--id-column"
    assert "indvdID or ID" in cli(*arguments, "tag", status=1).err
    cli(*arguments, "ID")
    boxes, shapes = pd.read_csv(tmp_path / "out/delin_subm.csv"), gpd.read_file(tmp_path / "out/delin_subm.shp")
    assert "indvdID" not in {*boxes, *shapes}
    assert list(boxes["ID"]) == list(shapes["ID"]) == list(crownmap.read_crowns(tmp_path / "out")[0]["indvdID"])
