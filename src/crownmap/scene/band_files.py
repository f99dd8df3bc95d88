"""A multispectral image that is stored as one file a band, as Pix4D and DJI Terra write it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from crownmap.base.errors import CrownmapError, some
from crownmap.scene.band_labels import label_of, reflected
from crownmap.scene.bands import mix_camera_bands
from crownmap.scene.composite import Composite, as_part
from crownmap.scene.grid import Grid
from crownmap.scene.raster_files import opened
from crownmap.scene.rasters import RasterSource
from crownmap.scene.scales import guess_note, reflectance_scale
from crownmap.scene.source import MAX_BANDS, Hints, Layer, Role, Source

_FEWEST = 3  # files: two give a single ratio, and are as likely to be a surface and its terrain


@dataclass(frozen=True, kw_only=True)
class BandFiles(Composite):
    """Files on one grid, in the order of `wavelengths`."""

    others: tuple[RasterSource, ...]

    @property
    def parts(self) -> tuple[Source, ...]:
        return self.main, *self.others

    @property
    def roles(self) -> dict[Path, Role]:
        return dict.fromkeys([self.path, *(part.path for part in self.others)], "hsi")

    @contextmanager
    def layer(self, crs: str | None, onto: Grid | None = None, *, mix: np.ndarray | None = None) -> Iterator[Layer]:
        with ExitStack() as stack:
            layers = [stack.enter_context(self.cached(part).layer(crs)) for part in self.parts]
            weights = np.eye(len(layers)) if mix is None else mix

            def read(rows: slice, columns: slice) -> np.ndarray:
                return mix_camera_bands(np.vstack([layer.read(rows, columns) for layer in layers]), weights)

            yield replace(layers[0], read=read)


def with_band_files(sources: Sequence[Source], roles: Mapping[Path, Role | None], hints: Hints) -> list[Source]:
    """Join the files of one band that are one image. Those declared as reflectance must all find their fellows."""
    grids = defaultdict(list)
    for source in sources:
        if isinstance(source, RasterSource) and source.relief and roles[source.path] in (None, "hsi"):
            grids[source.crs, source.shape, _corners(source)].append(source)
    images = [_joined(image, hints) for files in grids.values() for image in _images(files, roles, hints)]
    joined = {path.absolute() for image in images for path in image.paths}
    left = [source for source in sources if source.path.absolute() not in joined]
    if lone := [source.path for source in left if source.sensor == "chm" and roles[source.path] == "hsi"]:
        raise CrownmapError(
            f"{some(lone)}: a raster of 1 band cannot be reflectance by itself. Give {_FEWEST} or more on one grid, "
            "each with its band in its name, or name their bands in order with --bands."
        )
    return [*left, *images]


def _corners(source: RasterSource) -> tuple[int, ...]:
    """In whole pixels, so that rounding in a header does not tell grids apart."""
    pixel = float(f"{source.resolution(None):.3g}")
    return tuple(round(edge / pixel) for edge in source.extent)


def _images(
    files: list[RasterSource], roles: Mapping[Path, Role | None], hints: Hints
) -> Iterator[list[tuple[RasterSource, float]]]:
    """Among the files on one grid, each image's files and their wavelengths."""
    declared = [file for file in files if roles[file.path] == "hsi"]
    families = [declared] if declared else [family for family in _families(files) if len(family) >= _FEWEST]
    for family in families:
        labels = [file.label or label_of(word) for file, word in zip(family, _distinct_words(family))]
        told = hints.bands or hints.wavelengths or ()
        # A list cannot overrule names: the files of a folder come in the alphabet's order, not the user's.
        if len(told) == len(family) and (declared or None in labels) and (len(reflected(labels)) < _FEWEST):
            labels = list(told)
        elif len(told) == len(reflected(labels)) == len(reflected(told)):
            exact = dict(zip(sorted(reflected(labels).values()), sorted(told)))
            labels = [exact.get(label, label) for label in labels]  # type: ignore[arg-type]
        wavelengths = reflected(labels)
        if len(set(wavelengths.values())) == len(wavelengths) >= _FEWEST:
            yield [(family[band - 1], nm) for band, nm in wavelengths.items()]


def _families(files: list[RasterSource]) -> list[list[RasterSource]]:
    """Files of one folder whose names differ only in a band's name or in a number; and those that state their band."""
    families = defaultdict(list)
    for file in files:
        words = _words(file.path.stem)
        named = [at for at, word in enumerate(words) if isinstance(label_of(word), float)]
        rest = [word for at, word in enumerate(words) if at not in named[-1:]]
        key = () if file.label else (file.path.parent, bool(named), *(re.sub(r"\d+", "", word) for word in rest))
        families[key if file.label or not named else tuple(filter(None, key))].append(file)
    return [sorted(own, key=lambda file: (len(file.path.name), file.path.name)) for own in families.values()]


def _words(stem: str) -> list[str]:
    joined = re.sub(r"(?i)(red|near)[\W_]?(edge|infra[\W_]?red|ir)", lambda m: re.sub(r"[\W_]", "", m[0]), stem)
    return re.findall(r"[^\W_]+", joined.lower())


def _distinct_words(files: Sequence[RasterSource]) -> list[str]:
    """What is left of each name without the words that all have, such as a site called Green Hill."""
    names = [_words(file.path.stem) for file in files]
    for word in list(names[0]):
        if all(word in name for name in names):
            for name in names:
                name.remove(word)
    return [" ".join(name) for name in names]


def _joined(image: list[tuple[RasterSource, float]], hints: Hints) -> BandFiles:
    if len(image) > MAX_BANDS:
        raise CrownmapError(f"{image[0][0].path} is one of {len(image):,} bands, past the limit of {MAX_BANDS:,}.")
    parts = []
    for file, wavelength in image:
        plain = replace(file, sensor="hsi", wavelengths=(wavelength,), offset=0.0, relief=None, label=None)
        with opened(file.path) as dataset:
            parts.append(replace(plain, **reflectance_scale(dataset, [1], hints)))
    # Only the brightest band shows the scale.
    scale = min((part.scale for part in parts if part.guessed_from and not part.blank), default=None)
    parts = [replace(part, scale=scale) if part.guessed_from and scale else part for part in parts]
    borrowed = [note for note in image[0][0].notes if "height" not in note]
    return BandFiles(
        **BandFiles.fields_from(parts[0]),
        sensor="hsi",
        wavelengths=tuple(wavelength for _, wavelength in image),
        is_named_by_hints=len(hints.bands or ()) >= len(image),
        others=tuple(map(as_part, parts[1:])),
        notes=(*borrowed, *guess_note(parts[0])),
    )
