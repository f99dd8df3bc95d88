"""Fingerprints that tell whether kept work still fits its inputs."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from crownmap.base.version import __version__
from crownmap.scene.discover import mosaic_parts
from crownmap.scene.source import Source


def fingerprint(*parts: Any) -> str:
    """A short hash of plain values and arrays, and of crownmap's version."""
    text = json.dumps([__version__, *parts], sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist() if value.dtype == object else hashlib.sha256(value.tobytes()).hexdigest()
    return value.hex() if isinstance(value, bytes) else str(value)


def file_record(path: Path) -> dict[str, Any]:
    """A file's place, size and time of change."""
    status = path.stat()
    return {"path": str(path.resolve()), "bytes": status.st_size, "modified_ns": status.st_mtime_ns}


def source_prints(sources: Iterable[Source]) -> dict[Path, str]:
    """For each file, a fingerprint of it, of a mosaic's parts, and of how it is read."""
    return {
        source.path: fingerprint(
            [file_record(path) for path in (source.path, *mosaic_parts(source.path)) if path.exists()],
            {
                field.name: getattr(source, field.name)
                for field in fields(source)
                if field.name not in ("path", "cache")
            },
        )
        for source in sources
    }
