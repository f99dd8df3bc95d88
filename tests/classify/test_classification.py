import json
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from helpers import crowns_in, read_raster, write_raster

from crownmap import CrownmapError, CrownmapWarning, adapt, classify_crowns, load_classifier, open_scenes, train_species
from crownmap.benchmark.transfer import read_spectra
from crownmap.classify.competition import jeepers_treepers
from crownmap.classify.features import read_samples
from crownmap.classify.forest import export_forest, sum_trees
from crownmap.classify.methods import METHODS
from crownmap.classify.naming import Naming
from crownmap.classify.site import read_corrections
from crownmap.crowns.labels import tree_labels
from crownmap.scene.bands import NEON_WAVELENGTHS
from crownmap.training.plots import Plot
from crownmap.training.species import labelled_samples

QUICK = {
    "stanford-ccb": {"trees": 10, "pixels_per_class": 60},
    "mas-jalapenos": {"max_rounds": 6},
    "jeepers-treepers": {"backbone": "none", "epochs": 1},
    "fujitsu": {"epochs": 3},
    "intellisense-cau": {"epochs": 2},
}


def samples_of(simulated, classifier):
    (scene,), trees = open_scenes(simulated.folder), simulated.stand.trees
    return labelled_samples(
        [Plot(scene, trees)], tree_labels(trees), classifier.usable_wavelengths([scene]), classifier.needs
    )


def accuracy(result, truth):
    return (result.crowns["taxonID"].to_numpy() == truth["taxonID"].to_numpy()).mean()


@pytest.fixture(scope="module")
def shifted(large, tmp_path_factory):
    """The large stand as another flight would see it: a smooth tilt, and a ripple from band to band."""
    gain = np.exp(0.15 * np.sin(NEON_WAVELENGTHS / 300) + 0.03 * np.sin(NEON_WAVELENGTHS / 5))
    cube = (large.stand.reflectance() * gain).astype(np.int16).transpose(2, 0, 1)
    path = write_raster(tmp_path_factory.mktemp("shifted") / "hsi.tif", cube.copy(), read_raster(large.files["chm"])[1])
    return [path, large.files["chm"]]


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_saves_and_answers_for_every_crown(large, small, tmp_path, method):
    classifier = METHODS[method](**QUICK.get(method, {}))
    samples = samples_of(large, classifier)
    held = np.arange(len(samples)) % 4 == 0
    classifier.fit(samples[~held]).save(tmp_path / "m.model")
    probabilities = load_classifier(tmp_path / "m.model").predict_proba(samples[held])
    pd.testing.assert_frame_equal(probabilities, classifier.predict_proba(samples[held]))
    named = probabilities.drop(columns="Other").idxmax(axis=1)
    assert (named == samples[held].table["taxonID"]).mean() > 0.45  # five taxa
    # A sliver, and a patch of bare ground that every filter empties.
    x, y = small.stand.origin
    row, column = np.argwhere(small.stand.chm() == 0)[0]
    odd = [
        shapely.box(x + 5, y + 5, x + 5.1, y + 5.1),
        shapely.box(x + column, y + 39 - row, x + column + 1, y + 40 - row),
    ]
    answers = classify_crowns(
        small.folder, gpd.GeoDataFrame(geometry=odd, crs=32617), model=tmp_path / "m.model"
    ).probabilities
    assert answers.sum(axis=1).to_numpy() == pytest.approx([1, 1])
    assert (answers > 0).all(axis=None)


def test_rare_taxa_are_other_for_mas_jalapenos(large):
    classifier = METHODS["mas-jalapenos"](max_rounds=6)
    samples = samples_of(large, classifier)
    pine = (samples.table["taxonID"] == "PIPA2").to_numpy()
    samples.table.loc[pine, "taxonID"] = [f"rare{number}" for number in range(pine.sum())]
    assert (classifier.fit(samples).predict_proba(samples[pine]).idxmax(axis=1) == "Other").mean() > 0.9


