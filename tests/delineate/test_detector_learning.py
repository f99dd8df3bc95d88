from dataclasses import replace

import numpy as np
import pytest
import torch

from crownmap.delineate.detector.detector import Detector, FastDetector
from crownmap.delineate.detector.layout import CENTRE, INDICES, INSIDE, OUTPUTS
from crownmap.delineate.detector.manifest import Calibration, HeldOutScore, Manifest
from crownmap.delineate.detector.running import FAST_GRAPH, GRAPH, TRUNK_GRAPH, run_network, trunk_context
from crownmap.delineate.detector.training import losses, targets
from crownmap.delineate.detector.training.calibration import calibrate, tally
from crownmap.delineate.detector.training.holding_out import is_as_good
from crownmap.delineate.detector.training.labels import Labels
from crownmap.delineate.detector.training.mixture import Mixture
from crownmap.delineate.detector.training.network import CrownNetwork
from crownmap.delineate.detector.training.optimiser import _orthogonal
from crownmap.delineate.detector.training.trials import layers_of, tried
from crownmap.delineate.detector.training.windows import Windows, joined, parted
from crownmap.score.boxes import grow
from recipes.detector.neon import reconciled
from recipes.detector.rendering import rendered_example

BOTH = ("colour", "height")


@pytest.fixture(scope="module")
def forests():
    return [rendered_example(np.random.default_rng([99, index])) for index in range(5)]


@pytest.fixture(scope="module")
def graphs():
    return FastDetector.load().model.blobs


@pytest.fixture(scope="module")
def start(graphs):
    return lambda layers: run_network(graphs, layers)[0]


def batch_of(examples):
    torch.manual_seed(0)
    return Windows(examples, torch.device("cpu"))(Mixture.of([(examples, 1)], 16 * 80**2, 0)[0])


def test_targets_follow_the_picture_through_zooms_and_turns(forests):
    batch = batch_of(forests)
    tall, centres = batch.height[:, 0].nan_to_num() > 1.5, batch.painted[:, targets.HEAT] > 0.9
    assert tall[centres].float().mean() > 0.8 > tall.float().mean() + 0.2
    assert (batch.outlines[:, 0, ::2, ::2] > 0)[centres].float().mean() > 0.85


def test_canopy_outside_partial_labels_is_not_background(forests):
    def pull_on_centres(complete):
        nothing = Labels.drawn(np.empty((0, 4)), complete=complete)
        batch = batch_of([replace(one, labels=nothing, outlines=None) for one in forests])
        output = torch.ones(16, OUTPUTS, 80, 80, requires_grad=True)
        losses.label_loss(output, batch).backward()
        high = losses.closed(batch.height.nan_to_num())[:, 0] > 2
        tall, bare = (batch.height[:, 0] > 5) & losses.visible(batch), (batch.height[:, 0] < 1) & ~high
        assert not output.grad[:, INSIDE].any()
        return [(output.grad[:, CENTRE][cells] > 0).float().mean() for cells in (tall, bare)]

    assert min(pull_on_centres(True)) > 0.95
    in_canopy, in_the_open = pull_on_centres(False)
    assert in_canopy < 0.05 < 0.9 < in_the_open


def test_a_point_teaches_a_centre_but_no_size():
    target = targets.painted(Labels.drawn(np.array([[12.5, 6.5] * 2])), np.zeros(1, bool), 20)
    assert target[targets.HEAT, 6, 12] == 1
    assert not target[targets.BOX_WEIGHT].any()


def test_windows_that_were_joined_part_again():
    windows = torch.arange(8 * 2 * 9).reshape(8, 2, 3, 3)
    assert torch.equal(joined(windows)[1, :, :3, 3:], windows[5])
    assert torch.equal(parted(joined(windows)), windows)


def test_guesses_gain_by_agreement_and_lose_as_fragments():
    guesses = np.array([[0, 0, 10, 10], [1, 1, 4, 4], [20, 0, 24, 4]], float)
    partial = np.array([[0, 0, 10, 10], [40, 0, 44, 4]], float)
    agreed, bough, alone, drawn_only = reconciled(guesses, np.full(3, 0.5), partial).trust
    assert bough < alone == 0.5 < drawn_only < agreed


def test_the_optimiser_evens_out_singular_values():
    matrix = torch.randn(16, 80, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, -1.5, 16)[:, None]
    values = torch.linalg.svdvals(_orthogonal(matrix))
    assert 0.6 < values.min() < values.max() < 1.25


