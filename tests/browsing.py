"""What a reader does on a page."""

import pandas as pd


def on_screen(page, x, y):
    """Where a place on the map is in the window."""
    point = page.evaluate(
        """([x, y]) => { const { left, top } = byId("map").getBoundingClientRect();
        return viewer.map.latLngToContainerPoint([y, x]).add([left, top]); }""",
        [x, y],
    )
    return point["x"], point["y"]


def click_at(page, x, y):
    if page.is_visible("#detail"):
        page.click("#detail .close")
    page.mouse.click(*on_screen(page, x, y))


def click_shape(page, which):
    """Click, with the mouse, the middle of the shape that a JavaScript expression picks."""
    if page.is_visible("#detail"):
        page.click("#detail .close")
    page.locator("#map").scroll_into_view_if_needed()
    click_at(page, *page.evaluate(f"centreOf(({which}).box)"))


def drag(page, start, end):
    """Drag the mouse between two places on the map."""
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=2)
    page.mouse.up()


def legend(page):
    """Each key's count, by its label."""
    keys = "(keys) => keys.map((key) => [key.querySelector('button').textContent, key.lastChild.textContent])"
    return {label: int(count.replace(",", "")) for label, count in page.locator(".key").evaluate_all(keys)}


def rename(page, text):
    page.fill("#new-name", text)
    page.press("#new-name", "Enter")


def download(page, button, path):
    with page.expect_download() as coming:
        page.click(button)
    coming.value.save_as(path)
    return path


def saved_rows(page, path):
    """Save the corrections, and read them."""
    return pd.read_csv(download(page, "#save", path), dtype=str, keep_default_na=False)


def load(page, path):
    """Load corrections, and return what the page says of it."""
    page.evaluate("tell('')")
    page.set_input_files("#load-file", path)
    return page.locator("#told:visible").inner_text()


def search(page, text):
    """Type in the search field, and take the first thing found."""
    page.fill("#search", text)
    page.press("#search", "Enter")
