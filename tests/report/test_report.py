"""The pages, in headless Chromium."""

import shutil
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import pytest
from browsing import click_at, click_shape
from matplotlib.figure import Figure
from orchard import write_dates

import crownmap

TAGGED = "<img src=x onerror=alert(1)></script><b>oak"


def test_clicking_and_filtering(run, visit):
    (crowns,), page = crownmap.read_crowns(run / "crowns.gpkg"), visit(run / "report.html")
    assert page.inner_text("#shown") == f"{len(crowns)} of {len(crowns)} crowns shown"
    trust, beneath = (page.locator(part).bounding_box() for part in ("#trust", "#map"))
    assert trust["y"] + trust["height"] <= beneath["y"]
    assert "% to species" in page.inner_text("#trust")
    assert page.inner_text(".leaflet-control-scale").endswith(" m")
    assert page.evaluate("""[...document.querySelectorAll('canvas')]
        .some(tile => tile.getContext('2d').getImageData(0, 0, 256, 256).data.some(Boolean))""")
    click_at(page, *crowns.geometry[4].centroid.coords[0])
    assert crowns["indvdID"][4] in page.inner_text("#detail")
    assert f"{crowns['height_m'][4]:.1f} m tall" in page.inner_text("#detail")
    assert page.locator("#detail canvas").count() == 2
    for layer, colouring in [("false", "Genus"), ("height", "Confidence"), ("rgb", "Height")]:
        page.select_option("#layer", layer)
        page.select_option("#colouring", colouring)
    page.click("#legend label")
    rest = crowns[crowns["taxonID"] != crowns["taxonID"].mode()[0]]
    assert page.inner_text("#shown").startswith(f"{len(rest)} of")
    page.fill("#confidence", "60")
    assert page.inner_text("#shown").startswith(f"{(rest['probability'] >= 0.6).sum()} of")


def test_names_with_tags_show_as_text(small, visit, tmp_path, cli):
    image = shutil.copy(small.files["rgb"], tmp_path / "<img src=x onerror=alert(2)>.tif")
    crownmap.write_crowns(
        small.stand.trees.assign(taxonID=TAGGED, scientificName="", indvdID=TAGGED), tmp_path / "c.gpkg"
    )
    cli("report", image, "--site", TAGGED, "--crowns", tmp_path / "c.gpkg", "--out", tmp_path / "r.html")
    page = visit(tmp_path / "r.html")
    click_shape(page, "viewer.shapes[0]")
    for place in ("h1", "#legend", "#detail h3", "#detail small"):
        assert TAGGED in page.inner_text(place)
    assert "<img src=x onerror=alert(2)>.tif" in page.text_content("details")
    assert page.locator("img[src=x]").count() == 0


def test_the_geopackage_carries_a_style_for_its_species(run):
    with closing(sqlite3.connect(run / "crowns.gpkg")) as database:
        ((layer, style),) = database.execute("SELECT f_table_name, styleQML FROM layer_styles WHERE useAsDefault")
    values = {category.get("value") for category in ElementTree.fromstring(style).iter("category")}
    crowns = crownmap.read_crowns(run / "crowns.gpkg")[0]
    assert (layer, values) == ("crowns", {"", *crowns["name"].mask(crowns["is_dead"], "Dead").dropna()})
    assert len(values) > 2


def test_one_call_plots_a_scene(small):
    axes = crownmap.plot(crownmap.open_scenes(small.folder)[0], small.stand.trees, ax=Figure().add_subplot())
    assert axes.images[0].get_extent() == pytest.approx([500_000, 500_040, 4_000_000, 4_000_040])
    assert {text.get_text() for text in axes.get_legend().get_texts()} == set(small.stand.trees["taxonID"])


def test_the_page_of_change(visit, tmp_path):
    crownmap.map_change(*write_dates(tmp_path), tmp_path / "out", method="silva2016", workers=1)
    page = visit(tmp_path / "out/change.html")
    assert page.inner_text("#shown") == "36 of 36 trees shown"
    assert page.locator(".histogram span").count() > 0
    page.click("#legend label:has-text('survived')")
    assert page.inner_text("#shown") == "5 of 36 trees shown"
    page.locator("#swipe").fill("0")
    later = page.locator("#map").screenshot()
    page.locator("#swipe").fill("100")
    assert page.locator("#map").screenshot() != later
    click_shape(page, "viewer.shapes.find((tree) => tree.fate === 'lost')")
    assert page.inner_text("#detail h3").startswith("Lost")
    assert page.locator("#detail figcaption").all_inner_texts() == ["2018", "2021"]
    middles = "(all) => all.map((canvas) => canvas.getContext('2d').getImageData(120, 120, 1, 1).data[0])"
    tall, bare = page.locator("#detail canvas").evaluate_all(middles)
    assert tall > bare + 50
    page.pdf()
    assert page.locator("#printed canvas").count() == 1
