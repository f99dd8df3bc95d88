"""The way in: from paths to scenes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from crownmap.base.crs import parse_crs
from crownmap.base.errors import CrownmapError, UnreadableFileError
from crownmap.base.files import PathLike, Paths, as_paths
from crownmap.scene.bands import in_nanometres, read_wavelengths
from crownmap.scene.discover import find_sources
from crownmap.scene.pairing import pair_sources
from crownmap.scene.scene import Scene
from crownmap.scene.source import Hints

Inputs = Paths | Scene | Sequence[Scene]


class Scenes(list[Scene]):
    """A list of scenes that remembers where it came from, and the damaged files left out of it."""

    damaged: Sequence[UnreadableFileError] = ()
    folders: Sequence[Path] = ()  # that were searched, and may hold annotations too

    @property
    def paths(self) -> list[Path]:
        """Every file of every scene."""
        return [source.path for scene in self for source in scene.sources]


def open_scenes(
    inputs: Paths | None = None,
    *,
    rgb: Paths | None = None,
    hsi: Paths | None = None,
    chm: Paths | None = None,
    las: Paths | None = None,
    crs: str | int | None = None,
    wavelengths: PathLike | Sequence[float] | None = None,
    resolution: float | None = None,
    height_unit: str | None = None,
    year: int | None = None,
    site: str | None = None,
    align: bool = True,
    join: bool = True,
    skip_damaged: bool = False,
) -> Scenes:
    """Find sensor files under `inputs` and pair them by where they lie. Headers and small samples are read.

    A point file is read whole only if it is tiny, or if the bounds in its header prove wrong.

    Parameters
    ----------
    inputs : path or paths, optional
        Files, or folders to search. Each file's sensor is told from its content.
    rgb : path or paths, optional
        Files or folders that are known to hold colour images.
    hsi : path or paths, optional
        The same for reflectance.
    chm : path or paths, optional
        The same for canopy height rasters.
    las : path or paths, optional
        The same for point clouds.
    crs : str or int, optional
        The coordinate system of files that state none, such as ``"EPSG:32617"``.
    wavelengths : path or sequence of float, optional
        The band centres of reflectance rasters, in nanometres or micrometres, or a file that lists them.
    resolution : float, optional
        The side in metres of a pixel, for images without georeferencing.
    height_unit : {'m', 'cm', 'ft'}, optional
        The unit of heights, in place of what the files state.
    year : int, optional
        Leave out, with a warning, the files whose name or folder gives another year.
    site : str, optional
        Declare all inputs one site of this name. By default, scenes within 20 km of each other are one site.
    align : bool
        Let the jobs that get these scenes estimate the offsets between their sensors, and undo those that are clear.
    join : bool
        Whether files that touch form one scene. Otherwise each plot or tile is its own.
    skip_damaged : bool
        List unreadable files in the result's `damaged`, in place of raising.

    Returns
    -------
    Scenes
        A list of `Scene`, in the order of their names.
    """
    if resolution is not None and not (math.isfinite(resolution) and resolution > 0):
        raise CrownmapError(f"The resolution must be a positive number of metres, not {resolution}.")
    hints = Hints(parse_crs(crs).to_wkt() if crs else None, _wavelengths(wavelengths), resolution, height_unit)
    damaged: list[UnreadableFileError] = []
    sources = find_sources(
        inputs,
        {"rgb": rgb, "hsi": hsi, "chm": chm, "las": las},
        hints,
        year=year,
        damaged=damaged if skip_damaged else None,
    )
    scenes = Scenes(replace(scene, align=align) for scene in pair_sources(sources, join=join, site=site))
    scenes.damaged, scenes.folders = damaged, [path for path in as_paths(inputs) if path.is_dir()]
    return scenes


def as_scenes(inputs: Inputs, *, join: bool = True, skip_damaged: bool = False) -> Scenes:
    """Scenes from scenes or from paths, so that every workflow takes either."""
    if isinstance(inputs, Scenes):
        return inputs
    if isinstance(inputs, Scene):
        return Scenes([inputs])
    if isinstance(inputs, list | tuple) and inputs and isinstance(inputs[0], Scene):
        return Scenes(inputs)
    return open_scenes(as_paths(inputs), join=join, skip_damaged=skip_damaged)  # type: ignore[arg-type]


def _wavelengths(given: PathLike | Sequence[float] | None) -> tuple[float, ...] | None:
    if given is None:
        return None
    if isinstance(given, str) or hasattr(given, "__fspath__"):
        return read_wavelengths(given)  # type: ignore[arg-type]
    return in_nanometres(given)  # type: ignore[arg-type]
