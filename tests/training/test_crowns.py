from pathlib import Path

import numpy as np
import pytest
import shapely
from affine import Affine
from helpers import f1, write_raster

from crownmap import CrownmapError, CrownmapWarning, delineator, find_crowns, open_scenes, score_crowns, train_crowns
from crownmap.delineate.detector.training import fitting
from crownmap.delineate.detector.training.patches import examples_from

PLACE = Affine(1, 0, 500_000, 0, -1, 4_000_040)
VERSION_1 = Path(__file__).parents[1] / "formats" / "crowns-1.model"


def test_training_is_seeded_and_the_model_knows_its_sensors(small, tmp_path):
    first, second = (train_crowns(small.files["chm"], crowns=small.truth, steps=4, seed=3) for _ in range(2))
    assert first.model.blobs == second.model.blobs
    first.save(tmp_path / "m.model")
    trained = delineator(model=tmp_path / "m.model")
    assert f1(small.stand.trees, find_crowns(small.folder, method=trained)) > 0.5
    with pytest.raises(CrownmapError, match="was trained on"):
        find_crowns(small.files["rgb"], method=trained)


def test_fine_tuning_starts_from_the_given_weights(small, large, tmp_path, cli):
    far = write_raster(tmp_path / "far.tif", small.stand.chm()[None], Affine.translation(5000, 0) * PLACE)
    outcome = cli(
        "train",
        "crowns",
        small.folder,
        far,
        "--crowns",
        small.truth,
        "--from",
        "detector-fast",
        "--steps",
        2,
        "--out",
        tmp_path / "m.model",
    )
    assert "not taken as treeless: far" in outcome.err
    assert (
        f1(large.stand.trees, find_crowns(open_scenes(large.folder), method=delineator(model=tmp_path / "m.model")))
        > 0.8
    )


def test_from_a_model_of_the_first_release_training_starts_at_the_bundled_detector(small):
    with pytest.warns(CrownmapWarning, match="cannot be trained further"):
        tuned = train_crowns(small.folder, crowns=small.truth, start=VERSION_1, steps=2)
    assert f1(small.stand.trees, find_crowns(small.folder, method=tuned)) > 0.8
    assert tuned.manifest.held_out is None  # one patch cannot be split


def test_points_train_a_detector_and_some_are_held_out(large, small, tmp_path, cli):
    large.stand.trees.centroid.to_crs(4326).to_file(tmp_path / "points.geojson")
    model = tmp_path / "m.model"
    printed = cli(
        "train", "crowns", large.files["chm"], "--crowns", tmp_path / "points.geojson", "--steps", 4, "--out", model
    )
    held_out = delineator(model=model).manifest.held_out
    assert 0.1 < held_out.crowns / len(large.stand.trees) < 0.4
    assert f"F1 {held_out.f1:.2f}" in printed.out
    assert "optimistic" in printed.out  # one stand has no block 100 m from the rest
    found = find_crowns(small.files["chm"], method=delineator(model=model))
    assert (
        score_crowns(found, small.stand.trees.set_geometry(small.stand.trees.centroid), within=2).summary()["f1"] > 0.7
    )


def test_partial_labels_do_not_set_the_count(small):
    trees, shares = small.stand.trees, {}
    for partial in (False, True):
        tuned = train_crowns(small.files["chm"], crowns=trees[::3], steps=2, partial=partial)
        shares[partial] = len(find_crowns(small.files["chm"], method=tuned)) / len(trees)
    assert shares[False] == pytest.approx(1 / 3, abs=0.1)
    assert shares[True] > 0.6  # about 0.85, but eight labels fix that only roughly


@pytest.mark.parametrize("partial", [False, True])
def test_training_that_does_harm_gives_back_the_model_that_it_began_from(large, monkeypatch, tmp_path, cli, partial):
    monkeypatch.setattr(fitting, "_RATE", 0.5)
    options = ["--from", "bundled", "--steps", 3, "--out", tmp_path / "m.model", *["--partial"] * partial]
    printed = cli("train", "crowns", large.files["chm"], "--crowns", large.truth, *options)
    kept = delineator(model=tmp_path / "m.model")
    assert "the model that it began from" in printed.out
    assert kept.model.blobs == delineator().model.blobs
    assert kept.manifest.calibrations == delineator().manifest.calibrations
    assert (kept.manifest.held_out.f1 is None) == partial


def test_polygons_teach_outlines_and_boxes_do_not(small):
    (scene,), (x, y) = open_scenes(small.files["chm"]), small.stand.trees.centroid.get_coordinates().mean()
    turned_box = shapely.affinity.rotate(shapely.box(x + 4, y - 3, x + 10, y + 3), 3)
    (example,) = examples_from(scene, np.array([turned_box, shapely.Point(x - 5, y).buffer(3)]))
    assert set(example.outlines.ravel()) == {0, 2}
    assert (example.outlines == 2).sum() * 0.25**2 == pytest.approx(np.pi * 9, rel=0.05)
