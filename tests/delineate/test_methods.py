import pickle
from pathlib import Path

import numpy as np
import pytest
import shapely
from affine import Affine
from helpers import assert_same_trees, crowns_in, f1, split_raster, write_raster
from hypothesis import given
from hypothesis import strategies as st

from crownmap import CrownmapError, delineator, find_crowns
from crownmap.delineate.cells import connected_crowns, trace_outlines
from crownmap.delineate.methods import METHOD_NAMES
from crownmap.scene.grid import Grid

COLUMNS = [
    "indvdID",
    "score",
    "height_m",
    "area_m2",
    "crown_area_m2",
    "diameter_m",
    "top_x",
    "top_y",
    "at_edge",
    "geometry",
]
METHODS = [name for name in METHOD_NAMES if name != "detector-large"]  # which is the default under another name
PLACE = Affine(1, 0, 500_000, 0, -1, 4_000_040)


@pytest.mark.parametrize("method", METHODS)
def test_planted_trees_are_recovered(large, method):
    crowns = find_crowns(large.folder, method=method)
    assert list(crowns.columns) == COLUMNS
    assert f1(large.stand.trees, crowns) > 0.85
    nearest = large.stand.trees.sjoin_nearest(crowns.set_geometry(crowns.centroid))
    assert np.median(abs(nearest["height_m_left"] - nearest["height_m_right"])) < 0.5


@pytest.mark.parametrize("method", METHODS)
def test_outlines_are_valid_and_inside_their_boxes(small, method):
    boxes, outlines = (find_crowns(small.folder, method=method, outlines=wanted) for wanted in (False, True))
    assert list(boxes["indvdID"]) == list(outlines["indvdID"])
    assert outlines.is_valid.all()
    assert boxes.buffer(1e-3).contains(outlines).all()
    assert 0.5 < outlines["area_m2"].sum() / boxes["area_m2"].sum() < 0.9


@pytest.mark.parametrize("method", METHODS)
def test_neither_tiles_nor_files_change_the_trees(large, tmp_path, method):
    files = [large.files["rgb"], large.files["chm"]]
    whole = find_crowns(files, method=method, outlines=True)
    pieces = [piece for file in files for piece in split_raster(file, tmp_path, 3)]
    assert_same_trees(whole, find_crowns(pieces[::-1], method=method, outlines=True, tile_size=47, workers=2))
    assert 0 < whole["at_edge"].mean() < 0.3


@pytest.mark.parametrize("sensors", [["rgb"], ["chm"], ["las"], ["rgb", "hsi"]])
def test_the_detector_takes_any_sensors(large, sensors):
    crowns = find_crowns([large.files[sensor] for sensor in sensors])
    assert f1(large.stand.trees, crowns) > 0.6
    assert crowns["height_m"].isna().all() == ("rgb" in sensors)


def test_things_under_two_metres_are_not_trees(small, tmp_path):
    low = write_raster(tmp_path / "low.tif", small.stand.chm()[None] / 20, PLACE)
    assert find_crowns([small.files["rgb"], low]).empty


@pytest.mark.parametrize(("window", "trees"), [(3, 2), (12, 1)])
def test_a_fixed_window_sets_how_close_tops_can_be(tmp_path, window, trees):
    rows, columns = np.indices((40, 40))
    cones = np.maximum(20 - 2 * np.hypot(rows - 20, columns - 15), 19 - 2 * np.hypot(rows - 20, columns - 20)).clip(0)
    crowns = find_crowns(write_raster(tmp_path / "c.tif", cones[None], PLACE), method=delineator(window=window))
    assert len(crowns) == trees
    assert list(crowns.iloc[0][["indvdID", "height_m"]]) == ["T32617_5000155_40000195", 20]


@given(st.integers(0, 10_000))
def test_any_labelling_traces_to_valid_polygons(seed):
    labels = np.random.default_rng(seed).choice([-1, 0, 0, 0, 1], (9, 9)).astype(np.int32)
    tops = np.array([[4, 4], [0, 0]])
    kept, spans, _ = connected_crowns(labels, tops, np.ones((9, 9), np.float32))
    for label, outline in enumerate(trace_outlines(kept, spans, np.arange(2), Grid(0, 9, 1, 9, 9))):
        rows, columns = np.nonzero(kept == label)
        cells = shapely.union_all(shapely.box(columns, 8 - rows, columns + 1, 9 - rows))
        assert outline.is_valid
        assert outline.equals(shapely.Polygon(cells.exterior))


@pytest.mark.parametrize("fill", [0, np.nan])
@pytest.mark.parametrize("method", ["detector", "silva2016", "watershed"])
def test_a_treeless_scene_gives_a_valid_empty_file(tmp_path, cli, method, fill):
    bare = write_raster(tmp_path / "bare.tif", np.full((1, 40, 40), fill, np.float32), PLACE)
    cli("run", bare, "--out", tmp_path / "out", "--method", method, "--outlines")
    crowns = crowns_in(tmp_path / "out/crowns.gpkg")
    assert (len(crowns), crowns.crs.to_epsg()) == (0, 32617)
    assert {*COLUMNS, "taxonID"} <= set(crowns.columns)


def test_canopy_methods_say_that_they_need_height(small):
    with pytest.raises(CrownmapError, match="no canopy height"):
        find_crowns(small.files["rgb"], method="silva2016")


@pytest.mark.parametrize("method", ["detector", "detector-large", "detector-fast"])
def test_a_bundled_detector_goes_to_a_worker_without_its_graphs(method):
    detector = delineator(method, threshold=0.3)
    sent = pickle.dumps(detector)
    assert len(sent) < 100_000
    assert pickle.loads(sent) == detector


def test_a_model_of_ones_own_goes_to_a_worker_whole():
    detector = delineator(model=Path(__file__).parents[1] / "formats/crowns-2.model")
    assert pickle.loads(pickle.dumps(detector)) == detector
