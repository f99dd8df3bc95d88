"""Downloading one file, which takes its place only once it is known to be whole."""

import hashlib
import zlib
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import requests

from crownmap.base.errors import CrownmapError
from crownmap.base.files import atomic
from crownmap.base.progress import Advance, task
from crownmap.base.web import Session, failure

_BLOCK_BYTES = 1 << 20
_MAX_UNLISTED_BYTES = 5_000_000_000


class TransferError(CrownmapError):
    """A file did not arrive whole. The message is the cause alone."""


@dataclass(frozen=True)
class RemoteFile:
    """A file on a server, and where it belongs here. `checksum` is 'md5:', 'crc32c:' or 'crc32:' and hex, or ''."""

    path: Path
    size: int | None
    checksum: str
    url: str = field(repr=False)  # it may be signed

    def matches(self, path: Path) -> bool:
        """Whether a local file is this one. A listed size may be an estimate, so it counts only without a checksum."""
        kind, _, digits = self.checksum.partition(":")
        if not (kind and path.is_file()):
            return path.is_file() and path.stat().st_size == self.size
        return _checksum(path, kind).lstrip("0") == digits.lower().lstrip("0")

    def download(self, session: Session, advance: Advance | None = None) -> None:
        """Fetch it. Its megabytes are reported to `advance`, or else on a bar of its own."""
        with atomic(self.path) as scratch, ExitStack() as bar:
            try:
                with session.get(self.url, stream=True) as answer, scratch.open("wb") as stream:
                    answer.raise_for_status()
                    stated = answer.headers.get("Content-Length", "")
                    total = int(stated) / 1e6 if stated.isdecimal() else 0
                    advance = advance or bar.enter_context(task(self.path.name, total, "MB"))
                    for block in answer.iter_content(_BLOCK_BYTES):
                        advance(stream.write(block) / 1e6)
                        if stream.tell() > (_MAX_UNLISTED_BYTES if self.size is None else 2 * self.size + _BLOCK_BYTES):
                            raise TransferError("it is far larger than it should be")
            except requests.RequestException as error:
                raise TransferError(failure(error)) from None
            if not self.matches(scratch):
                raise TransferError(f"it does not have the listed {'checksum' if self.checksum else 'size'}")


def _checksum(path: Path, kind: str) -> str:
    with path.open("rb") as stream:
        if kind == "md5":
            return hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
        if kind == "crc32c":
            import google_crc32c
        value = 0
        while block := stream.read(_BLOCK_BYTES):
            value = google_crc32c.extend(value, block) if kind == "crc32c" else zlib.crc32(block, value)
    return f"{value:x}"
