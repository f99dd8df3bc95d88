"""The IDTReeS 2020 data from Zenodo (Graves and Marconi 2020, CC BY 4.0)."""

import shutil
import zipfile
from contextlib import ExitStack
from pathlib import Path

from crownmap.base.errors import CrownmapError, UnreadableFileError
from crownmap.base.files import PathLike, check_archive, staged
from crownmap.base.progress import Advance, task

RECORD_URL = "https://zenodo.org/records/3934932/files/"
ARCHIVES = {
    "train": ("IDTREES_competition_train_v2.zip", "md5:5ddfa76240b4bb6b4a7861d1d31c299c"),
    "test": ("IDTREES_competition_test_v2.zip", "md5:b108931c84a70f2a38a8234290131c9b"),
}
MAX_UNPACKED_BYTES = 5_000_000_000
_TIMEOUT_S = 60  # of silence: Zenodo is slow to start a large file


class _Bar:
    """What pooch expects of a progress bar. It sets `total` before the first update."""

    def __init__(self, name: str, stack: ExitStack) -> None:
        self.total, self._name, self._stack = 0, name, stack
        self._advance: Advance | None = None

    def update(self, amount: int) -> None:
        self._advance = self._advance or self._stack.enter_context(task(self._name, self.total / 1e6, "MB"))
        self._advance(amount / 1e6)

    def reset(self) -> None:
        self._advance = lambda amount: None  # pooch refills the bar once it is done

    def close(self) -> None:
        self._stack.close()


def fetch_idtrees(out: PathLike, parts: tuple[str, ...] = ("train", "test"), *, url: str = RECORD_URL) -> list[Path]:
    """Download, check and unpack each part into a folder of its name. Those already there are left as they are."""
    import pooch
    import requests

    pooch.get_logger().setLevel("WARNING")
    for part in parts:
        if Path(out, part).exists():
            continue
        name, checksum = ARCHIVES[part]
        try:
            with ExitStack() as stack:
                downloader = pooch.HTTPDownloader(progressbar=_Bar(f"Downloading {part}", stack), timeout=_TIMEOUT_S)
                archive = pooch.retrieve(f"{url.rstrip('/')}/{name}", checksum, name, out, downloader=downloader)
        except requests.RequestException as error:
            raise CrownmapError(
                f"{name} could not be downloaded from {url} ({type(error).__name__}). Try again."
            ) from error
        except ValueError as error:
            raise CrownmapError(
                f"{name} does not match its published checksum and was discarded. Try again."
            ) from error
        _unpack(Path(archive), Path(out, part))
    return [Path(out, part) for part in parts]


def _unpack(file: Path, folder: Path) -> None:
    try:
        with staged(folder.parent) as scratch, zipfile.ZipFile(file) as archive:
            check_archive(archive, file, MAX_UNPACKED_BYTES)
            unpacked = scratch / "unpacked"
            archive.extractall(unpacked, [name for name in archive.namelist() if not name.startswith("__MACOSX")])
            entries = list(unpacked.iterdir())
            wrapped = len(entries) == 1 and entries[0].is_dir() and not entries[0].name.startswith("task")
            (entries[0] if wrapped else unpacked).rename(scratch / folder.name)
            shutil.rmtree(unpacked, ignore_errors=True)
    except zipfile.BadZipFile as error:
        raise UnreadableFileError(file, str(error)) from error
