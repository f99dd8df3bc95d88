"""Writing and opening the tiled page of a simulated site of 100 km², with RGB, heights and spectra.

python benchmarks/pages.py SCRATCH_FOLDER [--repeat 40] [--chromium PATH]

One 256 m stand is mapped and drawn, and given to the page at every place of the site. So the page is written and opened
at full size, while the time to draw its pictures, which a run shares among its workers, is that stand's multiplied.
"""

import argparse
import shutil
import time
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from playwright.sync_api import sync_playwright

import crownmap
from crownmap.classify.methods import load_classifier
from crownmap.crowns.probabilities import read_probabilities
from crownmap.crowns.table import position_ids
from crownmap.report.map_page import MapPage, Provenance, StandFacts
from crownmap.report.pictures import View, page_layers
from crownmap.report.pyramid import TILE_PIXELS, draw_pyramids, overview_sizes
from crownmap.report.tile_folder import tiles_beside
from crownmap.simulate.files import write_stand
from crownmap.simulate.stand import Stand

SIDE = 256
ORIGIN = (SIDE * 1952, SIDE * 15_624)  # on the map's tiles, so that a moved picture needs no new cut
BATCH = 10  # stands at a time, about a run's batch of trees
PAINTED = """async () => {
  await viewer.ready;
  await viewer.loading;
  await Promise.all(viewer.pictures.getLayers().map((layer) => layer.isLoading
    ? layer.isLoading() && new Promise((done) => layer.once("load", done)) : layer.getElement().decode()));
  await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
}"""


def moved_picture(picture, x, y):
    pieces = []
    for piece in picture.finer:
        bounds, side = np.add(piece["bounds"], (x, y, x, y)).tolist(), TILE_PIXELS / 2 ** piece["zoom"]
        pieces.append(piece | {"bounds": bounds, "x": int(bounds[0] // side), "y": -int(bounds[1] // side) - 1})
    grid = replace(picture.grid, left=picture.grid.left + x, top=picture.grid.top + y)
    return replace(picture, grid=grid, finer=pieces)


def moved_crowns(crowns, shifts):
    moved = pd.concat([crowns.set_geometry(crowns.translate(*shift)) for shift in shifts], ignore_index=True)
    return moved.assign(indvdID=position_ids(moved.centroid.get_coordinates().to_numpy(), crowns.crs.srs))


def write(scratch, repeat):
    """Write the page, and return it with one tree from each batch."""
    write_stand(Stand(size=SIDE, density=900, origin=ORIGIN), scratch / "stand", sensors=("rgb", "chm", "hsi"))
    record = crownmap.map_trees(scratch / "stand", scratch / "run", method="silva2016", outlines=True)
    crowns, scene = crownmap.read_crowns(scratch / "run/crowns.gpkg")[0], crownmap.open_scenes(scratch / "stand")[0]
    chances = read_probabilities(scratch / "run/probabilities.csv").loc[crowns["indvdID"]]
    model, path = load_classifier(), scratch / "site.html"
    typical = model.typical_reflectance()
    spectra = typical.sample(len(crowns), replace=True, random_state=0)
    view = View(scene, (*ORIGIN, *(edge + SIDE * repeat for edge in ORIGIN)))
    shifts, sizes = list(product(range(0, SIDE * repeat, SIDE), repeat=2)), overview_sizes([view])
    start = time.process_time()
    pictures = draw_pyramids(scene, scene.bounds, sizes)
    drawing = (time.process_time() - start) * len(shifts)

    shutil.rmtree(tiles_beside(path), ignore_errors=True)
    page, writing, some = MapPage(path, model.scientific_names, typical), 0.0, []
    for first in range(0, len(shifts), BATCH):
        batch = moved_crowns(crowns, own := shifts[first : first + BATCH])
        tables = [pd.concat([table] * len(own)).set_axis(batch["indvdID"]) for table in (chances, spectra)]
        pieces = [(view, moved_picture(picture, *shift)) for shift in own for picture in pictures]
        some.append(batch.iloc[first % len(batch)])
        start = time.process_time()
        page.add(view, batch, *tables)
        page.add_pieces(pieces)
        writing += time.process_time() - start
    trees, square_km = len(crowns) * len(shifts), (SIDE * repeat / 1000) ** 2
    taxa = pd.read_csv(scratch / "run/species.csv", index_col="taxonID")
    facts = StandFacts(record["summary"] | {"trees": trees, "mapped_ha": 100 * square_km}, taxa, [])
    made = Provenance(record["finished"], ["a simulated site"], [], [])
    start = time.process_time()
    overview = (moved_picture(replace(picture, finer=()), *shift) for shift in shifts for picture in pictures)
    page.write([view], [page_layers(view, overview, sizes)], facts, made)
    writing += time.process_time() - start

    print(f"{square_km:.0f} km², {trees:,} trees")
    print(f"Writing: {writing:.0f} s of CPU. Drawing, by extrapolation: {drawing:.0f} s of CPU")
    print(f"Page: {path.stat().st_size / 1e6:.1f} MB")
    for kind in ("crowns", *sizes):
        files = [file.stat().st_size for file in tiles_beside(path).glob(f"{kind}_*")]
        print(f"Tiles of {kind}: {len(files):,} files, {sum(files) / 1e6:,.0f} MB", flush=True)
    return path, some


@contextmanager
def timed(what):
    """Print a block's wall time, and the processor time of all the browser's processes."""

    def spent():
        return sum(sum(own.cpu_times()[:4]) for own in psutil.Process().children(recursive=True))

    start, before = time.perf_counter(), spent()
    yield
    print(f"{what}: {time.perf_counter() - start:.2f} s ({spent() - before:.2f} s of CPU)", flush=True)


def browse(path, tree, chromium):
    """Open the page, click the whole site to come near a tree, and click that tree."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1400, "height": 900}, offline=True)
        page.set_default_timeout(120_000)
        # The browser's own start is not the page's.
        path.with_name("empty.html").write_text("<p>Empty</p>")
        page.goto(path.with_name("empty.html").as_uri())
        page.screenshot()
        time.sleep(10)

        def click(x, y):
            point = page.evaluate("([x, y]) => viewer.map.latLngToContainerPoint([y, x])", [x, y])
            page.click("#map", position=point)

        with timed("Opening"):
            page.goto(path.as_uri())
            page.evaluate(PAINTED)
        with timed("From the whole site to every crown of a place"):
            click(*tree.geometry.centroid.coords[0])
            page.wait_for_selector("#dots", state="hidden")
            page.evaluate(PAINTED)
        with timed("A tree's card"):
            click(*tree.geometry.centroid.coords[0])
            page.wait_for_selector(f"#detail:has-text('{tree['indvdID']}')")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--repeat", type=int, default=40, help="stands along the site's side")
    parser.add_argument("--chromium", default=shutil.which("chromium"))
    given = parser.parse_args()
    path, trees = write(given.scratch.absolute(), given.repeat)
    browse(path, trees[len(trees) // 3], given.chromium)


if __name__ == "__main__":
    main()
