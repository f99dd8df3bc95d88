"""What users stored with a release opens in this one."""

import json
import shutil
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest
from helpers import f1
from orchard import write_dates

from crownmap import CrownmapError, classify_crowns, delineator, find_crowns, map_change, open_run, read_crowns
from crownmap.classify.site import read_shifts

FORMATS = Path(__file__).parent / "formats"


def test_version_1_species_models_open(small):
    expected = json.loads((FORMATS / "species-1.json").read_text())
    probabilities = classify_crowns(small.files["chm"], small.truth, model=FORMATS / "species-1.model").probabilities
    assert probabilities.iloc[0].to_dict() == pytest.approx(expected, abs=0.01)


def test_version_1_spectral_models_open(small):
    result = classify_crowns(small.folder, small.truth, model=FORMATS / "species-1.model").crowns
    assert ((result["taxonID"] == "PIPA2") == (result["field_taxonID"] == "PIPA2")).mean() > 0.9


@pytest.mark.parametrize("version", [1, 2, 3])
def test_crown_models_open(small, version):
    detector = delineator(model=FORMATS / f"crowns-{version}.model")
    assert f1(small.stand.trees, find_crowns(small.folder, method=detector)) > 0.8


@pytest.mark.parametrize("version", [1, 2, 3])
def test_run_folders_open(small, tmp_path, cli, version):
    folder = FORMATS / f"run-{version}"
    assert read_shifts(folder / "site-correction.json")["site"].crowns > 10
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


def test_a_map_of_version_2_opens_with_its_best_guess_apart(tmp_path):
    stored, trees = gpd.read_file(FORMATS / "run-2/crowns.gpkg", layer="crowns"), open_run(FORMATS / "run-2").trees
    for then, now in (("taxonID", "likeliest_taxonID"), ("probability", "likeliest_probability"), ("name", "name")):
        assert trees[now].tolist() == stored[then].tolist()
    doubtful = stored.assign(name="conifer", rank="leaf type", probability=0.1, conifer_probability=0.8)
    doubtful.to_file(tmp_path / "doubtful.gpkg")
    (again,) = read_crowns(tmp_path / "doubtful.gpkg")
    assert again[["taxonID", "scientificName", "genus"]].isna().all(axis=None)
    assert (set(again["probability"]), set(again["likeliest_probability"])) == ({0.8}, {0.1})


@pytest.mark.parametrize("version", [1, 2])
def test_the_sums_of_an_earlier_run_open_as_those_of_its_mapped_trees(version):
    run = open_run(FORMATS / f"run-{version}")
    stored, polygon = run.record["summary"], pd.read_csv(run.folder / "aoi.csv").iloc[0]
    assert len(run.stand) == len(stored)
    assert "basal_area_m2_ha" not in run.stand
    for name in {"basal_area_m2_ha", "carbon_low_t_ha", "dbh_quadratic_mean_cm"} & set(stored):
        assert (run.stand[f"mapped_{name}"], run.stands[f"mapped_{name}"].iloc[-1]) == (stored[name], polygon[name])
    assert run.stands["trees"].tolist() == [stored["trees"], polygon["trees"]]
    with pytest.raises(CrownmapError, match="run it again"):
        run.stand_table  # noqa: B018


def test_a_run_of_version_3_opens_with_its_stand_table_and_plots():
    run = open_run(FORMATS / "run-3")
    of_site = run.stand_table[run.stand_table["polygon"].isna()]
    assert of_site["basal_area_m2_ha"].sum() == pytest.approx(run.stand["basal_area_m2_ha"], rel=1e-3)
    assert run.field_plots["basal_area_m2_ha"].tolist() == [14, 18, 22]


def test_a_detector_s_run_of_version_3_opens_with_its_descriptions():
    run = open_run(FORMATS / "run-3-described")
    described = run.descriptions.loc[run.trees["indvdID"]]
    assert described.shape == (9, 64)
    assert described.notna().all(axis=None)


def fields(run):
    tables = {name: pd.read_csv(run / name) for name in ("probabilities.csv", "species.csv", "aoi.csv")}
    tables["crowns.gpkg"] = gpd.read_file(run / "crowns.gpkg", layer="crowns")
    tables["run.json"] = pd.json_normalize(json.loads((run / "run.json").read_text()))
    # The shares of species have become rows of the stand table.
    return {(name, column) for name, table in tables.items() for column in table if not column.startswith("share_")}


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_run_over_a_stored_folder_keeps_every_field(small, tmp_path, cli, version):
    run = shutil.copytree(FORMATS / f"run-{version}", tmp_path / "run")
    (run / "run.json").touch()  # as it was when the run finished; a checkout gives files other times
    small.stand.trees.dissolve().envelope.to_frame("geometry").assign(name="plot").to_file(tmp_path / "aoi.gpkg")
    options = ["--method", "silva2016", "--species-model", FORMATS / "species-1.model", "--aoi", tmp_path / "aoi.gpkg"]
    plots = pd.DataFrame({"x": [500_010, 500_020, 500_030], "y": 4_000_020, "radius_m": 8, "basal_area_m2_ha": 18})
    plots.to_csv(tmp_path / "plots.csv")
    cli("run", small.folder, "--out", run, *options, "--field-plots", tmp_path / "plots.csv")
    assert str(small.folder) in json.loads((run / "run.json").read_text())["inputs"][0]["path"]
    assert fields(run) >= fields(FORMATS / f"run-{version}")


def change_fields(folder):
    tables = [gpd.read_file(folder / "change.gpkg", layer="crowns"), pd.read_csv(folder / "change.csv")]
    tables.append(pd.json_normalize(json.loads((folder / "change.json").read_text())))
    return {(index, column) for index, table in enumerate(tables) for column in table}


@pytest.mark.parametrize("version", [1, 2])
def test_a_comparison_over_a_stored_one_keeps_every_field(tmp_path, version):
    folder = shutil.copytree(FORMATS / f"change-{version}", tmp_path / "change")
    record = map_change(*write_dates(tmp_path), folder, method="silva2016", workers=1)
    assert record == json.loads((folder / "change.json").read_text())
    assert change_fields(folder) >= change_fields(FORMATS / f"change-{version}")


def test_a_page_replaces_the_stored_tiles_of_an_earlier_one(small, tmp_path, cli):
    tiles = shutil.copytree(FORMATS / "tiles-1", tmp_path / "page_tiles")
    (tiles / "notes.txt").write_text("mine")
    cli("report", small.files["chm"], "--crowns", small.truth, "--out", tmp_path / "page.html")
    assert [file.name for file in tiles.iterdir()] == ["notes.txt"]
