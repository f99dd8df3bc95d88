"""Follow the tutorial in Chromium, and save its pictures and the README's: python -m scripts.pictures"""

import contextlib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import sync_playwright

import crownmap
from tests.browsing import click_at, download, rename

DOCS = Path(__file__).parents[1] / "docs"
TUTORIAL, PICTURES = DOCS / "tutorial.md", DOCS / "pictures"
SCREEN, PAPER = {"width": 1200, "height": 780}, {"width": 760, "height": 1075}
HALF_SCREEN = {"width": 960, "height": 720}


def run(command):
    subprocess.run([sys.executable, "-m", *shlex.split(command)], check=True)


def save(name, *pngs):
    """Pictures of one height, side by side."""
    parts = [np.array(Image.open(io.BytesIO(png)).convert("RGB")) for png in pngs]
    Image.fromarray(np.hstack(parts)).save(PICTURES / f"{name}.jpg", quality=78, optimize=True)


def flight():
    (scene,), figure, png = (
        crownmap.open_scenes("demo/simulated"),
        Figure((10, 4.4), layout="constrained"),
        io.BytesIO(),
    )
    colour, heights = figure.subplots(1, 2, subplot_kw={"xticks": [], "yticks": []})
    colour.imshow(scene.read("rgb").values.transpose(1, 2, 0))
    figure.colorbar(heights.imshow(scene.read("height").values[0]), label="Height above the ground, m")
    figure.savefig(png, format="png")
    return png.getvalue()


def follow_the_tutorial(page):
    demo, first, corrected, calibrated = re.findall(r"(?m)^crownmap (?:demo|run) .*", TUTORIAL.read_text("utf-8"))

    def mapped(command):
        run(command)
        page.goto("about:blank")
        page.goto(Path("stand/report.html").absolute().as_uri())

    def seen(name):
        page.wait_for_timeout(1000)
        save(name, page.screenshot())

    run(demo)
    save("flight", flight())
    mapped(first)
    seen("map")
    trees = crownmap.open_run("stand").trees
    tree = trees.loc[trees.distance(trees.union_all().centroid).idxmin()]
    click_at(page, tree.top_x, tree.top_y)
    seen("card")
    rename(page, "American beech")
    download(page, "#save", "corrections.csv")
    mapped(corrected)
    click_at(page, tree.top_x, tree.top_y)
    seen("corrected")
    mapped(calibrated)
    page.locator("aside svg").last.scroll_into_view_if_needed()
    seen("plots")
    page.set_viewport_size(PAPER)
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    seen("report")


def show_the_demo(page):
    pngs = []
    for name in ("demo/report.html", "demo/change/change.html"):
        page.goto(Path(name).absolute().as_uri())
        page.wait_for_timeout(1000)
        pngs.append(page.screenshot())
    save("demo", *pngs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), sync_playwright() as playwright:
        chromium = os.environ.get("CROWNMAP_CHROMIUM") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        follow_the_tutorial(browser.new_page(viewport=SCREEN))
        show_the_demo(browser.new_page(viewport=HALF_SCREEN))
