from pathlib import Path

import numpy as np
import pytest
from affine import Affine
from helpers import f1, write_raster

from crownmap import CrownmapError, delineator, find_crowns, open_scenes, train_crowns
from crownmap.delineate.detector.decoding import decode
from crownmap.delineate.detector.detector import GRAPH
from crownmap.delineate.detector.fitting import PRETRAINED
from crownmap.delineate.detector.network import CrownNetwork
from crownmap.delineate.detector.rendering import simulated_examples
from crownmap.delineate.detector.samples import draw_batch
from crownmap.models.file import BUNDLED, read_model
from crownmap.models.onnx_graph import run_graph
from crownmap.score.matching import detections

PLACE = Affine(1, 0, 500_000, 0, -1, 4_000_040)
VERSION_1 = Path(__file__).parents[1] / "formats" / "crowns-1.model"


@pytest.fixture(scope="module")
def forests():
    return simulated_examples(8, seed=5)


def heights_at_centres(heights, boxes):
    columns, rows = ((boxes[:, :2] + boxes[:, 2:]) / 4).astype(int).T
    return np.array([heights[max(r - 1, 0) : r + 2, max(c - 1, 0) : c + 2].max() for r, c in zip(rows, columns)])


def test_simulated_boxes_lie_on_simulated_trees(forests):
    heights = np.concatenate([heights_at_centres(forest.heights[0], forest.boxes) for forest in forests])
    assert len(heights) > 50
    assert (heights > 2).mean() > 0.95
    for forest in forests:
        assert 0 < forest.colour.min() < forest.colour.max() < 1
        assert (forest.boxes[:, :2] < forest.boxes[:, 2:]).all()
    np.testing.assert_array_equal(simulated_examples(1, seed=5)[0].colour, forests[0].colour)


def test_targets_follow_the_picture_through_zooms_and_turns(forests):
    *_, centres, _, _, _, heights = draw_batch(forests * 4, 96, np.random.default_rng(0))
    at_centres = heights[:, 0][centres > 0.9].nan_to_num()
    assert (at_centres > 2).float().mean() > 0.8 > (heights.nan_to_num() > 2).float().mean() + 0.2


def test_the_starting_network_finds_trees_in_forests_it_never_saw(forests):
    graph, matched, total = read_model(PRETRAINED, "pretraining").blobs[GRAPH], 0, 0
    for forest in forests:
        layers = {"colour": forest.colour, "height": forest.heights, "spectral": forest.spectral}
        boxes, _ = decode(run_graph(graph, {name: v[None].astype(np.float32) for name, v in layers.items()})[0], 0.35)
        matched, total = matched + (detections(forest.boxes, boxes) >= 0).sum(), total + len(boxes) + len(forest.boxes)
    assert 2 * matched / total > 0.7


@pytest.mark.parametrize(
    ("path", "task"), [(PRETRAINED, "pretraining"), (BUNDLED / "crowns.model", "crowns"), (VERSION_1, "crowns")]
)
def test_a_stored_network_loads_into_pytorch_whole(path, task):
    random, graph = np.random.default_rng(0), read_model(path, task).blobs[GRAPH]
    shapes = {"colour": (1, 3, 64, 96), "height": (1, 1, 32, 48), "spectral": (1, 6, 32, 48)}
    inputs = {name: random.random(shape, np.float32) for name, shape in shapes.items()}
    again = CrownNetwork.of(graph).to_graph()
    np.testing.assert_allclose(run_graph(again, inputs), run_graph(graph, inputs), rtol=1e-3, atol=1e-4)


def test_training_is_seeded_and_the_model_knows_its_sensors(small, tmp_path):
    first, second = (train_crowns(small.files["chm"], crowns=small.truth, steps=40, seed=3) for _ in range(2))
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
