"""Reading crowns: vector files, WKT tables, Pascal VOC and DeepForest's CSV."""

import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely

from crownmap.base.crs import canonical, crs_of
from crownmap.base.errors import CrownmapError, UnreadableFileError, some, warn
from crownmap.base.files import Paths, as_paths, existing, find_files
from crownmap.base.tables import TABLE_SUFFIXES, Table, as_text, match_columns, read_table
from crownmap.crowns.columns import COLUMNS, ID, names_of, our_columns, with_declared_types, with_full_names
from crownmap.crowns.identity import Part, with_distinct_ids
from crownmap.crowns.table import METRES_PER_DEGREE, position_ids, with_tops_in_place

VECTOR_SUFFIXES = (".gpkg", ".shp", ".geojson", ".parquet", ".fgb", ".kml", ".gml")
CROWN_SUFFIXES = (*VECTOR_SUFFIXES, ".xml", ".csv")
GDAL_ARCHIVES = (".zip", ".gz")  # read when named, as a zipped shapefile often is
ID_NAMES = ("individualID", "individual", "treeID", "crownID", "stemID", "tag", "ID")
TAXON_NAMES = ("speciesID", "taxon", "speciesCode", "species", "spp")
NAME_NAMES = ("sciName", "latinName", "speciesName")
LABEL_COLUMNS = {ID: ID_NAMES, "taxonID": TAXON_NAMES, "scientificName": NAME_NAMES, "plantStatus": ("plantStat",)}
# For each image's file name: the affine coefficients from its pixels to the map, and its CRS.
Images = Mapping[str, tuple[Sequence[float], str | None]]
# Each layer, or each image's boxes, with its name.
_Layers = list[tuple[str, gpd.GeoDataFrame]]

_NUMERIC = [name for name in names_of("crown", "species", "stem") if COLUMNS[name].dtype == "float64"]
_UNSAFE = re.compile(r"[^\w.-]")
_XML_PROLOGUE_BYTES = 2000  # room for a declaration and a comment before the root element
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_crowns(paths: Paths) -> list[gpd.GeoDataFrame]:
    """Read crowns from files or folders into one table for each CRS, with valid polygons and text ids.

    Crowns that share an id are parts of one tree. Where files or layers use the same numbers for trees in different
    places, the ids get the file's or layer's name in front, as in 'plot2:1'.

    Parameters
    ----------
    paths : path or iterable of paths
        GIS files, tables with a WKT column, or folders of them. Boxes in an image's pixels need that image, so give
        those to the function that gets the imagery.

    Returns
    -------
    list of GeoDataFrame
        A table for each CRS, with `indvdID` and the files' other columns.
    """
    return read_crowns_on_images(paths, {})


def read_crowns_on_images(paths: Paths, images: Images) -> list[gpd.GeoDataFrame]:
    """As `read_crowns`, and also boxes that are given in the pixels of these images."""
    files = find_files(paths, CROWN_SUFFIXES, opens=GDAL_ARCHIVES)
    named = set(as_paths(paths))
    # In a folder, a CSV file is crowns only where nothing else is; beside GIS files it holds field data.
    certain = [
        file for file in files if file not in named and (file.suffix.lower() in VECTOR_SUFFIXES or _is_voc(file))
    ]
    files = [
        file for file in files if file in named or file in certain or (file.suffix.lower() == ".csv" and not certain)
    ]
    if not files:
        raise CrownmapError(f"No crown files in {some(as_paths(paths))}. Give one of {', '.join(CROWN_SUFFIXES)}.")
    by_crs: dict[str | None, list[gpd.GeoDataFrame]] = {}
    for crowns in with_distinct_ids([part for file in files for part in _parts(file, images)]):
        by_crs.setdefault(crs_of(crowns), []).append(crowns)
    return [pd.concat(parts, ignore_index=True) for parts in by_crs.values()]


def tidy_tables(tables: Sequence[gpd.GeoDataFrame], described: str = "the crowns") -> list[gpd.GeoDataFrame]:
    """Tables that a program passes in, treated as the layers of a file are."""
    return with_distinct_ids([_part(table, Path(f"table{n}"), described) for n, table in enumerate(tables, 1)])


