import geopandas as gpd
import pandas as pd
import pytest
from helpers import copy_plots, read_raster, write_raster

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
