"""The pages of scores, in headless Chromium."""

from browsing import click_shape

import crownmap


def test_score_pages(small, visit, tmp_path, cli):
    truth = small.stand.trees
    crownmap.write_crowns(truth.iloc[2:], tmp_path / "some.gpkg")
    cli(
        "score", "crowns", tmp_path / "some.gpkg", small.truth, "--plots", small.folder, "--report", tmp_path / "c.html"
    )
    page = visit(tmp_path / "c.html")
    assert "True, missed (2)" in page.inner_text("#legend")
    click_shape(page, "viewer.shapes.find(shape => shape.kind === 'found')")
    assert "RandCrowns 1.00" in page.inner_text("#detail")
    assert page.locator("#map path").count() == 4  # the crown and its three halos
    crownmap.score_species(
        crownmap.classify_crowns(small.folder, truth).probabilities, small.truth, report=tmp_path / "s.html"
    )
    assert visit(tmp_path / "s.html").evaluate("[...document.images].map(image => image.naturalWidth > 300)") == [
        True,
        True,
    ]
