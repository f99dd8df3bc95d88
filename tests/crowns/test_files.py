from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest
import shapely

from crownmap import CrownmapWarning, read_crowns, write_crowns
from crownmap.crowns.labels import tree_labels
from crownmap.crowns.writing import OUTPUT_SUFFIXES


@pytest.mark.parametrize("suffix", OUTPUT_SUFFIXES)
def test_every_format_reads_back_in_each_crs(small, tmp_path, suffix):
    trees = small.stand.trees.assign(indvdID="=" + small.stand.trees["indvdID"])
    write_crowns([trees, trees.set_crs(32616, allow_override=True)], tmp_path / f"c{suffix}")
    tables = {table.crs.to_epsg(): table for table in read_crowns(tmp_path)}
    assert set(tables) == {32616, 32617}
    for table in tables.values():
        for column in ("indvdID", "scientificName", "height_m"):
            assert list(table[column]) == list(trees[column])
        assert table.bounds.to_numpy() == pytest.approx(trees.bounds.to_numpy(), abs=1e-6, rel=0)


@pytest.mark.parametrize("suffix", OUTPUT_SUFFIXES)
def test_no_crowns_make_a_valid_file(small, tmp_path, suffix):
    write_crowns(small.stand.trees[:0], tmp_path / f"c{suffix}")
    assert [len(table) for table in read_crowns(tmp_path / f"c{suffix}")] == [0]


@pytest.mark.parametrize("suffix", OUTPUT_SUFFIXES)
def test_every_column_of_a_run_keeps_its_values(tmp_path, suffix):
    (crowns,) = read_crowns(Path(__file__).parents[1] / "formats/run-1/crowns.gpkg")
    crowns["dead_probability"] = 0.25
    write_crowns(crowns, tmp_path / f"c{suffix}")
    (again,) = read_crowns(tmp_path / f"c{suffix}")
    columns = crowns.columns.drop("geometry")
    pd.testing.assert_frame_equal(again[columns], crowns[columns], check_dtype=False)


def test_odd_shapes_and_ids(tmp_path):
    bow_tie = shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])
    shapes = [bow_tie, shapely.box(0, 0, 1, 1) | shapely.box(5, 5, 6, 6), None, shapely.box(8, 8, 10, 10)]
    gpd.GeoDataFrame({"Id": [7, 8, 9, None]}, geometry=shapes, crs=32617).to_file(tmp_path / "c.shp")
    with pytest.warns(CrownmapWarning, match="1 of 4 shapes"):
        (crowns,) = read_crowns(tmp_path / "c.shp")
    assert list(crowns["indvdID"]) == ["7", "8", "T32617_90_90"]
    assert list(crowns.area) == [2, 2, 4]


def test_labels_are_merged_and_conflicts_counted():
    rows = pd.DataFrame(
        {
            "indvdID": ["a", "a", "b", "b", "c", "d"],
            "taxonID": ["acru", "ACRU", "ACRU", "QURU", "Pinus taeda", ""],
            "plantStatus": ["Live,  other damage", "Standing dead", "", "", "Live", ""],
        }
    )
    with pytest.warns(CrownmapWarning, match="1 trees have conflicting labels"):
        labels = tree_labels(rows)
    assert labels.to_dict("index") == {
        "a": {"taxonID": "ACRU", "dead": 1, "scientificName": ""},
        "c": {"taxonID": "Pinus taeda", "dead": 0, "scientificName": "Pinus taeda"},
    }
