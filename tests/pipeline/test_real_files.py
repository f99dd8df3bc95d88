"""Real files as users bring them. Nothing here scores a bundled model on its training plots."""

import pytest
from helpers import crowns_in, f1

import crownmap

TOO_MANY = pytest.mark.xfail(reason="From reflectance alone the detector draws too many crowns.", strict=True)


@pytest.mark.parametrize(
    ("pattern", "least", "most"),
    [
        ("*BART*image*", 100, 500),
        ("*BART*CHM*", 100, 500),
        ("*BART*", 100, 500),
        ("*HARV*image*", 20, 90),
        ("*HARV*reflectance*", 10, 90),
        ("*HARV*", 20, 90),
        ("SJER_052.tif", 4, 30),
        ("SJER_052.laz", 4, 30),
        ("SJER_052_CHM.tif", 4, 30),
        pytest.param("SJER_052_hyper*", 3, 40, marks=TOO_MANY),
        ("SJER_052*.[tl]*", 4, 30),
        pytest.param("SJER_reflectance*", 0, 30, marks=TOO_MANY),
        ("OSBS_006.laz", 200, 800),
        ("OSBS_dense*", 10, 150),
        ("MixedConifer.laz", 150, 300),
    ],
)
def test_users_files_map(data, tmp_path, cli, pattern, least, most):
    cli("run", *(data / "formats").glob(pattern), "--out", tmp_path)
    crowns = crowns_in(tmp_path / "crowns.gpkg")
    assert least <= len(crowns) <= most
    assert not (crowns["height_m"] > 45).any()


def test_the_points_and_the_raster_of_one_plot_give_the_same_trees(data):
    points, raster = (crownmap.find_crowns(data / "formats" / name) for name in ("SJER_052.laz", "SJER_052_CHM.tif"))
    assert f1(raster, points) > 0.6


def test_a_tile_with_undeclared_nan(data):
    (scene,) = crownmap.open_scenes(data / "formats/NEON_D16_ABBY_DP3_559000_5070000_CHM.tif")
    whole, tiled = (crownmap.find_crowns(scene, method="dalponte2016", tile_size=size) for size in (1000, 170))
    assert 5000 < len(whole) < 30_000
    assert whole["height_m"].max() == pytest.approx(50.74)
    assert sorted(zip(whole["indvdID"], whole["area_m2"])) == sorted(zip(tiled["indvdID"], tiled["area_m2"]))
