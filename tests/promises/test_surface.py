"""A program written against a release keeps working."""

import json
import re
from pathlib import Path

import pytest
from promises import surface

import crownmap

RELEASES = {path.stem: json.loads(path.read_text()) for path in Path(__file__).parent.glob("surface-*.json")}


@pytest.fixture(params=sorted(RELEASES))
def released(request):
    return RELEASES[request.param]


def test_every_name_remains(released):
    assert set(released["names"]) <= set(crownmap.__all__)


def test_every_call_still_binds_with_the_same_defaults(released):
    now = surface.functions()
    for name, before in released["functions"].items():
        positional = [parameter for parameter in before if parameter[1] != "KEYWORD_ONLY"]
        assert [p[:2] for p in now[name][: len(positional)]] == [p[:2] for p in positional], name
        defaults = {parameter: default for parameter, _, default in now[name]}
        for parameter, _, default in before:
            assert default in (None, defaults.pop(parameter)), (name, parameter)
        assert None not in defaults.values(), f"{name} has a new required parameter"


def test_every_command_line_still_parses(released):
    now = surface.commands()
    for command, before in released["commands"].items():
        for flag, (required, repeatable, switch, default) in before.items():
            own = now[command][flag]
            assert (own[1] >= repeatable, own[2]) == (True, switch), (command, flag)
            assert required or (own[0], own[3]) == (False, default), (command, flag)
        assert not [flag for flag, own in now[command].items() if own[0] and flag not in before], command


def test_every_parameter_is_documented():
    for name, parameters in surface.functions().items():
        lines = re.findall(r"(?m)^ *([\w, ]+?) : ", getattr(crownmap, name).__doc__)
        assert {word for line in lines for word in line.split(", ")} >= {own[0] for own in parameters}, name


def test_results_keep_their_documented_attributes(small, tmp_path):
    (scene,) = crownmap.open_scenes(small.folder)
    assert (scene.name, scene.site, scene.crs) == ("simulated_image", "site", "EPSG:32617")
    assert (scene.sensors, scene.bounds[:2]) == (("rgb", "hsi", "chm", "las"), (500_000, 4_000_000))
    model = crownmap.load_classifier()
    assert "PIPA2" in model.classes
    assert model.scientific_names["PIPA2"].startswith("Pinus palustris")
    named = crownmap.classify_crowns(scene, small.truth, resume_beside=tmp_path / "named.gpkg")
    assert len(named.crowns) == len(named.probabilities) == len(named.features) == len(small.stand.trees)
    assert {"height", "brightness", "reflectance_415.2"} <= set(named.features)
    assert (named.damaged, [type(finding) for finding in named.findings[:1]]) == ([], [str])
    named.write(tmp_path / "named.gpkg", probabilities=tmp_path / "p.csv", features=tmp_path / "f.csv")
    species = crownmap.score_species(tmp_path / "p.csv", small.truth)
    assert species.summary()["trees"] == species.confusion().sum().sum() == len(small.stand.trees)
    assert "f1" in species.per_class()
    crowns = crownmap.score_crowns(small.truth, small.truth, scene)
    assert (crowns.summary()["f1"], len(crowns.per_crown())) == (1, len(small.stand.trees))
    record = crownmap.map_trees(scene, tmp_path / "out", method="silva2016", note="A note")
    assert record == json.loads((tmp_path / "out/run.json").read_text())
