import numpy as np
import pytest
from helpers import read_raster

from crownmap import CrownmapError, open_scenes


@pytest.mark.parametrize(("layer", "sensor", "full"), [("rgb", "rgb", 255), ("height", "chm", 1)])
def test_a_layer_is_its_file(small, layer, sensor, full):
    (scene,), (stored, transform, _) = open_scenes(small.files[sensor]), read_raster(small.files[sensor])
    raster = scene.read(layer)
    np.testing.assert_allclose(raster.values, stored / full, atol=1e-6)
    assert (raster.transform, raster.crs, raster.bounds) == (transform, "EPSG:32617", scene.bounds)


def test_a_window_of_reflectance_has_every_band_as_stored(small):
    (scene,), (x, y) = open_scenes(small.folder), small.stand.origin
    raster = scene.read("reflectance", bounds=(x + 10, y + 30, x + 15, y + 90))
    assert (len(raster.wavelengths), raster.bounds) == (426, (x + 10, y + 30, x + 15, y + 40))
    np.testing.assert_allclose(raster.values, small.stand.reflectance()[:10, 10:15].transpose(2, 0, 1) / 1e4, atol=1e-5)
    assert len(scene.read_points(np.array(raster.bounds))) == len(scene.read_points(raster.bounds)) > 0
    assert scene.read("terrain", resolution=4).values.shape == (1, 10, 10)


@pytest.mark.parametrize(
    ("layer", "options", "message"),
    [
        ("height", {}, "has no layer 'height'. It has rgb"),
        ("rgb", {"bounds": (0, 0, 1, 1)}, "miss"),
        ("rgb", {"bounds": (0, 0)}, "four numbers"),
        ("rgb", {"resolution": 0}, "positive"),
        ("rgb", {"resolution": 0.001}, "past the limit"),
    ],
)
def test_what_cannot_be_read_is_refused(small, layer, options, message):
    with pytest.raises(CrownmapError, match=message):
        open_scenes(small.files["rgb"])[0].read(layer, **options)
