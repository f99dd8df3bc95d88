"""Rendering a page as one file that needs no network."""

from importlib.resources import files
from pathlib import Path
from typing import Any

from crownmap.base.version import __version__


def write_page(path: Path, template: str, **values: Any) -> None:
    """Fill a template. Text is escaped; scripts receive their data as JSON and show it only as text."""
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

    environment = Environment(
        loader=PackageLoader("crownmap.report", "page"), autoescape=True, undefined=StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.globals["asset"] = lambda name: Markup(files("crownmap.report").joinpath(name).read_text("utf-8"))
    path.write_text(environment.get_template(template).render(version=__version__, **values), encoding="utf-8")
