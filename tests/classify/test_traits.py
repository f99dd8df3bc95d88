import numpy as np
import pytest
from helpers import write_raster
from hypothesis import given
from hypothesis import strategies as st
from rasterio.transform import from_origin

from crownmap import open_scenes
from crownmap.classify.traits.reading import conifer_evidence, read_traits
from crownmap.classify.traits.views import chips_of, profiles_of
from crownmap.scene.grid import Grid, enclosing, grown

WEST, NORTH = 500_000, 4_000_040
BY_COLOUR, BY_HEIGHT, DEAD = range(3)


def pixels_around(scene, boxes):
    grid = Grid.covering(grown(enclosing(boxes), 8), 1.0)
    colours = scene.read_rgb(Grid(grid.left, grid.top, 0.2, grid.width * 5, grid.height * 5))
    return grid, colours, scene.read_height(grid)


def traits_in(scene, boxes):
    grid, colours, heights = pixels_around(scene, boxes)
    return read_traits(scene, grid, boxes, colours, heights)


def scene_of(folder, name, bands, pixel_m):
    return open_scenes(write_raster(folder / name, bands, from_origin(WEST, NORTH, pixel_m, pixel_m)))[0]


@pytest.fixture(scope="module")
def stand(small):
    return open_scenes([small.files["rgb"], small.files["chm"]])[0], small.stand.trees.bounds.to_numpy()


@given(st.floats(-3, 9), st.floats(-3, 9))
def test_a_chip_is_centred_on_its_box_and_blank_beyond_the_image(x, y):
    grid = Grid(0, 6, 0.2, 30, 30)
    east, north = grid.centres(*np.indices(grid.shape))
    (chip,) = chips_of(np.stack([east, north, east]), grid, np.array([[x - 1, y - 2, x + 1, y + 2]]), 8)
    steps = (np.arange(8) - 3.5) * 0.2
    wanted = np.stack(np.meshgrid(x + steps, y - steps))
    inside, outside = (abs(wanted - 3) < 2.89).all(axis=0), (abs(wanted - 3) > 3.11).any(axis=0)
    np.testing.assert_allclose(chip[:2, inside], wanted[:, inside], atol=0.101)
    assert not chip[:, outside].any()


def test_a_profile_is_taken_around_the_crowns_own_top():
    heights = np.full((21, 21), 10.0)
    heights[9:12, 10:13], heights[10, 11] = 17, 20
    heights[8, 8] = 30  # a neighbour in the box's corner
    (profile,) = profiles_of(heights, Grid(0, 21, 1.0, 21, 21), np.array([[8.0, 8, 13, 13]]))
    assert list(profile) == [20, 5, *[17] * 3, *[10] * 9]


def test_a_crown_alone_has_the_traits_that_it_has_in_its_block(stand):
    scene, boxes = stand
    boxes = np.vstack([boxes[:8], boxes[:8].round()])  # whole metres put centres on the edges of pixels
    alone = np.vstack([traits_in(scene, box[None]) for box in boxes])
    assert np.isfinite(alone).all()
    np.testing.assert_allclose(alone, traits_in(scene, boxes), atol=1e-4)


def test_many_crowns_and_none(stand):
    scene, boxes = stand
    grid, *pixels = pixels_around(scene, boxes)
    few, many = (read_traits(scene, grid, own, *pixels) for own in (boxes, np.tile(boxes, (30, 1))))
    assert len(many) > 512
    np.testing.assert_allclose(many, np.tile(few, (30, 1)), atol=1e-4)
    assert read_traits(scene, grid, boxes[:0], *pixels).shape == (0, 3)


@pytest.mark.parametrize(("sensor", "known"), [("rgb", [True, False, True]), ("chm", [False, True, False])])
def test_a_missing_sensor_says_nothing_and_a_lone_one_says_more(stand, sensor, known):
    scene, boxes = stand
    traits = traits_in(scene.only([sensor]), np.vstack([boxes, boxes[:1] + 45]))
    assert (np.isfinite(traits[:-1]) == known).all()
    assert np.isnan(traits[-1]).all()
    own = known.index(True)
    assert abs(traits[:-1, own]).sum() > abs(traits_in(scene, boxes)[:, own]).sum()


def test_a_spire_is_a_conifer_a_dome_a_broadleaf_and_open_ground_neither(tmp_path):
    rows, columns = np.indices((20, 60)) + 0.5
    spire, dome = np.hypot(rows - 10.5, columns - 10.5), np.hypot(rows - 10.5, columns - 30.5)
    heights = np.where(spire < 3, 22 - 4 * spire, 0) + np.where(dome < 6, 22 - 0.12 * dome**2, 0)
    scene = scene_of(tmp_path, "chm.tif", heights[None].astype(np.float32), 1)
    boxes = np.array([[7.5, -13.5, 13.5, -7.5], [24.5, -16.5, 36.5, -4.5], [48, -12, 52, -8]]) + [WEST, NORTH] * 2
    traits = traits_in(scene, boxes)
    aided, unaided = (conifer_evidence(traits, shares_known=known) for known in (True, False))
    assert list(np.sign(aided)) == [1, -1, 0]
    assert list(np.sign(unaided - aided)) == [1, -1, 0]
    assert abs(unaided[:2]).min() > np.log(2)
    assert np.isnan(traits[2, BY_HEIGHT])


def test_a_living_stand_is_alive_until_a_crown_turns_grey(stand):
    scene, boxes = stand
    grid, colours, _ = pixels_around(scene, boxes)
    assert read_traits(scene, grid, boxes, colours, None)[:, DEAD].max() < 0.3
    chosen = np.hypot(*((boxes[:, :2] + boxes[:, 2:]) / 2 - [WEST + 20, NORTH - 20]).T).argmin()
    left, top, right, bottom = Grid(grid.left, grid.top, 0.2, *colours.shape[:0:-1]).spans(boxes)[chosen]
    colours[:, top:bottom, left:right] = colours[1, top:bottom, left:right] * 1.2
    assert list(np.flatnonzero(read_traits(scene, grid, boxes, colours, None)[:, DEAD] >= 0.5)) == [chosen]


def test_a_flights_colour_balance_hardly_moves_the_leaf_type(stand):
    scene, boxes = stand
    grid, colours, _ = pixels_around(scene, boxes)
    tinted = colours * 0.8 + np.array([0.02, 0.05, 0.15], np.float32)[:, None, None]
    plain, cast = (read_traits(scene, grid, boxes, own, None)[:, BY_COLOUR] for own in (colours, tinted))
    assert abs(plain - cast).max() < plain.std() / 3


def test_coarse_pixels_weaken_the_evidence_and_then_end_it(small, stand, tmp_path):
    scene, boxes = stand
    grid, colours, _ = pixels_around(scene, boxes)

    def declared(pixels):
        """The same picture, from a file that has this many times larger pixels."""
        coarse = scene_of(tmp_path, f"{pixels}.tif", small.stand.rgb()[:, ::pixels, ::pixels], pixels / 10)
        return read_traits(coarse, grid, boxes, colours, None)

    assert abs(declared(10)[:, BY_COLOUR]).sum() < abs(declared(1)[:, BY_COLOUR]).sum()
    assert np.isnan(declared(20)).all()
