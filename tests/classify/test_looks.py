"""Reading a crown's looks, and what a stand's and a crown's looks say, on planted values."""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import pytest
import shapely
from helpers import write_raster
from planted import trees_of
from rasterio.transform import from_origin

from crownmap import classify_crowns, load_classifier, map_trees, open_run, open_scenes
from crownmap.classify.cover import cover_of
from crownmap.classify.looks.form import form_of
from crownmap.classify.looks.model import KINDS, WITNESSES, Witness, bundled_looks, inputs_of
from crownmap.classify.looks.reading import BLOCKS
from crownmap.classify.looks.returns import PROFILE, measure_returns
from crownmap.classify.naming import Naming
from crownmap.classify.samples import LOG_HEIGHT
from crownmap.classify.settings import SpeciesSettings
from crownmap.classify.site import Site, SiteShift, read_shifts, write_shifts
from crownmap.delineate.detector.detector import Detector
from crownmap.flora.composition import Composition
from crownmap.flora.taxa import taxon_of
from crownmap.pipeline.steps import describing
from crownmap.scene.grid import Grid

WEST, NORTH = 500_000, 4_000_040
NONE = np.empty(0)


def crowns_at(boxes):
    return gpd.GeoDataFrame(
        {"indvdID": [f"T{n}" for n in range(len(boxes))]}, geometry=shapely.box(*boxes.T), crs=32617
    )


def picture_of(path, bands, pixel_m):
    return write_raster(path, bands, from_origin(WEST, NORTH, pixel_m, pixel_m))


def test_a_form_is_taken_around_the_crowns_own_top():
    heights = np.full((21, 21), 10.0)
    heights[9:12, 10:13], heights[10, 11] = 17, 20
    heights[8, 8] = 30  # a neighbour in the box's corner
    (form,) = form_of(heights, Grid(0, 21, 1.0, 21, 21), np.array([[8.0, 8, 13, 13]]))
    np.testing.assert_allclose([*np.expm1(form[:2]), *np.sinh(form[2:])], [20, 5, *[3] * 3, *[10] * 9])


def test_a_crowns_heights_leave_out_the_ground_the_understory_and_a_neighbour():
    crown, under, ground = np.linspace(10, 20, 101), np.full(8, 3.0), np.zeros(30)
    heights = np.r_[crown, under, ground, 35]
    places = np.vstack([np.random.default_rng(0).uniform(4, 6, (139, 2)), [2.1, 2.1]])
    points = np.column_stack([places, heights, heights == 0, np.full(140, 50), 1 + (heights < 5)])
    grid, boxes = Grid(0, 20, 1.0, 20, 20), np.array([[2.0, 2, 8, 8], [12, 12, 16, 16]])

    def measured(own):
        return measure_returns(own, grid, cover_of(shapely.box(*boxes.T), grid), boxes)

    np.testing.assert_allclose(measured(points)["profile"][0], [14.6, 18.92, 10.5])
    assert all(np.isnan(block[1]).all() for block in (*measured(points).values(), *measured(points[:0]).values()))
    photographed = measured(np.column_stack([points[:, :4], np.zeros(140), np.ones(140)]))
    assert [np.isfinite(photographed[name][0]).all() for name in ("profile", "points", "intensity")] == [
        True,
        False,
        False,
    ]


def test_only_a_job_with_points_has_their_heights(small, tmp_path):
    map_trees(small.files["las"], tmp_path, method="silva2016")
    trees = open_run(tmp_path).trees.dropna(subset=list(PROFILE))
    assert len(trees) > 20
    assert (np.diff(trees[["crown_base_m", "height_p50_m", "height_p90_m"]], axis=1) >= 0).all()
    assert 0 < (trees["height_m"] - trees["height_p90_m"]).median() < 2
    given = classify_crowns(small.files["las"], trees[["indvdID", "geometry"]]).crowns
    np.testing.assert_allclose(given[list(PROFILE)], trees[list(PROFILE)], atol=0.011)
    assert not set(PROFILE) & set(classify_crowns(small.files["chm"], trees[["indvdID", "geometry"]]).crowns)


def test_a_crown_alone_has_the_looks_that_it_has_in_its_block(small):
    (scene,) = open_scenes([small.files["rgb"], small.files["las"]])
    boxes = small.stand.trees.bounds.to_numpy()[:2]
    crowns = crowns_at(np.vstack([boxes, boxes.round()]))  # whole metres put centres on the edges of pixels
    together = describing.described_samples(scene, crowns, NONE)
    assert np.isfinite(inputs_of(together.features, ("description", "tones", "form", "profile"))).all()
    for row in range(len(crowns)):
        alone = describing.described_samples(scene, crowns[row : row + 1], NONE)
        np.testing.assert_allclose(
            *(inputs_of(own.features, tuple(BLOCKS))[r] for own, r in ((alone, 0), (together, row))), atol=0.02
        )


