"""For drones: crowns found in colour made from reflectance, and heights over an estimated terrain.

python benchmarks/drones.py ../shared/data

The multispectral images are simulated: NEON's photographs made linear, with red edge and near infrared from its
spectrometer. The detector was trained on these plots, so the rows are to be compared with each other only.
"""

import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine

from crownmap import CrownmapWarning, Scene, delineator, open_scenes
from crownmap.crowns.table import boxes_of
from crownmap.score.matching import detections
from crownmap.training.plots import annotated_plots

BANDS = {"red": 668, "green": 560, "blue": 475, "rededge": 717, "nir": 842}


def written(path: Path, values: np.ndarray, transform: Affine, crs: str | None) -> Path:
    count, height, width = values.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, crs, transform, "float32") as dataset:
        dataset.write(values)
    return path


def as_camera(scene: Scene, names: Sequence[str], folder: Path) -> Scene:
    grid = scene.grid(0.1)
    linear, spectra = scene.read_rgb(grid) ** 2.2, scene.read_reflectance(grid, BANDS.values())
    linear *= np.nanmedian(spectra[:3], axis=(1, 2), keepdims=True) / np.nanmedian(linear, axis=(1, 2), keepdims=True)
    bands = dict(zip(BANDS, [*linear, *spectra[3:] * np.sqrt((linear[1] / spectra[1]).clip(0, 3))]))
    place, path = Affine(0.1, 0, grid.left, 0, -0.1, grid.top), folder / f"{scene.name}-{len(names)}.tif"
    return open_scenes(written(path, np.array([bands[name] for name in names]), place, scene.crs), bands=names)[0]


def crowns(data: Path, folder: Path) -> None:
    plots = annotated_plots(open_scenes(data / "idtrees/train/RemoteSensing", join=False), None)[::2]
    rows = {
        "the photographs": [plot.scene.only(["rgb"]) for plot in plots],
        "five bands": [as_camera(plot.scene, list(BANDS), folder) for plot in plots],
        "four bands, no blue": [as_camera(plot.scene, [n for n in BANDS if n != "blue"], folder) for plot in plots],
        "1 m spectra": [plot.scene.only(["hsi"]) for plot in plots],
    }
    detector = delineator()
    for name, scenes in rows.items():
        pairs = [(boxes_of(detector.delineate(scene)), boxes_of(plot.crowns)) for scene, plot in zip(scenes, plots)]
        matched = sum((detections(*pair) >= 0).sum() for pair in pairs)
        print(f"{name}: F1 {2 * matched / sum(len(a) + len(b) for a, b in pairs):.2f} on {len(plots)} plots")


def heights(data: Path, folder: Path) -> None:
    canopy = open_scenes(data / "formats/NEON_D03_OSBS_DP3_399000_3284000_CHM.tif")[0].read("height")
    rows, columns = np.indices(canopy.values.shape[1:])
    hills = 300 + 15 * np.sin(columns / 50) * np.cos(rows / 70) + 0.1 * columns
    surface = written(folder / "surface.tif", canopy.values + hills, canopy.transform, canopy.crs)
    errors = (open_scenes(surface)[0].read("height").values - canopy.values)[canopy.values > 2]
    shares = (np.mean(own) for own in (abs(errors) < 1, np.isnan(errors), errors < -5))
    print("estimated terrain: {:.1%} within 1 m, {:.1%} with no height, {:.1%} over 5 m too short".format(*shares))


if __name__ == "__main__":
    warnings.simplefilter("ignore", CrownmapWarning)
    with tempfile.TemporaryDirectory() as scratch:
        crowns(Path(sys.argv[1]), Path(scratch))
        heights(Path(sys.argv[1]), Path(scratch))
