"""Sources whose values are worked out from those of others."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

from crownmap.base.crs import Bounds
from crownmap.scene.grid import Grid
from crownmap.scene.remote import RemoteFile
from crownmap.scene.source import Source
from crownmap.scene.unpacking import Piece

Part = TypeVar("Part", bound=Source)


@dataclass(frozen=True, kw_only=True)
class Composite(Source):
    """It has the place and the pixels of its `main` part."""

    main: Source

    @classmethod
    def fields_from(cls, main: Source) -> dict[str, Any]:
        """The fields that it takes from its main part."""
        shared = ("path", "crs", "extent", "georeferenced", "hints", "copies")
        return {name: getattr(main, name) for name in shared} | {"main": as_part(main)}

    @property
    def parts(self) -> tuple[Source, ...]:
        return (self.main,)

    def pixels(self, crs: str | None) -> Grid | None:
        return self.main.pixels(crs)

    def resolution(self, crs: str | None) -> float:
        return self.main.resolution(crs)

    def pieces(self, crs: str | None, bounds: Bounds) -> list[Piece]:
        return [piece for part in self.parts for piece in self.cached(part).pieces(crs, bounds)]

    def cached(self, part: Part) -> Part:
        """A part that unpacks where this does. Parts are kept without that folder, which is no part of their key."""
        return part if isinstance(part.path, RemoteFile) else replace(part, cache=self.cache)


def as_part(source: Part) -> Part:
    """With a path that holds on any worker."""
    return replace(source, path=source.path.absolute(), notes=(), copies=())