def test_the_steps_of_jeepers_treepers_by_hand():
    assert jeepers_treepers.doubt_as_other(np.array([[0.5, 0.5], [0.8, 0.2]])).tolist() == [
        [0.25, 0.25, 0.5],
        [0.8, 0.2, 0],
    ]
    assert jeepers_treepers.pseudo_waveform(np.array([0.5, 2.1, 2.9, 90]))[[0, 1, 2, 39, 40]].tolist() == [
        0.25,
        0,
        0.5,
        0.25,
        4,
    ]


def test_a_backbone_loads_from_a_folder(tmp_path):
    from safetensors.torch import save_file

    from crownmap.models.resnet import image_classifier

    weights = image_classifier("none", 2)[0].state_dict()
    weights |= {
        name.replace("layer1.1", "layer1.2"): value.clone() for name, value in weights.items() if "layer1.1" in name
    }
    save_file(weights, tmp_path / "model.safetensors")
    assert image_classifier(str(tmp_path), 2)[0].layer1[2].conv1.weight.equal(weights["layer1.2.conv1.weight"])


def test_exported_forests_predict_as_scikit_learn_does():
    from sklearn.ensemble import RandomForestClassifier

    inputs = np.random.default_rng(0).normal(size=(200, 4))
    forest = RandomForestClassifier(5, min_samples_leaf=3, random_state=0).fit(
        inputs[:100], (inputs[:100, 0] * 2).astype(int) % 3
    )
    trees = export_forest(forest, 3)
    assert sum_trees(trees, inputs, 3) == pytest.approx(forest.predict_proba(inputs), abs=1e-6)
    with pytest.raises(CrownmapError, match="damaged"):
        sum_trees(trees | {"steps": trees["steps"] * 1000}, inputs, 3)


def test_pixels_stay_with_their_tree_past_a_plot_with_no_labels(small):
    (scene,), trees, model = open_scenes(small.folder), small.stand.trees, load_classifier()
    plots = [Plot(scene, trees.iloc[:2]), Plot(scene, trees.iloc[2:])]
    samples = labelled_samples(plots, tree_labels(trees.iloc[2:]), model.wavelengths, ())
    for pixels, facts, spectrum in zip(*(samples.features[name] for name in ("pixels", "pixel_facts", "spectrum"))):
        assert np.average(np.log(pixels + 0.005), axis=0, weights=facts[:, 0]) == pytest.approx(spectrum, abs=1e-4)


def test_the_bundled_model_names_simulated_trees(large, tmp_path, cli):
    outputs = {"--out": "c.gpkg", "--probabilities": "p.csv", "--features": "f.csv"}
    cli(
        "classify",
        large.folder,
        "--crowns",
        large.truth,
        *(part for flag, name in outputs.items() for part in (flag, tmp_path / name)),
    )
    crowns, table, features = (
        crowns_in(tmp_path / "c.gpkg"),
        pd.read_csv(tmp_path / "p.csv"),
        pd.read_csv(tmp_path / "f.csv"),
    )
    assert (crowns["taxonID"] == crowns["field_taxonID"]).mean() > 0.65
    assert len(table) == 34 * len(crowns)
    assert table["probability"].min() > 0
    assert table.groupby("indvdID")["probability"].sum().to_numpy() == pytest.approx(1, abs=1e-6)
    assert (crowns["genus_probability"] >= crowns["probability"]).all()
    assert all(name.startswith(genus) for name, genus in crowns[["scientificName", "genus"]].dropna().to_numpy())
    assert crowns["dead_probability"].between(0, 1).all()
    assert (
        np.mean([truth in taxa.split("|") for truth, taxa in zip(crowns["field_taxonID"], crowns["taxa_set"])]) > 0.85
    )
    assert np.corrcoef(features["height"], crowns["height_m"])[0, 1] > 0.9
    assert 0.2 < features.filter(like="reflectance_8").mean(axis=None) < 0.5


