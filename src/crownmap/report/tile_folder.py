"""The folder of tiles beside a large site's page.

Tiles are scripts. A page opened from a disk may not fetch files, nor save a picture that has an image file in it.
"""

import json
import secrets
from pathlib import Path
from typing import Any


def tiles_beside(page: Path) -> Path:
    """The folder of a page's tiles."""
    return page.with_name(f"{page.stem}_tiles")


class TileFolder:
    """Each part is added to its tile's file as it comes, so memory does not grow with the site.

    `stamp` is in the page and in its tiles of crowns, which mean nothing to another page.
    """

    def __init__(self, page: Path) -> None:
        self.path = tiles_beside(page)
        self.names: set[str] = set()
        self.stamp = secrets.token_hex(4)

    def add(self, name: str, part: Any) -> None:
        self.path.mkdir(exist_ok=True)
        with (self.path / f"{name}.js").open("a" if name in self.names else "w", encoding="ascii") as file:
            file.write(f"tilePart({json.dumps(part, separators=(',', ':'), allow_nan=False)});\n")
        self.names.add(name)

    def described(self) -> dict[str, Any] | None:
        """What the page must know of it; None if nothing was written."""
        return {"folder": self.path.name, "stamp": self.stamp, "names": sorted(self.names)} if self.names else None
