from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from crownmap import delineator
from crownmap.base.units import Units
from crownmap.crowns.columns import conformed
from crownmap.inventory.crowding import cover_around, crowding, naturalness
from crownmap.inventory.crown_cells import tree_cells
from crownmap.inventory.hidden import HiddenStems, hidden_stems
from crownmap.inventory.stand import figures_per_hectare, top_heights, tree_sums
from crownmap.inventory.stand_table import class_edges
from crownmap.inventory.tally import WHOLE_AREA, Counted, Ground, Stand
from crownmap.inventory.totals import TOTALS, StandRule
from crownmap.scene.grid import Grid

NAMED = {"taxonID": "A", "probability": 1.0, "name": "a", "rank": "species", "sensors": "rgb", "height_m": 20.0}


ERRORS = dict.fromkeys(TOTALS, 0.2)
HIDDEN = HiddenStems(0.3, 2.0, -0.5, 0.5, ERRORS, ERRORS, dict.fromkeys(TOTALS, 2.0))


def table(dbh, *, spread=0.3, crowding=0.0, **more):
    dbh = np.array(dbh, float)
    ends = {"dbh_low_cm": dbh / np.exp(1.645 * spread), "dbh_high_cm": dbh * np.exp(1.645 * spread)}
    amounts = {"volume_m3": dbh / 100, "biomass_kg": 10 * dbh, "carbon_kg": 5 * dbh, "crowding": crowding}
    return pd.DataFrame({"dbh_cm": dbh, **ends, **amounts, **NAMED, **more})


def figures(dbh, hectares, *, min_dbh=10, **more):
    sums = tree_sums(table(dbh, **more), StandRule(HIDDEN, 0.1, ERRORS, min_dbh))
    return figures_per_hectare(sums.sum().to_frame().T, np.array([hectares])).iloc[0]


def test_figures_by_hand():
    stand = figures([20, 40, 120, 60], 0.5, is_dead=[False, False, False, True], conifer_probability=[1, 0.5, 0, 1])
    assert stand["basal_area_m2_ha"] == pytest.approx(2 * np.pi * (0.01 + 0.04 + 0.36))
    assert stand[["biomass_t_ha", "carbon_t_ha", "conifer_share", "dead_share"]].tolist() == [3.6, 1.8, 0.5, 0.25]
    classes = stand.filter(like="trees_per_ha_dbh_").rename(lambda name: name[17:])
    assert dict(classes[classes > 0]) == {"20_30": 2, "40_50": 2, "100_up": 2}
    assert stand["co2e_t_ha"] == pytest.approx(1.8 * 44 / 12)
    assert stand[["stems_per_ha", "volume_m3_ha", "mapped_volume_m3_ha"]].tolist() == pytest.approx([6, 3.6, 3.6])
    assert stand["dbh_diversity"] == pytest.approx(np.log(3))


def test_a_conifer_hides_its_own_number_of_stems():
    trees = table([40, 40], crowding=1.0, conifer_probability=[0.0, 1.0])
    rule = StandRule(replace(HIDDEN, split=0.0, conifers=3.0), 0.1, ERRORS)
    under_broadleaf, under_conifer = tree_sums(trees, rule)["stems"] - 1
    assert under_conifer == pytest.approx(3 * under_broadleaf)
    assert under_broadleaf > 0


@pytest.mark.parametrize(("trees", "spread"), [(1, 0.6), (100_000, 0.2)])
def test_the_sites_error_does_not_average_out(trees, spread):
    stand = figures([30] * trees, 1)
    assert np.log(stand["basal_area_high_m2_ha"] / stand["basal_area_m2_ha"]) == pytest.approx(1.645 * spread, rel=1e-3)


def test_no_trees_is_no_carbon_but_no_heights_is_unknown_carbon():
    assert figures([], 1)["carbon_t_ha"] == 0
    assert np.isnan(figures([np.nan], 1)["carbon_t_ha"])
    assert figures([np.nan, 30], 1)["sized_share"] == 0.5