@pytest.mark.parametrize(
    ("sensor", "method", "passes"), [("chm", "silva2016", 0), ("rgb", "detector", 0), ("both", "silva2016", 1)]
)
def test_a_second_network_runs_only_on_colour_that_the_first_did_not_describe(
    small, tmp_path, monkeypatch, sensor, method, passes
):
    describe, calls = Detector.descriptions, []
    monkeypatch.setattr(Detector, "descriptions", lambda *given: calls.append(1) or describe(*given))
    files = [small.files[name] for name in (("rgb", "chm") if sensor == "both" else [sensor])]
    map_trees(files, tmp_path, method=method)
    assert len(calls) == passes
    assert open_run(tmp_path).trees["dead_probability"].notna().mean() == pytest.approx(float(sensor != "chm"), abs=0.1)


def test_spires_are_conifers_domes_broadleaves_and_open_ground_neither(tmp_path):
    rows, columns = np.indices((20, 60)) + 0.5
    spire, dome = np.hypot(rows - 10.5, columns - 10.5), np.hypot(rows - 10.5, columns - 30.5)
    heights = np.where(spire < 3, 22 - 4 * spire, 0) + np.where(dome < 6, 22 - 0.12 * dome**2, 0)
    boxes = np.array([[7.5, -13.5, 13.5, -7.5], [24.5, -16.5, 36.5, -4.5], [48, -12, 52, -8]]) + [WEST, NORTH] * 2
    file = picture_of(tmp_path / "chm.tif", heights[None].astype(np.float32), 1)
    crowns = classify_crowns(file, crowns_at(boxes), species_list=["Picea abies", "Fagus sylvatica"]).crowns
    assert crowns["likeliest_species"][:2].tolist() == ["Picea abies", "Fagus sylvatica"]
    assert (
        crowns["conifer_probability"][0]
        > 0.7
        > crowns["conifer_probability"][2]
        > 0.3
        > crowns["conifer_probability"][1]
    )


def test_a_living_stand_is_alive_until_a_crown_turns_grey_and_coarse_pixels_say_nothing(small, tmp_path):
    boxes, colours = small.stand.trees.bounds.to_numpy(), small.stand.rgb()
    chosen = np.hypot(*((boxes[:, :2] + boxes[:, 2:]) / 2 - [WEST + 20, NORTH - 20]).T).argmin()
    left, top, right, bottom = Grid(WEST, NORTH, 0.1, 400, 400).spans(boxes)[chosen]
    colours[:, top:bottom, left:right] = (colours[1, top:bottom, left:right] * 1.2).clip(0, 254)

    def dead(step):
        file = picture_of(tmp_path / f"{step}.tif", colours[:, ::step, ::step], step / 10)
        return classify_crowns(file, crowns_at(boxes)).crowns["is_dead"]

    assert np.flatnonzero(dead(1)).tolist() == [chosen]
    assert dead(20).isna().all()


def planted_looks():
    """A model whose scores are the first columns of the description: one for each kind, and one for oaks."""
    scores = len(KINDS) + 1
    widths = {
        name: inputs_of(trees_of({"Acer rubrum": 1}, "").features, own).shape[1] for name, own in WITNESSES.items()
    }
    witnesses = {
        name: Witness(np.eye(width, scores), np.zeros(scores), *np.outer([0.5, 0.2, 0.15], np.ones(scores)))
        for name, width in widths.items()
    }
    return replace(bundled_looks(), genera=("Quercus",), witnesses=witnesses)


def looking(names, *, flight=0.0, planted=0.0):
    """Trees whose scores are as that model expects, but for a shift of the whole flight."""
    trees = trees_of(names, "new").without("hsi")
    taxa = trees.table["scientificName"].map(taxon_of)
    conifer, palm, oak = (
        np.array([getattr(own, part) == value for own in taxa], float)
        for part, value in (("leaf_type", "conifer"), ("leaf_type", "palm"), ("genus", "Quercus"))
    )
    kinds = np.column_stack([conifer, palm, np.full(len(trees), planted), conifer, conifer, oak])
    scores = (kinds + kinds.mean(axis=0)) / 2 + np.random.default_rng(0).normal(0, 0.1, kinds.shape)
    scores[:, 3:] += flight
    trees.features["description"][:] = np.pad(scores, ((0, 0), (0, 64 - len(KINDS) - 1)))
    for block in ("tones", "colour", "pixel_size"):
        trees.features[block][:] = 0.1
    return trees


