"""Diameters and masses, against planted laws and figures worked by hand."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from crownmap import CrownmapError, size_stems
from crownmap.inventory.allometry import load_allometry
from crownmap.inventory.biomass import masses, root_shares, stem_volumes, wood_of
from crownmap.inventory.fitting import fit_local, fit_sites
from crownmap.inventory.kinds import Kinds
from crownmap.inventory.palms import palm_masses
from crownmap.inventory.stems import Sizing, named_trees
from crownmap.models.file import BUNDLED

FLORIDA, GERMANY, AMAZON = (-82.0, 29.7), (10.0, 51.0), (-60.0, -3.0)


def planted(count, factor=1.0, seed=0):
    """Pines are a fifth thicker than oaks, and trees scatter by a fifth."""
    random = np.random.default_rng(seed)
    height, pine = random.uniform(6, 32, count), random.random(count) < 0.5
    crown = 0.3 * height * random.lognormal(0, 0.3, count)
    trees = named_trees(height, crown, pd.Series(np.where(pine, "Pinus taeda", "Quercus alba")))
    typical = factor * 2 * height**0.65 * crown**0.45 * np.where(pine, 1.2, 1)
    return trees, typical * random.lognormal(0, 0.2, count), typical


def test_a_fit_across_sites_recovers_the_law_its_spread_and_a_region(tmp_path):
    site = np.arange(6000) % 12
    places = np.column_stack([np.where(np.arange(12) < 6, -120.0, -80.0), 35 + np.arange(12) % 6])
    trees, dbh, _ = planted(6000, np.where(site < 6, 1.3, 1.0))
    fit_sites(trees, dbh, site, places).save(tmp_path / "a.model")
    model = load_allometry(tmp_path / "a.model")
    for place, factor in (((-119.5, 37.5), 1.3), ((-80.5, 37.5), 1.0)):
        trees, dbh, typical = planted(2000, factor, seed=1)
        sizes = model.diameters(trees, place)
        assert np.median(sizes.dbh / typical) == pytest.approx(np.exp(0.2**2), abs=0.03)  # the root mean square
        assert np.mean((sizes.low < dbh) & (dbh < sizes.high)) == pytest.approx(0.9, abs=0.03)
    assert model.site_sd(GERMANY) > 3 * model.site_sd(FLORIDA)


def test_a_local_fit_leans_on_the_bundled_one_while_stems_are_few():
    base, (check, _, truth) = load_allometry(), planted(500, 1.5, seed=9)
    ratios = [np.median(base.diameters(check, FLORIDA).dbh / truth)]
    spreads = [base.site_sd(FLORIDA)]
    for count in (3, 300):
        trees, _, typical = planted(count, 1.5)
        local = fit_local(base, trees, typical, FLORIDA, mapped=True)
        ratios.append(np.median(local.diameters(check, FLORIDA).dbh / truth))
        spreads.append(local.site_sd(FLORIDA))
    assert ratios[0] + 0.05 < ratios[1] < ratios[2] - 0.05
    assert ratios[2] == pytest.approx(1, abs=0.03)
    assert spreads == sorted(spreads, reverse=True)


def test_a_local_fit_gives_way_to_the_bundled_one_with_distance():
    base, (trees, _, typical) = load_allometry(), planted(300, 1.8)
    local = fit_local(base, trees, typical, FLORIDA, mapped=True)
    next_door, georgia = (-82.3, 30.0), (-83.0, 33.0)
    assert local.diameters(trees, next_door).dbh == pytest.approx(local.diameters(trees, FLORIDA).dbh)
    between = [own.diameters(trees, at).dbh.mean() for own, at in ((base, georgia), (local, georgia), (local, FLORIDA))]
    assert between[0] * 1.1 < between[1] < between[2] / 1.1
    assert local.site_sd(FLORIDA) < local.site_sd(georgia) < base.site_sd(georgia)
    for end in ("dbh", "low", "high"):
        far, usual = (getattr(own.diameters(trees, GERMANY), end) for own in (local, base))
        assert far == pytest.approx(usual, rel=1e-3)
    assert local.site_sd(GERMANY) == pytest.approx(base.site_sd(GERMANY))


@pytest.mark.parametrize("place", [FLORIDA, (-122.0, 45.8), (-147.0, 65.0), (-66.9, 18.0), None])
@pytest.mark.parametrize("name", ["Pinus", "Quercus", ""])
def test_bundled_diameters_grow_with_height_and_crown(place, name):
    height, crown = np.meshgrid(np.geomspace(2, 90, 25), np.geomspace(0.5, 40, 25))
    trees = named_trees(height.ravel(), crown.ravel(), pd.Series([name] * 625))
    dbh = load_allometry().diameters(trees, place).dbh.reshape(25, 25)
    assert (np.diff(dbh, axis=0) > 0).all()
    assert (np.diff(dbh, axis=1) > 0).all()


def test_masses_and_volume_by_hand():
    dbh, height, wood = np.full(2, 30.0), np.full(2, 20.0), wood_of(["Quercus rubra L.", "Pinus taeda"])
    assert masses(dbh, height, wood, tropical=False) == pytest.approx([526.6, 312.9], rel=1e-3)
    assert (abs(wood[:, -2] - 0.48) < 0.02).all()
    assert masses(dbh, height, wood, tropical=True)[0] == pytest.approx(0.0673 * (0.61 * 20 * 900) ** 0.976)
    assert stem_volumes(dbh, height)[0] == pytest.approx(0.42 * 0.0707 * 20, rel=1e-3)
    assert root_shares(dbh, np.array([0, 1])) == pytest.approx([0.189, 0.214], abs=1e-3)


def test_what_taxa_leave_over_goes_by_leaf_type_and_wood_falls_back_on_genus():
    kinds = Kinds.of(["Quercus rubra", "Pinus taeda"], np.array([[0.5, 0.2]]), np.array([0.3]), np.array([0.05]))
    assert kinds.chances[0] == pytest.approx([0.5, 0.2, 0.1, 0.15, 0.05])
    assert (wood_of(["Pinus nonesuch", "Nonesuchia alba"]) == wood_of(["Pinus", "broadleaf"])).all()
    balsa, ironwood = wood_of(["Ochroma pyramidale", "Eusideroxylon zwageri"])[:, -1]
    assert balsa < 0.25 < 0.75 < ironwood


def test_a_palm_does_not_thicken_as_it_grows():
    trees = pd.DataFrame({"height_m": [8.0, 24] * 2, "diameter_m": 6.0})
    sized = size_stems(trees.assign(scientificName=["Cocos nucifera"] * 2 + ["Fagus sylvatica"] * 2))
    short, tall, *beeches = sized["dbh_cm"]
    assert short == tall == pytest.approx(32, abs=2)
    assert beeches[1] > 1.5 * beeches[0]
    assert sized["biomass_kg"][1] == pytest.approx(3 * sized["biomass_kg"][0], rel=0.01)
    unnamed = size_stems(trees.assign(conifer_probability=0.0, palm_probability=1.0))
    assert unnamed["dbh_cm"].nunique() == 1
    # Frangi and Lugo (1985) weighed palms of about 15 cm at 4.5 kg, and 7.7 kg for each metre of stem.
    assert palm_masses(np.array(15.0), np.array(12.0)) == pytest.approx(4.5 + 7.7 * 9, rel=0.05)


def test_city_trees_are_thicker_and_a_genus_counts_only_where_it_was_fitted():
    trees = named_trees(np.full(2, 12.0), np.full(2, 9.0), pd.Series(["Fagus", "Nonesuchia"]))
    forest, city = load_allometry(), load_allometry("urban")
    assert (city.diameters(trees, FLORIDA).dbh > 1.2 * forest.diameters(trees, FLORIDA).dbh).all()
    assert len(set(forest.diameters(trees, FLORIDA).dbh)) == 2
    assert len(set(forest.diameters(trees, GERMANY).dbh)) == 1


def test_a_mapped_city_tree_gains_no_more_by_its_widening_than_a_forest_tree():
    trees = named_trees(np.array([12.0]), np.array([9.0]), pd.Series(["Fagus"]))
    forest, city = (
        model.diameters(trees, FLORIDA).dbh / model.diameters(trees, FLORIDA, mapped=False).dbh
        for model in (load_allometry(), load_allometry("urban"))
    )
    assert 1 < city <= forest


def test_no_height_gives_no_size():
    crowns = pd.DataFrame({"indvdID": list("abcd"), "height_m": [20, np.nan, 1, 20], "diameter_m": [6, 6, 6, np.nan]})
    sized = Sizing(load_allometry(), FLORIDA).columns(crowns, pd.DataFrame(), {})
    assert sized.notna().sum(axis=1).tolist() == [6, 0, 0, 6]
    assert (sized["dbh_low_cm"] < sized["dbh_cm"]).sum() == (sized["dbh_cm"] < sized["dbh_high_cm"]).sum() == 2


def test_borrowed_figures_are_said_to_be():
    notes = {place: " ".join(Sizing(load_allometry(), place).notes()) for place in (FLORIDA, GERMANY, AMAZON)}
    assert notes[FLORIDA].startswith("Volume is borrowed")
    assert notes[GERMANY].count("borrowed") == 3
    assert "borrowed from North" in notes[AMAZON]
    assert "Chave" in notes[AMAZON]


def test_an_allometry_of_format_1_gives_what_it_gave():
    """It holds 2 h^0.5 c^0.5 for broadleaves, half as much again for conifers, and a tenth more for pines."""
    model = load_allometry(Path(__file__).parents[1] / "formats/allometry-1.model")
    trees = named_trees(np.full(3, 16.0), np.array([4, 4, np.nan]), pd.Series(["Fagus", "Pinus", "Fagus"]))
    assert model.diameters(trees, None).dbh == pytest.approx([16, 16 * 1.5 * 1.1, 1.5 * 16])


def test_an_allometry_of_format_2_widens_mapped_crowns():
    """It is format 1's, where a crown that was seen is four times as wide in the field."""
    model = load_allometry(Path(__file__).parents[1] / "formats/allometry-2.model")
    trees = named_trees(np.array([16.0]), np.array([4.0]), pd.Series(["Fagus"]))
    assert [model.diameters(trees, None, mapped=own).dbh[0] for own in (False, True)] == pytest.approx([16, 32])


def test_a_mapped_conifer_is_widened_by_its_own_factor():
    model = replace(load_allometry(None), widening=(2.0, 1.0, 0.75))
    trees = named_trees(np.full(2, 16.0), np.full(2, 4.0), pd.Series(["Fagus", "Pinus"]))
    assert model.widened(trees).crown == pytest.approx([8, 6])


def test_another_kind_of_model_is_refused():
    with pytest.raises(CrownmapError, match="one for allometry"):
        load_allometry(BUNDLED / "looks.model")
