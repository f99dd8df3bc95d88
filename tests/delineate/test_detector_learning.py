from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from crownmap.delineate.detector import targets
from crownmap.delineate.detector.calibration import calibrate, held_out_score, layers_of
from crownmap.delineate.detector.fitting import PRETRAINED
from crownmap.delineate.detector.inputs import INDICES
from crownmap.delineate.detector.labels import Labels, reconciled
from crownmap.delineate.detector.manifest import Calibration, Manifest
from crownmap.delineate.detector.network import CrownNetwork
from crownmap.delineate.detector.optimiser import _orthogonal
from crownmap.delineate.detector.rendering import simulated_examples
from crownmap.delineate.detector.running import GRAPH, SYMMETRIES, _viewed, run_network
from crownmap.delineate.detector.samples import draw_batch
from crownmap.models.file import BUNDLED, read_model
from crownmap.score.boxes import grow

VERSION_1 = Path(__file__).parents[1] / "formats" / "crowns-1.model"


@pytest.fixture(scope="module")
def forests():
    return simulated_examples(6, seed=5)


@pytest.fixture(scope="module")
def start():
    return CrownNetwork.of(read_model(PRETRAINED, "pretraining").blobs[GRAPH]).to_graph()


def test_simulated_boxes_lie_on_simulated_trees(forests):
    heights = [
        forest.heights[0, max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2].max()
        for forest in forests
        for column, row in (forest.labels.centres / 0.4).astype(int)
    ]
    assert len(heights) > 50
    assert (np.array(heights) > 2).mean() > 0.95
    np.testing.assert_array_equal(simulated_examples(1, seed=5)[0].colour, forests[0].colour)


def test_targets_follow_the_picture_through_zooms_and_turns(forests):
    target = draw_batch(forests * 6, 96, np.random.default_rng(0))[-1]
    tall = target[:, targets.HEIGHT].nan_to_num() > 2
    assert tall[target[:, targets.HEAT] > 0.9].float().mean() > 0.8 > tall.float().mean() + 0.2


def test_canopy_outside_partial_boxes_is_not_background():
    heights, unknown = np.full((20, 20), 15.0), np.full((20, 20), np.nan)
    heights[:, 16:] = 0
    box, visible = np.array([[2.0, 2, 8, 8]]), np.ones((20, 20), bool)
    known = targets.targets(Labels.drawn(box, complete=False), visible, heights, unknown)[targets.KNOWN]
    assert known.sum() == 6 * 6 + 4 * 20
    assert targets.targets(Labels.drawn(box), visible, heights, unknown)[targets.KNOWN].all()


def test_a_point_teaches_a_centre_but_no_size():
    unknown = np.full((20, 20), np.nan)
    target = targets.targets(Labels.drawn(np.array([[12.5, 6.5] * 2])), np.ones((20, 20), bool), unknown, unknown)
    assert target[targets.HEAT, 6, 12] == 1
    assert not target[targets.BOX_WEIGHT].any()


def test_guesses_gain_by_agreement_and_lose_as_fragments():
    guesses = np.array([[0, 0, 10, 10], [1, 1, 4, 4], [20, 0, 24, 4], [30, 0, 34, 4]], float)
    partial, stems = np.array([[0, 0, 10, 10], [40, 0, 44, 4]], float), np.array([[32.0, 2]])
    agreed, bough, alone, with_stem, drawn_only = reconciled(guesses, np.full(4, 0.5), partial, stems).trust
    assert bough < alone == 0.5 < with_stem < agreed
    assert alone < drawn_only < agreed


def test_the_optimiser_evens_out_singular_values():
    matrix = torch.randn(16, 80, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, -1.5, 16)[:, None]
    values = torch.linalg.svdvals(_orthogonal(matrix))
    assert 0.6 < values.min() < values.max() < 1.25


def test_the_starting_network_finds_trees_in_forests_it_never_saw(forests, start):
    manifest = Manifest(("rgb", "chm"), 0.4, layout=2)
    assert held_out_score(start, manifest, forests, apart=True).f1 > 0.65


@pytest.mark.parametrize("symmetry", SYMMETRIES[1:])
def test_every_view_puts_a_box_s_sides_in_the_same_place(forests, start, symmetry):
    arrays = vars(layers_of(forests[0], ("colour", "height"), "sharp"))
    plain, turned = (_viewed(start, arrays, *own) for own in (SYMMETRIES[0], symmetry))
    on_crowns = plain[0] > -2.5
    for low, high in ((2, 4), (3, 5)):
        off_centre = [(output[low] - output[high])[on_crowns] for output in (plain, turned)]
        assert np.corrcoef(off_centre)[0, 1] > 0.7


def test_calibration_follows_the_labels_count_and_size(forests, start):
    def fitted(change):
        return calibrate(start, [replace(one, labels=change(one.labels), colour=None) for one in forests])[0]

    plain = fitted(lambda labels: labels)
    fewer = fitted(lambda labels: labels[np.arange(len(labels)) % 2 == 0])
    wider = fitted(lambda labels: replace(labels, boxes=grow(labels.boxes, np.ptp(labels.boxes[:, ::2], axis=1) / 20)))
    assert plain.layers == ("height",)
    assert fewer.threshold > plain.threshold + 0.05
    assert wider.widening / plain.widening == pytest.approx(1.1, abs=0.04)


def test_spectra_of_a_few_patches_do_not_take_on_those_patches_way_of_labelling(forests, start):
    def threshold(labels):
        one = forests[0]
        odd = replace(one, labels=labels, spectral=np.zeros((INDICES, *one.heights.shape[1:]), np.float32))
        fitted = calibrate(start, [replace(one, heights=None) for one in [odd, *forests[1:] * 2]])
        return next(own.threshold for own in fitted if own.layers == ("colour", "spectral"))

    labels = forests[0].labels
    assert threshold(labels[np.arange(len(labels)) % 3 == 0]) == pytest.approx(threshold(labels), abs=0.04)


@pytest.mark.parametrize(
    ("layers", "sharpness", "threshold"),
    [
        (("colour",), "coarse", 0.2),
        (("colour", "greenness"), "coarse", 0.2),
        (("colour", "spectral"), "sharp", 0.3),
        (("height", "spectral"), "coarse", 0.4),
    ],
)
def test_the_likest_calibration_stands_in(layers, sharpness, threshold):
    fitted = [(("colour",), "coarse", 0.2), (("colour",), "sharp", 0.3), (("height",), "sharp", 0.4)]
    manifest = Manifest(("rgb",), 0.5, 2, tuple(Calibration(*one, 1.0) for one in fitted))
    assert Manifest.of(manifest.stored()).calibration(layers, sharpness).threshold == threshold


@pytest.mark.parametrize(("path", "task"), [(PRETRAINED, "pretraining"), (BUNDLED / "crowns.model", "crowns")])
def test_a_stored_network_loads_into_pytorch_whole(forests, path, task):
    graph, layers = read_model(path, task).blobs[GRAPH], layers_of(forests[0], ("colour", "height"), "sharp")
    again = CrownNetwork.of(graph).to_graph()
    np.testing.assert_allclose(run_network(again, layers), run_network(graph, layers), rtol=1e-3, atol=1e-3)


def test_a_network_of_the_first_release_carries_over(forests):
    graph, layers = read_model(VERSION_1, "crowns").blobs[GRAPH], layers_of(forests[0], ("colour", "height"), "sharp")
    before, after = run_network(graph, layers, 1), run_network(CrownNetwork.of(graph).to_graph(), layers)
    assert np.corrcoef(before[0].ravel(), after[0].ravel())[0, 1] > 0.95
