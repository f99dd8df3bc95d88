from affine import Affine
from helpers import read_raster, write_raster

from crownmap import open_scenes
from crownmap.training.plots import annotated_plots
from crownmap.training.species import plot_labels


def test_the_training_set_is_read_with_its_quirks(plots):
    assert len(plots) == 83  # OSBS_35 repeats OSBS_16, and MLBS_7 has no boxes
    assert {(plot.scene.crs, plot.scene.sensors) for plot in plots} == {("EPSG:32617", ("rgb", "hsi", "chm", "las"))}
    assert sum(len(plot.crowns) for plot in plots) == 1174
    labels = plot_labels(plots, None)
    assert (len(labels), labels["taxonID"].nunique(), labels["dead"].sum()) == (1057, 33, 53)
    assert max(plot.scene.read_height(plot.scene.grid(0.5)).max() for plot in plots[:46]) < 40  # noise lies higher


def test_sensors_are_aligned_under_our_own_crowns_but_not_under_drawn_ones(large, tmp_path):
    bands, transform, _ = read_raster(large.files["rgb"])
    moved = write_raster(tmp_path / "rgb.tif", bands, Affine.translation(-2, 1) * transform)
    scenes, trees = open_scenes([moved, large.files["chm"]]), large.stand.trees
    assert annotated_plots(scenes, trees)[0].scene.offsets
    assert not annotated_plots(scenes, trees[["geometry"]])[0].scene.offsets
