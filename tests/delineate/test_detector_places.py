"""The bundled detector on simulated ground of the kinds that users bring."""

import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from helpers import assert_same_trees, crowns_in, read_raster, write_raster
from hypothesis import given
from hypothesis import strategies as st

from crownmap import classify_crowns, delineator, find_crowns, map_trees, open_run, open_scenes
from crownmap.delineate.detector import detection
from crownmap.delineate.detector.blocks import blocks_of
from crownmap.delineate.detector.layout import CANOPY
from crownmap.delineate.detector.running import run_network
from crownmap.scene.grid import area
from crownmap.score.matching import point_detections

WEST, NORTH = 500_000, 4_000_200
DETECTOR = delineator()


def tops_of(crowns):
    return crowns[["top_x", "top_y"]].to_numpy()


def planted(path, spacing, radius, height, pixel, big_tree=False):
    """A canopy model of 8 by 8 cones, and their places."""
    random = np.random.default_rng(0)
    places = (np.indices((8, 8)).reshape(2, -1).T + 1) * spacing + random.normal(0, 0.03 * spacing, (64, 2))
    x, y = np.meshgrid(*[np.arange(pixel / 2, 9 * spacing + 14 * big_tree, pixel)] * 2)
    out = np.hypot(x - places[:, 0, None, None], y - places[:, 1, None, None]) / radius
    heights = np.where(out < 1, height * random.uniform(0.9, 1.1, (64, 1, 1)) * (1 - 0.7 * out), 0).max(axis=0)
    if big_tree:
        places = np.vstack([places, [9 * spacing + 7] * 2])
        out = np.hypot(x - places[-1, 0], y - places[-1, 1]) / 4
        heights = np.where(out < 1, 18 - 6 * out**2, heights)
    write_raster(path, heights[None].astype(np.float32), Affine(pixel, 0, WEST, 0, -pixel, NORTH))
    return places * [1, -1] + [WEST, NORTH]


def assert_all_found(places, crowns, within):
    found = (point_detections(places, tops_of(crowns), within) >= 0).sum()
    assert found >= 0.95 * len(places)
    assert len(crowns) - found <= 0.03 * len(places)


@pytest.mark.parametrize("planting", [(4, 1.6, 3.5, 0.5), (2.2, 1, 3.5, 0.25), (1.2, 0.55, 2.6, 0.1)])
def test_orchards_and_young_plantations_need_no_option(tmp_path, planting):
    places = planted(tmp_path / "chm.tif", *planting)
    assert_all_found(places, find_crowns(tmp_path / "chm.tif"), planting[0] / 3)


def test_a_lower_least_height_finds_saplings_beside_a_tall_tree(tmp_path):
    places = planted(tmp_path / "chm.tif", 2, 0.45, 1.1, 0.1, big_tree=True)
    assert len(find_crowns(tmp_path / "chm.tif")) == 1
    map_trees(tmp_path / "chm.tif", tmp_path / "run", min_height=0.5, outlines=True, species=False)
    crowns = crowns_in(tmp_path / "run/crowns.gpkg")
    assert_all_found(places, crowns, 0.7)
    assert crowns["height_m"].median() == pytest.approx(1.1, abs=0.15)
    assert crowns.union_all().area == pytest.approx(crowns.area.sum())


@given(st.lists(st.floats(0, 900), min_size=4, max_size=4, unique=True))
def test_blocks_share_out_the_ground_once(corners):
    (west, east), (south, north) = sorted(corners[:2]), sorted(corners[2:])
    blocks = blocks_of((west, south, east, north), (0, 0, 900, 900))
    assert sum(map(area, blocks)) == pytest.approx((east - west) * (north - south))
    assert all(max(block[2] - block[0], block[3] - block[1]) < 200.001 for block in blocks)


def test_any_tile_size_gives_the_very_same_trees(large, tmp_path):
    strip = np.tile(large.stand.chm()[None, :40], (1, 1, 4))
    path = write_raster(tmp_path / "chm.tif", strip, Affine(1, 0, WEST + 130, 0, -1, NORTH + 15))
    whole = find_crowns(path, outlines=True, tile_size=1000)
    assert_same_trees(whole, find_crowns(path, outlines=True, tile_size=170))
    assert len(shapely.STRtree(shapely.points(tops_of(whole))).query(whole.geometry, "contains")[0]) == len(whole)


