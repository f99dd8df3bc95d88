"""Writing crowns batch by batch, in the format that a file's extension names."""

import json
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from crownmap.base.crs import crs_of, epsg_code
from crownmap.base.files import PathLike, check_suffix, staged
from crownmap.base.tables import write_table
from crownmap.crowns.columns import SHAPEFILE_NAMES

OUTPUT_SUFFIXES = (".gpkg", ".shp", ".geojson", ".parquet", ".csv")


def check_output(path: PathLike) -> Path:
    """The path, if it names a format that crowns can be written in."""
    return check_suffix(path, *OUTPUT_SUFFIXES)


class CrownWriter:
    """Appends batches to `path`. With several CRSs, a GeoPackage gets a layer for each and other GIS formats a file."""

    def __init__(self, path: Path, systems: Iterable[str | None]) -> None:
        self.path = path
        self.systems = list(dict.fromkeys(systems))
        self._started: dict[tuple[Path, str], Any] = {}
        self._open = ExitStack()

    def write(self, crowns: gpd.GeoDataFrame) -> None:
        """Append crowns. Every batch must have the columns of the first."""
        crs, suffix = crs_of(crowns), self.path.suffix.lower()
        tag = f"_{epsg_code(crs) or self.systems.index(crs)}" if len(self.systems) > 1 and suffix != ".csv" else ""
        path = self.path if suffix == ".gpkg" else self.path.with_stem(self.path.stem + tag)
        target = path, "crowns" + tag
        if suffix == ".csv":
            write_table(wkt_table(crowns), path, append=target in self._started)
        elif suffix == ".parquet":
            self._write_parquet(crowns, target)
        else:
            write_gis(crowns, path, layer=target[1] if suffix == ".gpkg" else None, append=target in self._started)
        self._started.setdefault(target, None)

    def _write_parquet(self, crowns: gpd.GeoDataFrame, target: tuple[Path, str]) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        batch = pa.Table.from_pandas(pd.DataFrame(crowns.to_wkb()), preserve_index=False)
        if target not in self._started:
            column: dict[str, Any] = {
                "encoding": "WKB",
                "geometry_types": [],
                "crs": crowns.crs.to_json_dict() if crowns.crs else None,
            }
            geo = {"version": "1.0.0", "primary_column": "geometry", "columns": {"geometry": column}}
            schema = batch.schema.set(batch.schema.get_field_index("geometry"), pa.field("geometry", pa.binary()))
            writer = pq.ParquetWriter(target[0], schema.with_metadata({"geo": json.dumps(geo)}))
            self._started[target] = self._open.enter_context(writer)
        self._started[target].write_table(batch.cast(self._started[target].schema))

    def close(self) -> None:
        self._open.close()


def wkt_table(crowns: gpd.GeoDataFrame) -> pd.DataFrame:
    """Crowns as a plain table: WKT in native coordinates, beside an `epsg` column."""
    table = pd.DataFrame(crowns.drop(columns="geometry"))
    table.insert(0, "WKT", shapely.to_wkt(crowns.geometry.to_numpy(), rounding_precision=9))
    return table.assign(epsg=pd.array([epsg_code(crs_of(crowns))] * len(table), dtype="Int64"))


def write_gis(crowns: gpd.GeoDataFrame, path: Path, *, layer: str | None = None, append: bool = False) -> None:
    """Write or append one layer through GDAL."""
    if path.suffix.lower() == ".shp":
        crowns = crowns.rename(columns=SHAPEFILE_NAMES)
    # Older QGIS releases warn of GeoPackage 1.4.
    options = {"VERSION": "1.2"} if path.suffix.lower() == ".gpkg" and not path.exists() else None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        try:
            pyogrio.write_dataframe(
                crowns,
                path,
                layer=layer,
                append=append,
                geometry_type="Polygon" if crowns.empty else None,
                dataset_options=options,
                use_arrow=layer is not None and not crowns.empty,
            )
        except (DataSourceError, DataLayerError, RuntimeError) as error:
            raise OSError(str(error)) from error


@contextmanager
def crown_writer(path: PathLike, systems: Iterable[str | None]) -> Iterator[CrownWriter]:
    """A writer whose files appear, whole, when the block ends."""
    target = check_output(path)
    with staged(target.parent) as scratch:
        writer = CrownWriter(scratch / target.name, systems)
        try:
            yield writer
        finally:
            writer.close()
        if target.suffix.lower() == ".shp":
            target.with_suffix(".prj").unlink(missing_ok=True)  # an earlier result's would describe the new one


def write_crowns(crowns: gpd.GeoDataFrame | Iterable[gpd.GeoDataFrame], path: PathLike) -> None:
    """Write one crown table, or one for each CRS, as .gpkg, .shp, .geojson, .parquet or .csv (WKT)."""
    tables = [crowns] if isinstance(crowns, gpd.GeoDataFrame) else list(crowns)
    with crown_writer(path, map(crs_of, tables)) as writer:
        for table in tables:
            writer.write(table)
