import json
import shutil
import zipfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from helpers import f1
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from crownmap import CrownmapError, classify_crowns, delineator, find_crowns, load_classifier
from crownmap.classify.site import read_corrections
from crownmap.models import file
from crownmap.models.file import BUNDLED, ModelFile, read_model

FORMATS = Path(__file__).parent / "formats"
MANIFEST = {"task": "species", "method": "crownmap"}


@given(arrays(st.sampled_from(["f4", "f8", "i4", "?"]), array_shapes(min_side=0)), st.text(), st.binary())
def test_a_model_reads_back_whole(tmp_path_factory, array, text, blob):
    path = tmp_path_factory.mktemp("model") / "m.model"
    model = ModelFile(MANIFEST | {"note": text}, {"a.b": array}, {"graph.onnx": blob})
    model.save(path)
    again = read_model(path, "species")
    np.testing.assert_array_equal(again.arrays["a.b"], array, strict=True)
    assert (again.manifest["note"], again.blobs, again.digest()) == (text, model.blobs, model.digest())


@given(st.floats(0, 0.999))
def test_a_model_cut_anywhere_is_refused(tmp_path_factory, share):
    content, path = (BUNDLED / "species.model").read_bytes(), tmp_path_factory.mktemp("model") / "m.model"
    path.write_bytes(content[: int(len(content) * share)])
    with pytest.raises(CrownmapError, match="cannot be read"):
        load_classifier(path)


@pytest.mark.parametrize(
    ("manifest", "member", "cause"),
    [
        ({"format_version": 99}, "a", "later crownmap"),
        ({"task": "crowns"}, "a", "model for crowns"),
        ({}, "../a", "outside itself"),
        ({}, "objects.npy", "not a crownmap model"),
        ({}, "a", "incomplete"),
    ],
)
def test_unfit_models_are_refused(tmp_path, manifest, member, cause):
    with zipfile.ZipFile(tmp_path / "m.model", "w") as archive:
        archive.writestr("manifest.json", json.dumps(MANIFEST | {"format_version": 1} | manifest))
        with archive.open(member, "w") as stream:
            np.save(stream, np.array([{}], object))
    with pytest.raises(CrownmapError, match=cause):
        load_classifier(tmp_path / "m.model")


def test_a_model_that_inflates_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(file, "MAX_MODEL_BYTES", 10_000)
    with pytest.raises(CrownmapError, match="unpacks to more"):
        load_classifier()


def test_version_1_species_models_open(small):
    expected = json.loads((FORMATS / "species-1.json").read_text())
    probabilities = classify_crowns(small.files["chm"], small.truth, model=FORMATS / "species-1.model").probabilities
    assert probabilities.iloc[0].to_dict() == pytest.approx(expected, abs=0.01)


def test_version_1_spectral_models_open(small):
    result = classify_crowns(small.folder, small.truth, model=FORMATS / "species-1.model").crowns
    assert ((result["taxonID"] == "PIPA2") == (result["field_taxonID"] == "PIPA2")).mean() > 0.9


def test_version_1_crown_models_open(small):
    assert f1(small.stand.trees, find_crowns(small.folder, method=delineator(model=FORMATS / "crowns-1.model"))) > 0.8


def test_version_1_run_folders_open(small, tmp_path, cli):
    folder = FORMATS / "run-1"
    assert read_corrections(folder / "site-correction.json")["site"].crowns > 10
    cli(
        "report",
        small.folder,
        "--crowns",
        folder / "crowns.gpkg",
        "--probabilities",
        folder / "probabilities.csv",
        "--out",
        tmp_path / "r.html",
    )
    assert "Species shares" in (tmp_path / "r.html").read_text()


def fields(run):
    tables = {name: pd.read_csv(run / name) for name in ("probabilities.csv", "species.csv", "aoi.csv")}
    tables["crowns.gpkg"] = gpd.read_file(run / "crowns.gpkg", layer="crowns")
    tables["run.json"] = pd.json_normalize(json.loads((run / "run.json").read_text()))
    return {(name, column) for name, table in tables.items() for column in table}


def test_a_run_over_a_version_1_folder_keeps_every_field(small, tmp_path, cli):
    run = shutil.copytree(FORMATS / "run-1", tmp_path / "run")
    small.stand.trees.dissolve().envelope.to_frame("geometry").assign(name="plot").to_file(tmp_path / "aoi.gpkg")
    options = ["--method", "silva2016", "--species-model", FORMATS / "species-1.model", "--aoi", tmp_path / "aoi.gpkg"]
    cli("run", small.folder, "--out", run, *options)
    assert str(small.folder) in json.loads((run / "run.json").read_text())["inputs"][0]["path"]
    assert fields(run) >= fields(FORMATS / "run-1")
