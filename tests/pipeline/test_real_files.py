"""Real files as users bring them. Nothing here scores a bundled model on its training plots."""

import pytest
import rasterio
from helpers import crowns_in, f1

import crownmap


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
        ("SJER_052_hyper*", 4, 20),
        ("SJER_052*.[tl]*", 4, 30),
        ("SJER_reflectance*", 0, 20),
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


def test_reflectance_finds_trees_that_heights_do_both_alone_and_beside_a_small_picture(data, tmp_path):
    (spectra,) = (data / "formats").glob("SJER_052_hyper*")
    with rasterio.open(data / "formats/SJER_052.tif") as whole:
        corner, profile = whole.read(window=((0, 100), (0, 100))), whole.profile | {"width": 100, "height": 100}
    with rasterio.open(tmp_path / "corner.tif", "w", **profile) as part:
        part.write(corner)
    by_height, alone = crownmap.find_crowns(data / "formats/SJER_052_CHM.tif"), crownmap.find_crowns(spectra)
    beside = crownmap.find_crowns([spectra, tmp_path / "corner.tif"])
    assert f1(by_height, alone) > 0.4
    assert f1(by_height, beside) > 0.4


def test_the_points_and_the_raster_of_one_plot_give_the_same_trees(data):
    points, raster = (crownmap.find_crowns(data / "formats" / name) for name in ("SJER_052.laz", "SJER_052_CHM.tif"))
    assert f1(raster, points) > 0.6


def test_a_tile_with_undeclared_nan(data):
    (scene,) = crownmap.open_scenes(data / "formats/NEON_D16_ABBY_DP3_559000_5070000_CHM.tif")
    whole, tiled = (crownmap.find_crowns(scene, method="dalponte2016", tile_size=size) for size in (1000, 170))
    assert 5000 < len(whole) < 30_000
    assert whole["height_m"].max() == pytest.approx(50.74)
    assert sorted(zip(whole["indvdID"], whole["area_m2"])) == sorted(zip(tiled["indvdID"], tiled["area_m2"]))
