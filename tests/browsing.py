"""What a reader does on a page."""


def click_shape(page, which):
    """Click, with the mouse, the middle of the shape that a JavaScript expression picks."""
    if page.is_visible("#detail"):
        page.click("#detail .close")
    point = page.evaluate(
        f"""() => {{ const [west, south, east, north] = ({which}).box;
        return viewer.map.latLngToContainerPoint([(south + north) / 2, (west + east) / 2]); }}"""
    )
    page.click("#map", position={"x": point["x"], "y": point["y"]})
