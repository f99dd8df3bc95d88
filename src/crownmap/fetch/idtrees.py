"""The IDTReeS 2020 data from Zenodo (Graves and Marconi 2020, CC BY 4.0)."""

import shutil
import zipfile
from pathlib import Path

from crownmap.base.errors import CrownmapError, UnreadableFileError
from crownmap.base.files import PathLike, check_archive, staged
from crownmap.base.web import Session
from crownmap.fetch.transfer import RemoteFile, TransferError

RECORD_URL = "https://zenodo.org/records/3934932/files/"
ARCHIVES = {
    "train": ("IDTREES_competition_train_v2.zip", "md5:5ddfa76240b4bb6b4a7861d1d31c299c"),
    "test": ("IDTREES_competition_test_v2.zip", "md5:b108931c84a70f2a38a8234290131c9b"),
}
MAX_UNPACKED_BYTES = 5_000_000_000


def fetch_idtrees(out: PathLike, parts: tuple[str, ...] = ("train", "test"), *, url: str = RECORD_URL) -> list[Path]:
    """Download, check and unpack each part into a folder of its name. Those already there are left as they are."""
    for part in parts:
        if Path(out, part).exists():
            continue
        name, checksum = ARCHIVES[part]
        archive = RemoteFile(Path(out, name), None, checksum, f"{url.rstrip('/')}/{name}")
        try:
            if not archive.matches(archive.path):
                with Session() as session:
                    archive.download(session)
        except TransferError as error:
            raise CrownmapError(
                f"{name} could not be downloaded from {url} ({error}). Try again, or save it in {out} with a browser."
            ) from error
        _unpack(archive.path, Path(out, part))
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
