"""COCO's JSON format for object detection, to and from shapes in pixels."""

import json
import re
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from crownmap.base.errors import CrownmapError, UnreadableFileError, warn
from crownmap.base.version import __version__
from crownmap.crowns.columns import ID
from crownmap.crowns.pixels import DRAWN_ON, IMAGE, check_size, starts_with

_KEYS = re.compile(rb'"(?:images|annotations|categories|licenses)"\s*:\s*\[|"image_id"\s*:')
_GEOJSON = re.compile(rb'"type"\s*:\s*"Feature')
_HEAD_BYTES = 1 << 16  # room for a long description before the first of those keys
_KEPT = (ID, "score")  # of an annotation's own keys


def is_coco(file: Path) -> bool:
    """Whether a file starts as COCO does, and is not GeoJSON or another record."""
    if file.suffix.lower() != ".json":
        return False
    head = starts_with(file, _HEAD_BYTES).replace(b"\0", b"")  # PowerShell writes UTF-16
    return bool(_KEYS.search(head) and not _GEOJSON.search(head))


def read_coco(file: Path) -> gpd.GeoDataFrame:
    """Each annotation's outline, or its box where it has none or a mask, with its category as `label`."""
    check_size(file)
    try:
        content = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UnreadableFileError(file, f"not JSON: {error}") from error
    if not isinstance(content, dict) or not {"images", "annotations"} <= set(content):
        raise CrownmapError(f"{file} lacks COCO's `images` or `annotations`. Give a whole data set, not only results.")
    where, rows, crowds = "its images or categories", [], 0
    try:
        images = {str(own["id"]): (str(own["file_name"]), _stated_shape(own)) for own in content["images"]}
        labels = {str(own["id"]): str(own["name"] or "") for own in content.get("categories") or []}
        if len(images) < len(content["images"]):
            raise ValueError("two images have one id")
        for number, own in enumerate(content["annotations"], 1):
            where = f"annotation {number}"
            if own.get("iscrowd") in (1, "1"):
                crowds += 1
                continue
            if str(own["image_id"]) not in images:
                raise ValueError(f"no image has the id {own['image_id']}")
            (name, shape), kept = images[str(own["image_id"])], {key: own[key] for key in _KEPT if key in own}
            label = labels.get(str(own.get("category_id")), "")
            rows.append({IMAGE: name, DRAWN_ON: shape, **kept, "label": label, "geometry": _shape(own)})
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise UnreadableFileError(file, f"not COCO in {where}: {cause}") from error
    if crowds:
        warn(f"{file}: {crowds} annotations are marked `iscrowd`, so are no single trees, and are left out.")
    return gpd.GeoDataFrame(rows or {IMAGE: [], "geometry": []})


def _stated_shape(image: dict[str, Any]) -> tuple[int, int] | None:
    rows, columns = int(image.get("height") or 0), int(image.get("width") or 0)
    return (rows, columns) if rows > 0 and columns > 0 else None


def _shape(annotation: dict[str, Any]) -> shapely.Geometry:
    parts = annotation.get("segmentation")
    if not (parts and isinstance(parts, list)):
        parts = []
    elif not isinstance(parts[0], list):  # some tools leave out the outer list
        parts = [parts]
    if rings := [_finite(part).reshape(-1, 2) for part in parts if len(part) >= 6]:
        return shapely.Polygon(rings[0]) if len(rings) == 1 else shapely.MultiPolygon(map(shapely.Polygon, rings))
    left, top, width, height = _finite(annotation["bbox"])
    return shapely.box(left, top, left + width, top + height)


def _finite(numbers: list) -> np.ndarray:
    if not np.isfinite(values := np.array(numbers, float)).all():
        raise ValueError("a coordinate is no number")
    return values


def as_coco(drawn: gpd.GeoDataFrame) -> dict[str, Any]:
    """Shapes as `read_coco` gives them, as a data set. A box is an outline too, since DeepForest reads only those."""
    shapes = dict(zip(drawn[IMAGE], drawn[DRAWN_ON]))
    images = {name: number for number, name in enumerate(shapes, 1)}
    categories = {name: number for number, name in enumerate(sorted(set(drawn["label"])), 1)}
    annotations = []
    for number, row in enumerate(drawn.to_dict("records"), 1):
        left, top, right, bottom = row["geometry"].bounds
        rings = shapely.get_exterior_ring(shapely.get_parts(row["geometry"]))
        annotation = {
            "id": number,
            "image_id": images[row[IMAGE]],
            "category_id": categories[row["label"]],
            "bbox": [left, top, round(right - left, 2), round(bottom - top, 2)],
            "segmentation": [shapely.get_coordinates(ring)[:-1].ravel().tolist() for ring in rings],
            "area": round(row["geometry"].area, 2),
            "iscrowd": 0,
        }
        annotations.append(annotation | {key: row[key] for key in _KEPT if key in row and row[key] == row[key]})
    return {
        "info": {"description": f"Crowns, written by crownmap {__version__}"},
        "licenses": [],
        "images": [
            {"id": images[n], "file_name": n, "height": rows, "width": width} for n, (rows, width) in shapes.items()
        ],
        "categories": [{"id": number, "name": name, "supercategory": "tree"} for name, number in categories.items()],
        "annotations": annotations,
    }