def test_heights_moved_by_half_a_cell_give_the_trees_moved(small, tmp_path):
    first, second = (
        find_crowns(
            write_raster(
                tmp_path / f"{shift}.tif", small.stand.chm()[None], Affine(1, 0, WEST + shift, 0, -1, NORTH + shift)
            )
        )
        for shift in (0, 0.5)
    )
    np.testing.assert_allclose(*(np.sort(tops, axis=0) for tops in (tops_of(first) + 0.5, tops_of(second))), atol=0.02)


@pytest.mark.parametrize("sensor", ["rgb", "chm"])
def test_cover_is_that_of_the_exported_canopy_however_few_crowns_there_are(small, tmp_path, sensor):
    strict = delineator(threshold=0.95)
    summary = map_trees(small.files[sensor], tmp_path, method=strict, export="canopy", species=False)["summary"]
    (mask,), tall = read_raster(tmp_path / "canopy.tif")[0], small.stand.chm() >= 2
    assert summary["trees"] < 3
    assert summary["canopy_cover"] == pytest.approx(mask.mean(), abs=1e-3)
    assert (mask == tall).mean() > (0.8 if sensor == "rgb" else 0.999)


def test_found_and_given_crowns_are_described_alike(small, tmp_path):
    map_trees(small.folder, tmp_path)
    crowns, stored = crowns_in(tmp_path / "crowns.gpkg"), pd.read_parquet(tmp_path / "descriptions.parquet")
    assert sorted(stored["indvdID"]) == sorted(crowns["indvdID"])
    stored = stored.set_index("indvdID").loc[crowns["indvdID"]]
    given = DETECTOR.descriptions(open_scenes(small.folder)[0], crowns.bounds.to_numpy())
    np.testing.assert_allclose(given, stored, atol=0.02)
    assert set(stored) < set(classify_crowns(small.files["chm"], crowns[["indvdID", "geometry"]]).features)
    assert stored.std().mean() > 0.1


def test_a_box_beyond_the_data_has_no_description(small):
    (scene,) = open_scenes(small.files["rgb"])
    boxes = np.tile(scene.bounds[:2], 2) + np.array([[5, 5, 9, 9], [-30, 5, -26, 9], [900, 5, 904, 9]])
    assert np.isfinite(DETECTOR.descriptions(scene, boxes)).all(axis=1).tolist() == [True, False, False]


def test_colour_infrared_finds_about_as_many_trees_as_colour(data):
    folder = data / "faults/colour-infrared"
    scenes = open_scenes(folder / "clean"), open_scenes(folder / "input", bands="nir,red,green")
    clean, infrared = (find_crowns(own) for own in scenes)
    assert len(infrared) == pytest.approx(len(clean), rel=0.25)


def test_a_small_plot_has_the_same_trees_wherever_it_lies(small, tmp_path):
    picture, found = read_raster(small.files["rgb"])[0][:, :200, :200], []
    for shift in (0, 1, 2.5):
        path = tmp_path / f"{shift}_rgb.tif"
        write_raster(path, picture, Affine(0.1, 0, WEST + shift, 0, -0.1, NORTH - shift))
        found.append(np.sort(find_crowns(path)["score"]))
    assert len(found[0]) > 2
    assert found[1] == pytest.approx(found[0])
    assert found[2] == pytest.approx(found[0])


@pytest.mark.parametrize("shift", [0, 0.3, 0.46, 0.7])
def test_the_rim_of_a_picture_is_not_taken_for_open_ground(tmp_path, monkeypatch, shift):
    def all_canopy(graphs, layers):
        output, described = run_network(graphs, layers)
        output[CANOPY] = 5
        return output, described

    monkeypatch.setattr(detection, "run_network", all_canopy)
    picture = np.random.default_rng(0).integers(40, 160, (3, 200, 200), np.uint8)
    write_raster(tmp_path / "rgb.tif", picture, Affine(0.1, 0, WEST + shift, 0, -0.1, NORTH - shift))
    map_trees(tmp_path / "rgb.tif", tmp_path / "run", species=False, workers=1)
    assert open_run(tmp_path / "run").stand["canopy_cover"] == 1
