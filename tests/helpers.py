"""Making altered copies of files, and comparing crowns."""

import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import geopandas as gpd
import numpy as np
import rasterio
from rasterio.windows import Window

from crownmap.crowns.table import boxes_of
from crownmap.score.matching import detections


def read_raster(path):
    with rasterio.open(path) as dataset:
        return dataset.read(), dataset.transform, dataset.crs


def write_raster(path, bands, transform, crs="EPSG:32617", driver="GTiff", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = bands.shape
    with rasterio.open(path, "w", driver, width, height, count, crs, transform, bands.dtype, **options) as dataset:
        dataset.write(bands)
    return path


def split_raster(path, folder, pieces):
    """Cut a raster into pieces x pieces files."""
    with rasterio.open(path) as dataset:
        side = dataset.width // pieces
        windows = [Window(c * side, r * side, side, side) for r in range(pieces) for c in range(pieces)]
        return [
            write_raster(
                folder / f"{path.stem}_{n}.tif", dataset.read(window=w), dataset.window_transform(w), dataset.crs
            )
            for n, w in enumerate(windows)
        ]


def copy_plots(data, folder, names):
    for name in names:
        for file in (data / "idtrees/train/RemoteSensing").glob(f"*/{name}.*"):
            (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / file.parent.name / file.name)


def crowns_in(path):
    return gpd.read_file(path, layer=gpd.list_layers(path)["name"][0]).sort_values("indvdID", ignore_index=True)


def f1(first, second):
    found = (detections(boxes_of(first), boxes_of(second.to_crs(first.crs) if second.crs else second)) >= 0).sum()
    return 2 * found / (len(first) + len(second))


def assert_same_trees(first, second):
    first, second = (table.sort_values("indvdID", ignore_index=True) for table in (first, second))
    assert len(first) > 0
    assert list(first["indvdID"]) == list(second["indvdID"])
    np.testing.assert_allclose(boxes_of(first), boxes_of(second), rtol=0, atol=0.011)
    np.testing.assert_allclose(first.area, second.area, rtol=0.01)
    assert list(first["at_edge"]) == list(second["at_edge"])
    if "taxonID" in first:
        assert list(first["taxonID"]) == list(second["taxonID"])
        np.testing.assert_allclose(first["probability"], second["probability"], atol=0.005)


@contextmanager
def loopback_server(answer):
    """Serve `answer(path, headers) -> (status, body)`, perhaps with headers too, on 127.0.0.1. Yield the address."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, *more = answer(self.path, self.headers)
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | dict(*more)).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