def named(trees, shares, **facts):
    flora = shares and Composition.of({taxon_of(name): share for name, share in shares.items()}, 0, "")
    site = Site(SiteShift.measured(trees, "", "", 1), flora, by_place=True, looks=planted_looks(), **facts)
    return Naming(load_classifier(), site).name(trees)[0]


@pytest.mark.parametrize("flight", [0, 3])
def test_neighbours_are_told_apart_whatever_the_flight_and_all_ranks_agree(flight):
    names = {"Picea rubens": 30, "Quercus rubra": 30, "Acer rubrum": 30}
    trees = looking(names, flight=flight)
    columns = named(trees, names)
    assert (columns["likeliest_species"] == trees.table["scientificName"]).mean() > 0.9
    specific = columns.dropna(subset="scientificName")
    assert len(specific) > 45
    assert (specific["leaf_type"] == specific["scientificName"].map(lambda name: taxon_of(name).leaf_type)).all()


def test_a_stands_shares_follow_its_looks_against_the_flora():
    flora = {"Picea rubens": 3, "Acer rubrum": 7}
    shares = [named(looking({name: 50}), flora)["conifer_probability"].mean() for name in flora]
    assert shares[0] > 0.7 > 0.15 > shares[1]


def test_a_plantation_of_palms_is_not_given_the_native_flora():
    flora = {"Populus fremontii": 9, "Pinus jeffreyi": 1}
    wild, town, palms = (
        named(looking({name: 40}, planted=planted), flora)["name"]
        for name, planted in (("Populus fremontii", 0), ("Populus fremontii", 1), ("Elaeis guineensis", 1))
    )
    assert [own.mode()[0] for own in (wild, town, palms)] == ["Populus fremontii", "broadleaf", "palm"]
    assert (
        named(looking({"Populus fremontii": 40}, planted=1), flora, listed=True)["name"].mode()[0]
        == "Populus fremontii"
    )


def test_a_list_of_stems_does_not_hand_a_tall_canopy_to_the_understory():
    stems, trees = (
        {"Cornus florida": 85, "Liriodendron tulipifera": 15},
        trees_of({"Acer rubrum": 20}, "").without("hsi"),
    )

    def likeliest(metres):
        trees.features["structure"][:], trees.features["structure"][:, LOG_HEIGHT] = 0, np.log1p(metres)
        return set(named(trees, stems, listed=True)["likeliest_species"])

    assert (likeliest(30), likeliest(5)) == ({"Liriodendron tulipifera"}, {"Cornus florida"})


def test_without_heights_the_taller_listed_stems_are_the_canopy_unless_they_are_few():
    trees = trees_of({"Acer rubrum": 20}, "").without("hsi", "chm")

    def likeliest(low_stems):
        stems = {"Cornus florida": low_stems, "Liriodendron tulipifera": 100 - low_stems}
        return named(trees, stems, listed=True)["likeliest_species"].mode()[0]

    assert (likeliest(70), likeliest(95)) == ("Liriodendron tulipifera", "Cornus florida")


def test_many_bare_crowns_are_out_of_season_only_where_trees_drop_their_leaves(monkeypatch):
    trees = looking({"Acer rubrum": 40})

    def dead(share, taxon):
        chances = np.where(np.arange(40) < 40 * share, 0.7, 0.05)
        monkeypatch.setattr(type(bundled_looks().mortality), "probability", lambda _, own: chances[: len(own["form"])])
        naming = SpeciesSettings(species_list=[taxon]).naming_for("here", trees, None)
        return naming.name(trees)[0]["is_dead"].sum(), any("out of season" in own.text for own in naming.findings)

    assert [dead(0.1, "Acer rubrum"), dead(0.8, "Picea rubens"), dead(0.8, "Acer rubrum")] == [
        (4, False),
        (32, False),
        (0, True),
    ]


def test_a_saved_shift_keeps_the_canopys_looks(tmp_path):
    spruces, maples = (looking({name: 40}) for name in ("Picea rubens", "Acer rubrum"))
    write_shifts(
        [replace(SiteShift.measured(spruces, "here", load_classifier().digest, 1), bare_share=0.2)], tmp_path / "s.json"
    )
    shift = SpeciesSettings(site_shift=tmp_path / "s.json").naming_for("here", maples, None).shift
    assert shift == read_shifts(tmp_path / "s.json")["here"]
    assert (shift.canopy_mean("description")[0][0], shift.bare_share) == pytest.approx((1, 0.2), abs=0.05)
