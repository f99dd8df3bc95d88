"""One headless Chromium for the tests of every page."""

import os
import shutil

import pytest

import crownmap


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = os.environ.get("CROWNMAP_CHROMIUM") or next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if not path:
        pytest.skip("Chromium is not on PATH; set CROWNMAP_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu", "--disable-background-networking"]
        )


@pytest.fixture
def visit(browser):
    """Open a file. By the test's end there must have been no error, dialog or request."""
    page, faults = browser.new_page(viewport={"width": 1300, "height": 850}, offline=True), []
    page.set_default_timeout(20_000)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on(
        "request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or faults.append(request.url)
    )
    yield lambda path, fragment="": page.goto(path.as_uri() + fragment) and page
    page.close()
    assert faults == []


@pytest.fixture(scope="session")
def run(small, tmp_path_factory):
    """The small stand's run folder."""
    out = tmp_path_factory.mktemp("run")
    crownmap.map_trees(small.folder, out, outlines=True)
    return out