def test_the_least_diameter_limits_the_stand_and_not_the_sum_over_mapped_trees():
    stand = figures([8, 20, 40], 1, min_dbh=25)
    assert stand[["stems_per_ha", "mapped_stems_per_ha", "stems_per_ha_dbh_20_30"]].tolist() == [1, 1, 0]
    assert stand["basal_area_m2_ha"] == pytest.approx(np.pi * 0.04)
    assert stand["mapped_basal_area_m2_ha"] == pytest.approx(np.pi * (0.0016 + 0.01 + 0.04))


def test_hidden_stems_are_those_of_a_draw_from_their_law():
    ratios = np.random.default_rng(0).lognormal(np.log(0.5), 0.45, 400_000)
    drawn = 40 * ratios[(ratios < 1) & (ratios >= 0.25)]
    each = 0.8 * 2 * (20 / 15) ** -0.5 / len(ratios)
    stand = figures([40], 1, crowding=0.8)
    assert stand["stems_per_ha"] == pytest.approx(0.76 + each * len(drawn), rel=0.003)
    assert stand["stems_per_ha_dbh_10_20"] == pytest.approx(each * (drawn < 20).sum(), rel=0.01)
    assert stand["basal_area_m2_ha"] == pytest.approx(np.pi / 4e4 * (0.76 * 1600 + each * drawn @ drawn), rel=0.003)
    assert figures([40], 1, crowding=0.8, palm_probability=1.0)["stems_per_ha"] == 1


def counted_stand(dbh, closed, min_dbh, units):
    trees, stand = table(dbh, crowding=closed), Stand()
    chances = pd.DataFrame({"ACRU": 0.699, "PIST": 0.3, "TSCA": 0.001}, trees.index)
    stand.add_ground(Ground(WHOLE_AREA, 5000, 5000, 4000))
    stand.add_stems(
        trees, Counted.of(trees, StandRule(HIDDEN, 0.1, ERRORS, min_dbh), class_edges(min_dbh, units)), chances
    )
    return stand


NAMES = {"ACRU": "Acer rubrum L.", "PIST": "Pinus strobus", "TSCA": "Tsuga canadensis"}
TABLED = ["stems_per_ha", "basal_area_m2_ha", "volume_m3_ha", "biomass_t_ha", "carbon_t_ha"]


@given(st.lists(st.floats(2, 160), min_size=1, max_size=8), st.floats(0, 1), st.floats(0, 35), st.booleans())
def test_the_stand_table_adds_up_to_the_totals(dbh, closed, min_dbh, imperial):
    stand = counted_stand(dbh, closed, min_dbh, Units(imperial))
    rows, totals = stand.stand_table(NAMES), pd.Series(stand.figures(), dtype=float)
    assert rows[TABLED].sum().tolist() == pytest.approx(totals[TABLED].tolist(), rel=1e-3, abs=5e-3)
    assert totals.filter(like="stems_per_ha_dbh").sum() == pytest.approx(totals["stems_per_ha"], abs=1e-3)
    assert rows["mapped_trees"].sum() == pytest.approx(len(dbh), rel=1e-3)
    assert set(rows["species"]) == {"Acer rubrum", "Pinus strobus", "conifer"}


def test_a_table_takes_the_plots_totals_and_keeps_each_stem_in_its_class():
    stand = counted_stand([15, 25, 35, 45, 55], 1.0, 10, Units())
    totals = stand.sums.copy()
    totals[["stems", "basal_area"]] *= np.array([2.0, 1.3])
    stand.set_totals(totals, pd.Series({"plots": 5, "error": 1, "amount": 10, "unlike": 0}))
    rows, figures = stand.stand_table(NAMES), stand.figures()
    assert rows[TABLED].sum().tolist() == pytest.approx([figures[name] for name in TABLED], rel=1e-3)
    assert rows.query("dbh_from_cm == 10")["stems_per_ha"].sum() == pytest.approx(
        figures["stems_per_ha_dbh_10_20"], 1e-3
    )
    means = 200 * np.sqrt(rows["basal_area_m2_ha"] / rows["stems_per_ha"] / np.pi)
    assert means.between(rows["dbh_from_cm"], rows["dbh_to_cm"]).all()


