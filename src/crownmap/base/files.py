"""Finding inputs, and writing outputs whole or not at all."""

import json
import os
import tempfile
import zipfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

from crownmap.base.errors import CrownmapError

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]


def as_paths(paths: Paths | None) -> list[Path]:
    """One path, several or none, as a list."""
    if paths is None:
        return []
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def existing(path: PathLike) -> Path:
    """The path, which must exist."""
    if not Path(path).exists():
        raise CrownmapError(f"{path} does not exist. Check the path.")
    return Path(path)


def find_files(paths: Paths | None, suffixes: Collection[str]) -> list[Path]:
    """The files named, and those with these suffixes anywhere under the folders named. Hidden ones are passed over."""
    found: dict[Path, Path] = {}
    for path in map(existing, as_paths(paths)):
        inside = [] if path.is_dir() else [path]
        for folder, subfolders, names in os.walk(path):
            subfolders[:] = [name for name in subfolders if not name.startswith((".", "__MACOSX"))]
            inside += [Path(folder, name) for name in names if name[0] != "." and Path(name).suffix.lower() in suffixes]
        for file in sorted(inside):
            found.setdefault(file.resolve(), file)
    return list(found.values())


def check_suffix(path: PathLike, *suffixes: str) -> Path:
    """The path of an output, which must end in one of these."""
    if Path(path).suffix.lower() not in suffixes or Path(path).is_dir():
        raise CrownmapError(f"{path}: this output is a file whose name ends in {', '.join(suffixes)}.")
    return Path(path)


def protect_inputs(outputs: Paths | None, inputs: Paths | None) -> None:
    """Refuse to write over a file that the same job reads."""
    sources = [path for path in as_paths(inputs) if path.is_file()]
    for output in as_paths(outputs):
        if output.exists() and any(output.samefile(source) for source in sources):
            raise CrownmapError(f"{output} is also an input and would be overwritten. Choose another output name.")


@contextmanager
def staged(folder: PathLike) -> Iterator[Path]:
    """Yield a scratch folder whose content moves into `folder` only if the block succeeds."""
    target = Path(folder)
    try:
        target.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=target) as scratch:
            yield Path(scratch)
            # A JSON record vouches for the files beside it, so it moves last.
            for file in sorted(Path(scratch).iterdir(), key=lambda file: file.suffix == ".json"):
                file.replace(target / file.name)
    except OSError as error:
        raise CrownmapError(f"Cannot write in {target}: {error}. Check the path and the free space.") from error


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that becomes `path`, with any sidecar files, only if the block succeeds."""
    with staged(Path(path).parent) as scratch:
        yield scratch / Path(path).name


def write_json(path: PathLike, content: Any) -> None:
    """Write indented JSON atomically."""
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(content, indent=1, ensure_ascii=False, default=str) + "\n", encoding="utf-8")


def check_archive(archive: zipfile.ZipFile, name: PathLike, max_bytes: int) -> None:
    """Refuse an archive that inflates past a limit or names paths outside itself."""
    # zipfile never returns more than a member's declared size, so the declared sizes bound the real ones.
    if sum(member.file_size for member in archive.infolist()) > max_bytes:
        raise CrownmapError(f"{name} unpacks to more than the limit of {max_bytes / 1e9:g} GB and is refused.")
    for member in archive.namelist():
        path = PureWindowsPath(member)  # reads both kinds of separator
        if path.anchor or ".." in path.parts:
            raise CrownmapError(f"{name} names a path outside itself ({member}) and is refused.")