def _parts(file: Path, images: Images) -> list[Part]:
    layers = _layers(file, images)
    several = len({name for name, _ in layers}) > 1
    origins = [file.with_name(f"{file.stem}.{_UNSAFE.sub('_', name)}{file.suffix}") for name, _ in layers]
    return [_part(layer, origin if several else file, file.name) for (_, layer), origin in zip(layers, origins)]


def _part(layer: gpd.GeoDataFrame, origin: Path, described: str) -> Part:
    found = match_columns(list(layer.columns), {ID: ID_NAMES})
    return Part(tidy_crowns(layer, described), origin, layer.columns[found[ID]] if found else "")


def _is_voc(file: Path) -> bool:
    if file.suffix.lower() != ".xml":
        return False
    with existing(file).open("rb") as stream:
        return b"<annotation" in stream.read(_XML_PROLOGUE_BYTES)


def read_vector_layers(file: Path) -> list[gpd.GeoDataFrame]:
    """Every layer with geometry in a GIS file."""
    return [layer for _, layer in _named_layers(file)]


def _named_layers(file: Path) -> _Layers:
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        if file.suffix.lower() == ".parquet":
            return [("", gpd.read_parquet(file))]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Measured .M. geometry")
            layers = [(name, gpd.read_file(file, layer=name)) for name, kind in pyogrio.list_layers(file) if kind]
    except (DataSourceError, DataLayerError, ValueError, OSError) as error:
        raise UnreadableFileError(file, str(error).split(";")[0].strip(" .")) from error
    if not layers:
        raise CrownmapError(f"{file} holds no geometry. Give a GIS file such as a GeoPackage or shapefile.")
    return layers


def _layers(file: Path, images: Images) -> _Layers:
    suffix = file.suffix.lower()
    if suffix == ".xml":
        return _in_map_coordinates(_read_voc(file), file, images)
    if suffix in TABLE_SUFFIXES:
        return _from_table(file, images)
    layers = _named_layers(file)
    if suffix == ".shp" and "epsg" in (only := layers[0][1]) and only.crs is None:
        return _split_by_epsg(only, only["epsg"])
    polygons = [
        (name, own) for name, own in layers if own.empty or own.geom_type.str.contains("Polygon|Collection").any()
    ]
    if not polygons:
        raise CrownmapError(
            f"{file} holds no polygons. Crowns are boxes or outlines; join stems with `crownmap label`."
        )
    return polygons


def _from_table(file: Path, images: Images) -> _Layers:
    others = {**LABEL_COLUMNS, "epsg": (), **{name: () for name in _NUMERIC if not COLUMNS[name].common}}
    forms = {"image_path": ("image", "filename"), **dict.fromkeys(_CORNERS, ())}
    table = read_table(file, {"WKT": ("geometry", "geom", "the_geom", "WKT_geom", "xmin")}, {**others, **forms})
    if "ymin" in table and "image_path" in table:
        table = read_table(file, forms, LABEL_COLUMNS)
        corners = {name: table.numbers(name, required=True) for name in _CORNERS}
        return _in_map_coordinates(_with_own_id_name(table.cells, table).assign(**corners), file, images)
    geometry = shapely.from_wkt(table.text("WKT", required=True).to_numpy(object), on_invalid="ignore")
    table.refuse("WKT", shapely.get_dimensions(geometry) != 2, "is not a polygon in WKT")
    crowns = gpd.GeoDataFrame(_typed(table).drop(columns=["WKT", "geometry"], errors="ignore"), geometry=geometry)
    if "mapped_WKT" in table:  # a report's corrections, where a checked area is no crown
        crowns = crowns[table.text("review").str.casefold() != "checked"]
    return _split_by_epsg(crowns, table.numbers("epsg")[crowns.index])


def _typed(table: Table) -> pd.DataFrame:
    ours = our_columns(table.cells)
    numbers = {name: table.numbers(name) for name in _NUMERIC if name in ours}
    return _with_own_id_name(table.cells, table).assign(**numbers)


def _with_own_id_name(cells: pd.DataFrame, table: Table) -> pd.DataFrame:
    """What the file calls its ids says whether they hold outside it."""
    return cells.rename(columns={ID: table.headers.get(ID, ID)})


def _split_by_epsg(crowns: gpd.GeoDataFrame, codes: pd.Series) -> _Layers:
    crowns = crowns.drop(columns="epsg", errors="ignore")
    groups = crowns.groupby(codes.fillna(0).astype(int).to_numpy())
    parts = [part.set_crs(canonical(f"EPSG:{code}")) if code else part for code, part in groups]
    return [("", part) for part in parts or [crowns]]


