from pathlib import Path

import pytest
from affine import Affine
from helpers import f1, write_raster

from crownmap import CrownmapError, delineator, find_crowns, open_scenes, score_crowns, train_crowns

PLACE = Affine(1, 0, 500_000, 0, -1, 4_000_040)
VERSION_1 = Path(__file__).parents[1] / "formats" / "crowns-1.model"


def test_training_is_seeded_and_the_model_knows_its_sensors(small, tmp_path):
    first, second = (train_crowns(small.files["chm"], crowns=small.truth, steps=12, seed=3) for _ in range(2))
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
        "bundled",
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


def test_a_model_of_the_first_release_can_be_fine_tuned(small):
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


def test_partial_labels_do_not_set_the_count(large):
    trees = large.stand.trees
    shares = {}
    for partial in (False, True):
        tuned = train_crowns(large.files["chm"], crowns=trees[::3], start="bundled", steps=2, partial=partial)
        shares[partial] = len(find_crowns(large.files["chm"], method=tuned)) / len(trees)
    assert shares[False] < 0.7 < shares[True]
    assert tuned.manifest.held_out.f1 is None
