import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from crownmap import CrownmapError, load_classifier
from crownmap.models import file
from crownmap.models.file import BUNDLED, ModelFile, read_model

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