def _read_voc(file: Path) -> pd.DataFrame:
    from defusedxml import ElementTree

    try:
        root = ElementTree.parse(file).getroot()
        boxes = [[float(box.findtext(corner)) for corner in _CORNERS] for box in root.iterfind("object/bndbox")]
    except (ElementTree.ParseError, ValueError, TypeError) as error:
        raise UnreadableFileError(file, f"not Pascal VOC: {error}") from error
    if root.tag != "annotation":
        raise CrownmapError(f"{file} is not a Pascal VOC annotation. Give crowns as VOC, CSV or a GIS file.")
    return pd.DataFrame(boxes, columns=_CORNERS).assign(image_path=root.findtext("filename") or file.name)


def _in_map_coordinates(boxes: pd.DataFrame, file: Path, images: Images) -> _Layers:
    by_stem = {Path(name).stem.casefold(): place for name, place in images.items()}
    layers, unplaced = [], []
    for image, rows in boxes.groupby("image_path"):
        # A VOC file often outlives the renaming of its image, so its own name counts first.
        stems = [file.stem] * (file.suffix.lower() == ".xml") + [PureWindowsPath(image).stem]
        place = next((by_stem[stem.casefold()] for stem in stems if stem.casefold() in by_stem), None)
        if place is None:
            unplaced.append(image)
            continue
        (a, b, c, d, e, f), crs = place
        pixels = gpd.GeoSeries(shapely.box(*rows[list(_CORNERS)].to_numpy(float).T), index=rows.index)
        labels = rows.drop(columns=[*_CORNERS, "image_path", "geometry"], errors="ignore")
        placed = gpd.GeoDataFrame(labels, geometry=pixels.affine_transform([a, b, d, e, c, f]), crs=crs)
        layers.append((stems[-1], placed))
    if unplaced:
        problem = f"{file} has boxes in the pixels of {some(unplaced)}, which is not among the inputs."
        if not layers:
            raise CrownmapError(f"{problem} Give the file to a command or function that also gets that image.")
        warn(f"{problem} Those boxes are left out.")
    return layers


def tidy_crowns(layer: gpd.GeoDataFrame, origin: str) -> gpd.GeoDataFrame:
    """A user's layer with standard column names, valid shapes and an id for every crown."""
    layer = layer.rename_geometry("geometry") if layer.geometry.name != "geometry" else layer
    layer = with_full_names(layer)
    found = match_columns(list(layer.columns), LABEL_COLUMNS)
    layer = layer.rename(columns={layer.columns[position]: name for name, position in found.items()})
    geometry = shapely.force_2d(layer.geometry.to_numpy())
    invalid = ~shapely.is_valid(geometry)
    geometry[invalid] = shapely.make_valid(geometry[invalid], method="structure", keep_collapsed=False)
    # A layer with one crown in several pieces stores all of them as multi-polygons.
    single = shapely.get_type_id(geometry) == shapely.GeometryType.MULTIPOLYGON
    single &= shapely.get_num_geometries(geometry) == 1
    geometry[single] = shapely.get_geometry(geometry[single], 0)
    usable = shapely.area(geometry) > 0
    if not usable.all():
        warn(f"{origin}: {(~usable).sum()} of {len(usable)} shapes have no area and are left out.")
    crs = crs_of(layer)
    crowns = gpd.GeoDataFrame(pd.DataFrame(layer[usable]).drop(columns="geometry"), geometry=geometry[usable], crs=crs)
    crowns = crowns.assign(**{name: as_text(crowns[name]) for name in found}).reset_index(drop=True)
    crowns = with_declared_types(crowns)
    ids = crowns[ID].to_numpy(object, copy=True) if ID in crowns else np.full(len(crowns), "", object)
    if len(crowns) > 1 and set(ids) == {"0"}:
        ids[:] = ""  # ArcGIS fills a new shapefile's Id column with zeros
    centres = shapely.get_coordinates(shapely.centroid(geometry[usable][ids == ""]))
    ids[ids == ""] = position_ids(centres * (METRES_PER_DEGREE if crowns.crs and crowns.crs.is_geographic else 1), crs)
    return with_tops_in_place(crowns.assign(**{ID: pd.array(ids, dtype="string")}))
