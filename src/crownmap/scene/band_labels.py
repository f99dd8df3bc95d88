"""Telling which band is which, from what a file or the user says of it.

A label is a wavelength in nm, `ALPHA`, `SKIP` for a band that is no reflectance, or None where nothing tells.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from crownmap.base.errors import CrownmapError
from crownmap.scene.bands import in_nanometres

Label = float | str | None
ALPHA, SKIP = "alpha", "skip"
BLUE, GREEN, RED, NEAR_INFRARED = 475.0, 560.0, 668.0, 842.0
# A name stands for the centre that MicaSense's cameras have; other makers' lie within about 50 nm. The first that
# matches counts, so a name comes before any that it contains.
_NAMES: dict[str, float | str] = {
    r"alpha|mask|transparency": ALPHA,
    r"skip|none|pan|panchro|panchromatic|thermal|lwir|mwir|tir|ndvi|ndre": SKIP,
    r"red ?edge|reg?": 717.0,
    r"swir ?2": 2200.0,
    r"swir": 1610.0,
    r"nir|near ?(infra ?red|ir)|infra ?red|ir": NEAR_INFRARED,
    r"coastal": 444.0,
    r"blue": BLUE,
    r"green": GREEN,
    r"yellow": 605.0,
    r"red": RED,
}
_LETTERS: dict[str, float | str] = {"b": BLUE, "g": GREEN, "r": RED, "n": NEAR_INFRARED, "a": ALPHA, "-": SKIP}
_RANGES_NM = {BLUE: (420, 515), GREEN: (515, 600), RED: (600, 695), NEAR_INFRARED: (750, 1000)}
_REFLECTED_NM = (300, 2600)  # beyond, a band shows heat
_WITH_UNIT = re.compile(r"(\d+\.?\d*) ?(nm|nano|[uµμ]m|micro)", re.I)


def parse_bands(given: str | Sequence[str | float]) -> tuple[float | str, ...]:
    """The labels of `--bands`.

    >>> parse_bands("Blue, g, 650, red-edge, alpha")
    (475.0, 560.0, 650.0, 717.0, 'alpha')
    """
    words = (
        re.split(r"[,;]" if re.search(r"[,;]", given) else r"\s+", given.strip()) if isinstance(given, str) else given
    )
    labels: list[float | str] = []
    for word in (str(word).strip() for word in words):
        label = in_nanometres([float(word)])[0] if re.fullmatch(r"\d*\.?\d+", word) else label_of(word)
        if label is None:
            raise CrownmapError(
                f"'{word}' in --bands is no band. Name each in the file's order, with commas between: coastal, blue, "
                "green, yellow, red, rededge, nir, swir1, swir2, alpha, skip, or a wavelength in nm."
            )
        labels.append(label)
    return tuple(labels)


def label_of(text: str) -> Label:
    """What a description says of its band.

    >>> [label_of(text) for text in ("Red edge", "Blue-444", "Band 2 (0.56 um)", "B08 NIR", "Band 1")]
    [717.0, 444.0, 560.0, 842.0, None]
    """
    if (match := _WITH_UNIT.search(text)) and (number := float(match[1])):
        return number * 1000 if number < 20 else number
    words = re.sub(r"[\W_]+", " ", text.lower())
    named = next((label for name, label in _NAMES.items() if re.search(rf"(?<![a-z])({name})(?![a-z])", words)), None)
    if isinstance(named, float) and (match := re.search(r"(?<!\d)\d{3}(?!\d)", words)):
        return float(match[0]) if abs(float(match[0]) - named) < 80 else named
    return named or _LETTERS.get(text.strip().lower())


def stated_labels(dataset: Any) -> list[Label]:
    """What a file's wavelengths or else its descriptions say of each band."""
    tagged = [_number(_tag(dataset.tags(band), "wavelength")) for band in dataset.indexes]
    if tagged == list(dataset.indexes):  # ENVI's way of saying that it has none
        tagged = [None] * dataset.count
    labels: list[Label] = []
    for band, number, text in zip(dataset.indexes, tagged, dataset.descriptions):
        # GDAL gives ENVI's wavelengths in its own item too, but rounded to 1 nm.
        number = number or _number(dataset.tags(band, ns="IMAGERY").get("CENTRAL_WAVELENGTH_UM"))
        labels.append((number * 1000 if number < 20 else number) if number else label_of(text or ""))
    return labels


def interpreted_labels(dataset: Any) -> list[Label]:
    """What a file's colour interpretation says. Programs flag the first three bands as RGB whatever they hold."""
    names = (role.name for role in dataset.colorinterp)
    return [SKIP if name == "other_ir" else label_of(name) if len(name) > 2 else None for name in names]


def flagged_bad(dataset: Any) -> set[int]:
    """The bands that ENVI's bad band list marks with 0, in a header or as a copy's band items."""
    listed = re.findall(r"[^\s{},]+", dataset.tags(ns="ENVI").get("bbl", ""))
    if listed and (len(listed) != dataset.count or None in map(_number, listed)):
        raise CrownmapError(f"its bad band list (bbl) is not a 0 or 1 for each of its {dataset.count} bands. Mend it.")
    flags = listed or [_tag(dataset.tags(band), "bbl") for band in dataset.indexes]
    return {band for band, flag in zip(dataset.indexes, flags) if _number(flag) == 0}


def reflected(labels: Sequence[Label]) -> dict[int, float]:
    """The wavelength of each band, numbered from 1, that holds reflected light."""
    low, high = _REFLECTED_NM
    return {band: nm for band, nm in enumerate(labels, 1) if isinstance(nm, float) and low <= nm <= high}


def in_range(wavelengths: Sequence[float], colour: float) -> np.ndarray:
    """Which wavelengths count as `BLUE`, `GREEN`, `RED` or `NEAR_INFRARED`."""
    low, high = _RANGES_NM[colour]
    return (np.array(wavelengths) >= low) & (np.array(wavelengths) < high)


def band_of(wavelengths: dict[int, float], colour: float) -> int | None:
    """The band that shows a colour best, if any shows it."""
    bands = [band for band, shows in zip(wavelengths, in_range(list(wavelengths.values()), colour)) if shows]
    return min(bands, key=lambda band: abs(wavelengths[band] - colour), default=None)


def _tag(tags: dict[str, str], name: str) -> str | None:
    return next((value for key, value in tags.items() if key.lower() == name), None)


def _number(text: str | None) -> float | None:
    match = re.match(r"\s*(\d*\.?\d+(e[-+]?\d+)?)", text or "", re.I)
    return float(match[1]) if match else None