def test_only_closed_natural_canopy_is_crowded():
    random, grid = np.random.default_rng(0), Grid(0, 60, 0.5, 120, 120)
    rows = np.mgrid[2:60:4, 2:60:4].reshape(2, -1).T + random.normal(0, 0.15, (225, 2))
    wild, heights = random.uniform(0, 60, (225, 2)), random.normal(20, 3, 225)
    assert naturalness(rows, heights).max() == naturalness(wild, 20 + 0.1 * heights).max() == 0
    assert naturalness(wild, heights).min() == 1
    lone = np.where(np.hypot(*(own - 30 for own in grid.centres(*np.indices(grid.shape)))) < 10, 20.0, 0)
    closed = np.where(np.indices(grid.shape)[1] < 62, 20, np.nan)  # the data ends beside the tree
    covers = [cover_around(own, grid, np.array([[30.0, 30]]), np.array([20.0]))[0] for own in (lone, closed)]
    assert crowding(np.array(covers), np.ones(2)).tolist() == [0, 1]


def test_a_method_that_was_not_fitted_as_it_is_set_states_no_smaller_error():
    usual, other = (hidden_stems(delineator("watershed", window=own).describe()) for own in (None, 7))
    unknown = hidden_stems({"method": "mine"})
    assert other.count == usual.count != unknown.count
    assert usual.site_sd["basal_area"] < other.site_sd["basal_area"] == unknown.site_sd["basal_area"]


def test_top_height_is_of_the_hundred_tallest_a_hectare():
    stand, heights, counts = np.array([(0, 10, 5), (1, 7, 1), (0, 30, 1), (0, 20, 1)]).T
    found = top_heights(stand, heights, counts, np.array([0.03, 1, 1]))
    assert found == pytest.approx([20, 7, np.nan], nan_ok=True)


def test_a_cell_goes_to_the_nearest_top_among_the_crowns_that_hold_it():
    random, grid = np.random.default_rng(0), Grid(100, 230, 0.5, 50, 60)
    tops = random.uniform([95, 195], [130, 235], (40, 2))
    shapes = shapely.buffer(shapely.points(tops), random.uniform(1, 5, 40))
    shapes[::2] = shapely.envelope(shapes[::2])
    shapes[::3] = shapely.difference(shapes[::3], shapely.buffer(shapely.points(tops[::3] + 0.2), 0.7))
    shapes[::5] = shapely.union(shapes[::5], shapely.buffer(shapely.points(tops[::5] + 6), 1.1))
    x, y = (own[..., None] for own in grid.centres(*np.indices(grid.shape)))
    away = np.where(shapely.intersects_xy(shapes, x, y), np.hypot(x - tops[:, 0], y - tops[:, 1]), np.inf)
    expected = np.where(np.isinf(away).all(axis=2), 0, away.argmin(axis=2) + 7)
    assert (tree_cells(grid, shapes, tops, np.arange(40) + 7) == expected).all()


def test_a_class_that_is_a_genus_counts_the_trees_that_bear_its_name():
    trees = pd.DataFrame({"taxonID": ["MAGNO", "ACRU", "ACRU"], "name": ["Magnolia", "Magnolia", "Acer rubrum"]})
    (stand := Stand()).add_names(conformed(trees, "species"), pd.DataFrame({"MAGNO": [0.5] * 3, "ACRU": 0.5}), 0)
    named = stand.taxa({"MAGNO": "Magnolia sp.", "ACRU": "Acer rubrum L."})["named_trees"]
    assert named.to_dict() == {"MAGNO": 2, "ACRU": 1}
