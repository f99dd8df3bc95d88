"""The commands that put a page's saved corrections to use, with the inputs and options that made the page."""

import os
import shlex
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from crownmap.base.location import as_url, without_secrets
from crownmap.cli.flags import flag_of
from crownmap.delineate.detector.detector import FastDetector
from crownmap.inventory.allometry import URBAN
from crownmap.report.map_page import SAVED_FILE
from crownmap.report.private_paths import seen_from

Keywords = Mapping[str, Any]


def next_commands(verb: str, scenes: Keywords, options: Keywords) -> dict[str, str]:
    """How to `apply` the file, `adapt` a species model and `train` a crown model, after `run` or `report`.

    `scenes` are the keywords of `open_scenes`. The commands are to be run in the page's folder.
    """
    folder = options["out"] if verb == "run" else options["out"].parent
    options = {name: value for name, value in options.items() if name != "inputs"} | {"corrections": SAVED_FILE}

    def line(command: str, own: Keywords) -> str:
        words = ["crownmap", *command.split(), *_words(scenes, folder), *_words(own, folder)]
        return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)

    species, crowns = options.get("species_model") or options.get("model"), options.get("crown_model")
    adapted, tuned = _beside("adapted", species), _beside("tuned", crowns)
    again = options if verb == "run" else {"out": "map", "corrections": SAVED_FILE}
    adapt = {"crowns": SAVED_FILE, "model": species, "species_list": options.get("species_list"), "out": adapted}
    is_fast = str(options.get("method")).casefold() == FastDetector.name
    train = {"crowns": SAVED_FILE, "start": crowns or (FastDetector.name if is_fast else "bundled"), "out": tuned}
    detecting = dict.fromkeys(("method", "window", "threshold", "crowns")) | {"crown_model": tuned}
    return {
        "apply": line(verb, options),
        "adapt": f"{line('adapt', adapt)}\n{line('run', {**again, 'species_model': adapted})}",
        "train": f"{line('train crowns', train)}\n{line('run', {**again, **detecting})}",
    }


def _beside(stem: str, start: Path | None) -> str:
    """A name for a new model that is not that of the one it starts from."""
    own = start.stem if start else ""
    number = own.removeprefix(f"{stem}-")
    return f"{stem}-{int(number) + 1 if number.isdecimal() else 2}.model" if own.startswith(stem) else f"{stem}.model"


def _words(keywords: Keywords, folder: Path) -> Iterator[str]:
    for keyword, given in keywords.items():
        given = [f"{role}={name}" for role, name in given.items()] if isinstance(given, Mapping) else given
        for value in given if isinstance(given, list | tuple) else [given]:
            if isinstance(value, bool):
                yield flag_of(keyword, is_off=not value)
            elif keyword == "allometry" and str(value).casefold() == URBAN:  # a name, and no path
                yield from (flag_of(keyword), URBAN)
            elif value is not None:
                yield from [flag_of(keyword)] * (keyword != "inputs") + [_word(value, folder)]


def _word(value: Any, folder: Path) -> str:
    """Pages are shared, so URLs lose their secrets and no path is absolute."""
    if url := as_url(value):
        return without_secrets(url)
    return str(seen_from(folder, value) if isinstance(value, Path) else value)