def test_the_fast_network_finds_trees_in_forests_it_never_saw(forests, start):
    found, crowns, boxes = tally([tried(start, one, BOTH, "sharp", 0.4) for one in forests])
    assert 2 * found / (crowns + boxes) > 0.65


def test_training_shows_the_network_the_context_that_mapping_does(forests):
    trunk = Detector.load().model.blobs[TRUNK_GRAPH]
    for examples, side in ((forests, 80), ([replace(one, size=(20.0, 20.0)) for one in forests], 40)):
        plan = Mixture.of([(examples, 1)], 4 * side**2, 0)[0]
        inputs = Windows(examples, torch.device("cpu"), trunk)(plan).inputs
        colour, height, *_, context = (joined(own) if side == 40 else own[2:3] for own in inputs)
        assert inputs[1].shape[-1] == side
        np.testing.assert_allclose(context, trunk_context(trunk, colour.numpy(), height.numpy()), atol=1e-4)


def test_calibration_follows_the_labels_count_and_size(forests, start):
    own_boxes = [Labels.drawn(tried(start, one, ("height",), "sharp", 0.3).boxes) for one in forests]

    def fitted(change):
        examples = [replace(one, labels=change(own), colour=None) for one, own in zip(forests, own_boxes)]
        return calibrate(start, examples)[0]

    plain = fitted(lambda labels: labels)
    fewer = fitted(lambda labels: labels[np.arange(len(labels)) % 2 == 0])
    wider = fitted(lambda labels: replace(labels, boxes=grow(labels.boxes, np.ptp(labels.boxes[:, ::2], axis=1) / 20)))
    assert (plain.layers, plain.widening) == (("height",), 1)
    assert plain.threshold == pytest.approx(0.3, abs=0.02)
    assert fewer.threshold > plain.threshold + 0.03
    assert wider.widening / plain.widening == pytest.approx(1.1, abs=0.04)


def test_with_sites_the_threshold_is_the_middle_ones(forests, start):
    forest = replace(forests[3], colour=None)
    trial = tried(start, forest, ("height",), "sharp")
    ranked = np.sort(trial.scores)[::-1]
    drawn = [Labels.drawn(trial.above(ranked[count - 1]).boxes) for count in (50, 50, 50, 30, 20)]
    plots = [replace(forest, plot=str(number), labels=own) for number, own in enumerate(drawn)]
    assert calibrate(start, plots, sites=dict(zip("01234", "aaabc")))[0].threshold == pytest.approx(
        ranked[29], abs=1e-3
    )
    assert calibrate(start, plots)[0].threshold == pytest.approx(ranked[39], abs=1e-3)


def test_spectra_of_a_few_patches_do_not_take_on_those_patches_way_of_labelling(forests, start):
    def threshold(labels):
        one = forests[0]
        odd = replace(one, labels=labels, spectral=np.zeros((INDICES, *one.height.shape[1:]), np.float32))
        fitted = calibrate(start, [replace(one, height=None) for one in [odd, *forests[1:] * 2]])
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


def test_a_stored_network_loads_into_pytorch_whole(forests, graphs):
    layers, again = layers_of(forests[0], BOTH, "sharp"), {GRAPH: CrownNetwork.of(graphs[GRAPH]).to_graph()}
    for own, stored in zip(run_network(again, layers), run_network({GRAPH: graphs[GRAPH]}, layers)):
        np.testing.assert_allclose(own, stored, rtol=1e-3, atol=1e-3)


def test_eight_bits_find_the_same_crowns(forests, graphs):
    def boxes(name):
        return tried(lambda layers: run_network({GRAPH: graphs[name]}, layers)[0], forests[0], BOTH, "sharp", 0.4)

    found, crowns, others = tally([replace(boxes(FAST_GRAPH), labels=Labels.drawn(boxes(GRAPH).boxes))])
    assert 2 * found / (crowns + others) > 0.9


@pytest.mark.parametrize(("recall", "boxes", "expected"), [(0.8, 2.0, True), (0.7, 1.0, False), (0.85, 3.0, False)])
def test_on_partial_labels_neither_more_nor_fewer_boxes_are_a_gain(recall, boxes, expected):
    before = HeldOutScore(100, 0.75, None, None, 2.0, True)
    assert is_as_good(replace(before, recall=recall, boxes_per_crown=boxes), before) == expected