def test_parts_of_a_tree_get_one_answer_in_any_crs_and_tiling(large):
    trees = large.stand.trees.iloc[:30]
    parts = trees.assign(indvdID=[*trees["indvdID"][:-1], trees["indvdID"][0]])
    result = classify_crowns(large.folder, parts)
    assert (len(result.crowns), len(result.probabilities)) == (30, 29)
    measured = classify_crowns(large.folder, trees[["geometry"]]).crowns["height_m"]
    assert measured.to_numpy() == pytest.approx(trees["height_m"].to_numpy(), abs=1)
    assert result.crowns["probability"].iloc[0] == result.crowns["probability"].iloc[-1]
    again = classify_crowns(large.folder, parts.to_crs(4326), tile_size=30).probabilities
    assert again.to_numpy() == pytest.approx(result.probabilities.to_numpy(), abs=2e-3)


def test_a_shifted_flight_is_noticed_corrected_and_doubted(large, shifted):
    trees = large.stand.trees
    with pytest.warns(CrownmapWarning, match="departs far"):
        corrected = classify_crowns(shifted, trees)
    plain, home = classify_crowns(shifted, trees, correction=False), classify_crowns(large.folder, trees)

    def named_right(result):
        return (
            result.probabilities.drop(columns="Other").idxmax(axis=1).to_numpy() == trees["taxonID"].to_numpy()
        ).mean()

    assert named_right(corrected) > named_right(plain)
    assert corrected.probabilities["Other"].mean() > 0.24 > 2 * home.probabilities["Other"].mean()


def test_a_pure_pine_stand_stays_pine(large, shifted):
    model, pines = load_classifier(), large.stand.trees.query("taxonID == 'PIPA2'")
    samples = read_samples(open_scenes(shifted)[0], pines, model.wavelengths, ())
    assert model.survey(samples, "").departure == 1
    assert (Naming(model).name(samples)[0]["genus"] == "Pinus").mean() > 0.9


def test_the_correction_backs_off_with_little_canopy(large, shifted):
    model = load_classifier()
    samples = read_samples(open_scenes(shifted)[0], large.stand.trees.iloc[:4], model.wavelengths, ())
    few = model.survey(samples, "")
    moved = replace(few, mean_spectrum=tuple(np.linspace(-3, 0, len(few.mean_spectrum))))
    assert model.components(samples, few) == pytest.approx(model.components(samples, moved))


def test_a_saved_correction_is_reused(large, shifted, tmp_path):
    path = tmp_path / "site.json"
    first = classify_crowns(shifted, large.truth, correction=path).probabilities
    assert read_corrections(path)["site"].departure == 1
    pd.testing.assert_frame_equal(first, classify_crowns(shifted, large.truth, correction=path).probabilities)
    saved = json.loads(path.read_text())
    saved["sites"][0]["departure"] = 0
    path.write_text(json.dumps(saved))
    assert classify_crowns(shifted, large.truth, correction=path).probabilities["Other"].median() != pytest.approx(
        0.25, abs=0.01
    )
    path.write_text(json.dumps(saved).replace(saved["sites"][0]["model"], "another"))
    with pytest.raises(CrownmapError, match="another species model"):
        classify_crowns(shifted, large.truth, correction=path)


@pytest.mark.parametrize(
    "text", ["acru\nQuercus rubra L.\nPinus strobus\n", "Species;Share\nACRU;0,5\nquercus rubra;0,3\nPinus strobus;0,2"]
)
def test_a_species_list_rules_out_the_absent(large, tmp_path, text):
    (tmp_path / "list.csv").write_text(text)
    with pytest.warns(CrownmapWarning, match="Pinus strobus"):
        result = classify_crowns(large.folder, large.truth, species_list=tmp_path / "list.csv")
    assert result.probabilities[["ACRU", "QURU", "Other"]].sum(axis=1).min() > 0.999
    assert result.probabilities.min(axis=None) > 0
    pines = result.crowns.query("field_taxonID == 'PIPA2'")
    assert ((pines["taxonID"] == "Other") & (pines["genus"] == "Pinus")).mean() > 0.7


def test_adapting_learns_a_new_species_from_five_trees(large, shifted, tmp_path):
    trees = large.stand.trees.replace({"LITU": "NEW", "Liriodendron tulipifera L.": "Fraxinus americana"})
    few = trees.groupby("taxonID").head(5)
    adapt(shifted, few).save(tmp_path / "m.model")
    rest = trees.drop(few.index)
    result = classify_crowns(shifted, rest, model=tmp_path / "m.model")
    assert accuracy(result, rest) > max(0.5, accuracy(classify_crowns(shifted, rest), rest))
    assert (result.crowns.query("field_taxonID == 'NEW'")["genus"] == "Fraxinus").mean() > 0.5
    assert "TSCA" in result.probabilities


