"""Options that several commands share, defined once."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Crowns = Annotated[list[Path], Option("--crowns", metavar="FILE", help="Crown file or folder; may be repeated.")]
FoundCrowns = Annotated[
    list[Path] | None,
    Option("--crowns", metavar="FILE", help="Crown file or folder; by default sought beside the imagery."),
]
Labels = Annotated[
    list[Path] | None, Option(metavar="FILE", help="Table of indvdID and taxonID, if the crowns carry none.")
]
OutLayer = Annotated[Path, Option("--out", metavar="FILE", help="A .gpkg, .shp, .geojson, .parquet or .csv to write.")]
OutModel = Annotated[Path, Option("--out", metavar="FILE", help="Model to write, such as trees.model.")]
OutFolder = Annotated[Path, Option("--out", metavar="DIR", help="Folder to write in.")]
ToCrs = Annotated[str | None, Option(metavar="EPSG:CODE", help="Write layers in this CRS; EPSG:4326 for web maps.")]
CrownMethod = Annotated[
    str | None,
    Option(
        "--method",
        metavar="NAME",
        help="detector (default, also called detector-large); detector-fast, less accurate and much quicker; "
        "or, from heights alone, silva2016, dalponte2016 or watershed.",
    ),
]
Window = Annotated[float | None, Option(metavar="METRES", help="Fixed treetop window of a canopy-height method.")]
Threshold = Annotated[float | None, Option(help="Least score of a crown, from 0 to 1; by default the model's own.")]
Outlines = Annotated[bool, Option("--outlines", help="Write outlines in place of boxes.")]
Aoi = Annotated[Path | None, Option(metavar="FILE", help="Work only within these polygons.")]
TileSize = Annotated[float | None, Option(metavar="METRES", help="Side of a tile. It changes memory, not results.")]
Workers = Annotated[int | None, Option(help="Local workers; by default one a core, up to 8.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
SpeciesList = Annotated[Path | None, Option(metavar="FILE", help="Taxa known at the site, with optional abundances.")]
SiteShift = Annotated[
    Path | None, Option(metavar="FILE", help="Reuse this shift of a site's spectra, or save it there.")
]
NoSiteShift = Annotated[bool, Option("--no-site-shift", help="Leave the spectra of a new site as they are.")]
Elevation = Annotated[float | None, Option(metavar="METRES", help="The site's elevation, if the inputs lack it.")]
NoFlora = Annotated[bool, Option("--no-flora", help="Keep the model's own classes, not those expected at the place.")]
Coverage = Annotated[float, Option(help="Probability that a crown's taxa_set holds the truth.")]
Allometry = Annotated[
    Path | None, Option(metavar="FILE", help="From train allometry, or urban for street and park trees.")
]
Seed = Annotated[int, Option(help="Seed of all random choices.")]
Steps = Annotated[int | None, Option(help="Training steps of the detector; by default 160.")]
Backbone = Annotated[
    str | None, Option(metavar="NAME", help="For jeepers-treepers: a hub ResNet, its folder, or 'none'.")
]
Json = Annotated[bool, Option("--json", help="Print JSON in place of a table.")]


def model_option(task: str, *flags: str) -> Any:
    """An option that names a model file."""
    return Option(*flags, metavar="FILE", help=f"{task} model; by default the bundled one.")


def _scene_options(
    inputs: Annotated[
        list[str] | None, Argument(metavar="INPUT", help="Sensor files or URLs, or folders to search.")
    ] = None,
    rgb: Annotated[list[str] | None, Option(metavar="FILE", help="A file known to be RGB.")] = None,
    hsi: Annotated[list[str] | None, Option(metavar="FILE", help="A file known to be multi- or hyperspectral.")] = None,
    chm: Annotated[list[str] | None, Option(metavar="FILE", help="A file known to be canopy height.")] = None,
    las: Annotated[list[str] | None, Option(metavar="FILE", help="A file known to be LAS or LAZ points.")] = None,
    dsm: Annotated[list[str] | None, Option(metavar="FILE", help="A file known to be a surface model.")] = None,
    dtm: Annotated[list[str] | None, Option(metavar="FILE", help="The terrain model to subtract from it.")] = None,
    crs: Annotated[
        str | None, Option(metavar="EPSG:CODE", help="CRS of files that state none, such as EPSG:32617.")
    ] = None,
    wavelengths: Annotated[Path | None, Option(metavar="FILE", help="Band centres, one a line.")] = None,
    bands: Annotated[
        str | None, Option(metavar="NAMES", help="An image's bands in order, such as blue,green,red,nir.")
    ] = None,
    reflectance_scale: Annotated[
        float | None, Option(metavar="NUMBER", help="The stored value of a reflectance of 1, such as 32768.")
    ] = None,
    resolution: Annotated[
        float | None, Option(metavar="METRES", help="Pixel size of images with no coordinates.")
    ] = None,
    height_unit: Annotated[str | None, Option(metavar="UNIT", help="Unit of heights: m, dm, cm, mm or ft.")] = None,
    year: Annotated[int | None, Option(help="The flight's year; files of other years are left out.")] = None,
    site: Annotated[str | None, Option(metavar="NAME", help="Declare all inputs one site.")] = None,
    no_align: Annotated[bool, Option("--no-align", help="Leave sensors where their files put them.")] = False,
) -> None:
    """The signature that `reads_scenes` lends to commands."""


class SceneArguments:
    """What the user said of the inputs."""

    def __init__(self, values: dict[str, Any], others: dict[str, Any]) -> None:
        self.values = values
        self._others = others

    @property
    def given(self) -> bool:
        """Whether any file or folder was named."""
        from crownmap.scene.source import ROLES

        return any(self.values[name] for name in ("inputs", *ROLES))

    def keywords(self) -> dict[str, Any]:
        """Those of `open_scenes` that were given, with the names of files as paths."""
        from crownmap.scene.source import ROLES

        files = {name: list(map(Path, self.values[name] or ())) for name in ("inputs", *ROLES)}
        given = {name: value for name, value in (self.values | files).items() if name != "no_align"}
        return given | ({"align": False} if self.values["no_align"] else {})

    def open(self, *, join: bool = True, skip_damaged: bool = False) -> Any:
        """The scenes, once it is certain that no output would replace one of their files."""
        from crownmap.base.errors import CrownmapError
        from crownmap.scene.opening import open_scenes

        if not self.given:
            raise CrownmapError("No input was given. Name sensor files or their folder.")
        values = {name: value for name, value in self.values.items() if name != "no_align"}
        values.setdefault("align", not self.values["no_align"])
        scenes = open_scenes(**values, join=join, skip_damaged=skip_damaged)
        listed = self.values["wavelengths"]  # a file, unless a run folder gave them
        guard(self._others, *scenes.paths, listed if isinstance(listed, Path) else None)
        return scenes


def guard(arguments: dict[str, Any], *more_inputs: Any) -> None:
    """Refuse to let any output among a command's arguments replace an input, or another output."""
    from crownmap.base.files import as_paths, find_files
    from crownmap.base.overwriting import guard_outputs
    from crownmap.crowns.reading import VECTOR_SUFFIXES

    paths = {name: as_paths(value) for name, value in arguments.items() if isinstance(value, Path | list)}
    outputs = [path for name in ("out", "probabilities_out", "features", "report") for path in paths.pop(name, [])]
    given = [path for own in paths.values() for path in own if path.exists()]
    guard_outputs(
        outputs,
        [
            *find_files(given, (*VECTOR_SUFFIXES, ".csv", ".xlsx", ".xml", ".json"), quiet=True),
            *filter(None, more_inputs),
        ],
    )


def check_model_output(out: Path) -> None:
    """Fail before training, not after it."""
    from crownmap.base.errors import CrownmapError
    from crownmap.base.overwriting import guard_outputs
    from crownmap.crowns.reading import CROWN_SUFFIXES
    from crownmap.models.file import foreign_model

    # Annotations may be found beside the imagery without being named, so none may be the output.
    if out.is_dir() or out.suffix.lower() in CROWN_SUFFIXES or any(parent.is_file() for parent in out.parents):
        raise CrownmapError(f"{out} cannot hold a model. Name a file such as trees.model.")
    guard_outputs(out, foreign=foreign_model)


def reads_scenes(command: Callable) -> Callable:
    """Give a command the input options. Its first parameter receives them as `SceneArguments`."""
    shared = inspect.signature(_scene_options).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        command(SceneArguments({name: values.pop(name) for name in shared}, values), **values)

    first, *rest = shared.values()
    parameters = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in (first, *own, *rest)]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
