"""The way in: from paths to scenes."""

import math
from collections.abc import Sequence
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
    join: bool = True,
    skip_damaged: bool = False,
) -> Scenes:
    """Find sensor files under `inputs` and pair them by where they lie. Only headers and small samples are read.

    `rgb`, `hsi`, `chm` and `las` name files of a known sensor. `crs`, `wavelengths` (a file or numbers),
    `resolution` (metres) and `height_unit` ('m', 'cm' or 'ft') say what files do not. `year` keeps one flight and
    `site` declares all inputs one site. With `join`, files that touch form one scene; without, each plot is its own.
    `skip_damaged` lists unreadable files in the result's `damaged` in place of raising.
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
    scenes = Scenes(pair_sources(sources, join=join, site=site))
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
