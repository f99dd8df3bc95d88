"""The user's areas of interest."""

from dataclasses import dataclass, field

import geopandas as gpd
import shapely

from crownmap.base.crs import Bounds
from crownmap.base.errors import CrownmapError
from crownmap.base.files import PathLike
from crownmap.base.tables import match_columns
from crownmap.crowns.reading import as_text, read_crowns
from crownmap.crowns.table import ID, rows_of
from crownmap.mapping.placing import gathered
from crownmap.scene.grid import grown

_NAME_COLUMNS = {"name": ("plotID", "plot", "stand", "label", ID)}


@dataclass(frozen=True)
class Zones:
    """Polygons, numbered in the file's order."""

    tables: list[gpd.GeoDataFrame]
    names: list[str]
    _projected: dict[str | None, gpd.GeoSeries] = field(default_factory=dict)

    def shapes(self, crs: str | None) -> gpd.GeoSeries:
        if crs not in self._projected:
            self._projected[crs] = gathered(self.tables, crs).geometry.make_valid()
        return self._projected[crs]

    def around(self, core: Bounds, crs: str | None) -> dict[int, shapely.Geometry]:
        """The polygons that touch a core, cut a little beyond it."""
        shapes, reach = self.shapes(crs), shapely.box(*grown(core, 1))
        touching = sorted(shapes.sindex.query(shapely.box(*core), predicate="intersects"))
        return {int(index): shapely.intersection(shapes.iloc[index], reach) for index in touching}


def read_zones(path: PathLike) -> Zones:
    """Polygons from any file that crowns can be read from, named by a name or id column."""
    tables = read_crowns(path)
    rows = rows_of(tables)
    if rows.empty:
        raise CrownmapError(f"{path} holds no polygons to map within.")
    return Zones(tables, list(as_text(rows.iloc[:, match_columns(list(rows.columns), _NAME_COLUMNS)["name"]])))