def test_a_model_without_reflectance_and_with_own_codes(large):
    files = [large.files["rgb"], large.files["chm"]]
    trees = large.stand.trees.assign(
        taxonID=large.stand.trees["taxonID"].map({"PIPA2": "pine"}).fillna("leafy"), scientificName=""
    )
    model = train_species(files, crowns=trees.iloc[::2])
    assert accuracy(classify_crowns(large.folder, trees.iloc[1::2], model=model), trees.iloc[1::2]) > 0.9


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda trees: trees.drop(columns=["taxonID", "scientificName"]), "No crown has a label"),
        (lambda trees: trees.assign(taxonID="ACRU"), "at least two taxa"),
        (lambda trees: trees.set_geometry(trees.translate(9000, 0)), "lies on the imagery"),
    ],
)
def test_training_that_cannot_work_says_why(small, change, cause):
    with pytest.raises(CrownmapError, match=cause):
        train_species(small.folder, crowns=change(small.stand.trees))


def test_bands_that_do_not_cover_the_model(small, tmp_path, cli):
    cube = small.stand.reflectance().transpose(2, 0, 1)[:120].copy()
    path = write_raster(tmp_path / "vnir.tif", cube, read_raster(small.files["chm"])[1])
    np.savetxt(tmp_path / "bands.txt", NEON_WAVELENGTHS[:120])
    inputs = path, small.files["chm"], "--wavelengths", tmp_path / "bands.txt"
    assert (
        "do not cover" in cli("classify", *inputs, "--crowns", small.truth, "--out", tmp_path / "c.gpkg", status=1).err
    )
    assert "left without species" in cli("run", *inputs, "--out", tmp_path / "out").err
    crowns = crowns_in(tmp_path / "out/crowns.gpkg")
    assert len(crowns) > 10
    assert crowns["taxonID"].isna().all()


def spectra_table():
    pixels = np.random.default_rng(0).integers(100, 5000, (4, 369))
    table = pd.DataFrame(pixels, columns=[f"band_{band}" for band in range(1, 370)])
    return table.assign(indvdID=list("aabb"), siteID="JERC", taxonID="PIPA2")


@pytest.mark.parametrize(
    ("table", "cause"),
    [(spectra_table().head(0), "no pixels"), (spectra_table().assign(siteID=""), "siteID is missing")],
)
def test_an_incomplete_table_of_spectra_is_refused(tmp_path, table, cause):
    table.to_csv(tmp_path / "spectra.csv", index=False)
    with pytest.raises(CrownmapError, match=cause):
        read_spectra(tmp_path / "spectra.csv", load_classifier())


def test_a_table_of_spectra_reads_the_same_with_sorted_columns_and_semicolons(tmp_path):
    spectra_table().to_csv(tmp_path / "plain.csv", index=False)
    spectra_table().sort_index(axis=1).to_csv(tmp_path / "sorted.csv", index=False, sep=";")
    plain, by_name = (read_spectra(tmp_path / name, load_classifier()) for name in ("plain.csv", "sorted.csv"))
    np.testing.assert_array_equal(by_name.features["spectrum"], plain.features["spectrum"])


def test_training_again_changes_a_classifiers_digest(small):
    classifier = METHODS["stanford-ccb"](trees=2, pixels_per_class=20)
    samples = samples_of(small, classifier)
    assert classifier.fit(samples).digest != classifier.fit(samples[np.arange(3, len(samples))]).digest


def test_training_on_many_taxa_with_few_trees_is_quiet(large, recwarn):
    classifier = METHODS["crownmap"]()
    samples = samples_of(large, classifier)[np.arange(30)]
    samples.table["taxonID"] = [f"T{tree % 20}" for tree in range(30)]
    assert len(classifier.fit(samples).classes) == 20
    assert not [warning for warning in recwarn if "sklearn" in warning.filename]
