"""Zones and lines from a map layer.

GeoJSON and KML are parsed here, since GDAL would fetch any address that they name.
"""

import logging
import os
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias
from xml.etree import ElementTree

import numpy as np
import orjson

from rsedge.errors import InputError, needs_extra
from rsedge.survey.plan import Line, Zone

logger = logging.getLogger(__name__)

MAX_BYTES = 256 * 2**20
_NAME_FIELDS = ("name", "title", "label", "zone", "id")
_SQLITE = b"SQLite format 3\0"

Feature: TypeAlias = tuple[str, Any]  # a name, or none, and a Shapely geometry in longitude and latitude


def read_zones(path: str | os.PathLike[str]) -> list[Zone | Line]:
    """The polygons and lines of a GeoJSON, KML, KMZ or GeoPackage file. A repeated name gets a number."""
    import shapely

    path = Path(path)
    readers = {".geojson": _geojson, ".json": _geojson, ".kml": _kml, ".kmz": _kml, ".gpkg": _geopackage}
    if path.suffix.lower() not in readers or not path.is_file():
        raise InputError(f"{path} is not a .geojson, .kml, .kmz or .gpkg file. Save the layer as one of those.")
    _check_size(path.stat().st_size, path)
    try:
        features = [(name, shapely.force_2d(shape)) for name, shape in readers[path.suffix.lower()](path) if shape]
    except InputError:
        raise
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        SyntaxError,
        zipfile.BadZipFile,
        shapely.errors.ShapelyError,
    ) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{path} is not a whole map layer ({cause}). Export it again.") from error
    zones: list[Zone | Line] = []
    uses: Counter[tuple[type, str]] = Counter()
    for name, shape in features:
        if not (np.abs(shapely.get_coordinates(shape)) <= (360, 90)).all():
            raise InputError(f"{path} has coordinates that are not longitude and latitude. Export it in WGS 84.")
        for kind, joined in _zones_in(shape):
            stem = " ".join(name.split()) or f"{kind.__name__.lower()} {len(zones) + 1}"
            uses[kind, stem] += 1
            zones.append(kind(stem if uses[kind, stem] == 1 else f"{stem} ({uses[kind, stem]})", joined, on_map=True))
    if not zones:
        raise InputError(f"{path} holds no polygon and no line. Draw the zones as polygons, and the lines as paths.")
    if unused := sum(not any(_zones_in(shape)) for _, shape in features):
        logger.info("%s also has %d point(s) or empty shape(s), which are not used.", path, unused)
    return zones


def _zones_in(shape: Any) -> Iterator[tuple[type[Zone] | type[Line], Any]]:
    import shapely

    parts = shapely.get_parts(shapely.get_parts(shape))
    mended = shapely.get_parts(shapely.make_valid(parts[shapely.get_dimensions(parts) == 2]))
    if len(areas := mended[shapely.area(mended) > 0]):
        yield Zone, shapely.union_all(areas)
    if len(lines := parts[(shapely.get_dimensions(parts) == 1) & (shapely.length(parts) > 0)]):
        yield Line, shapely.multilinestrings(lines)


def _geojson(path: Path) -> Iterator[Feature]:
    from shapely.geometry import shape

    document = orjson.loads(path.read_text(encoding="utf-8-sig"))
    crs = document["crs"]["properties"]["name"] if document.get("crs") else None
    for feature in document.get("features", [document]):
        if geometry := feature.get("geometry", feature):
            name = _name(feature.get("properties") or {}) or str(feature.get("id", ""))
            yield name, _in_wgs84(shape(geometry), crs, path)


def _kml(path: Path) -> Iterator[Feature]:
    import shapely

    if path.suffix.lower() == ".kmz":
        with zipfile.ZipFile(path) as archive:
            member = [each for each in archive.infolist() if each.filename.lower().endswith(".kml")][0]  # noqa: RUF015
            _check_size(member.file_size, path)
            content = archive.read(member)
    else:
        content = path.read_bytes()
    for place in ElementTree.fromstring(content.lstrip()).iterfind(".//{*}Placemark"):
        parts = [shapely.LineString(_positions(each)) for each in place.iterfind(".//{*}LineString/{*}coordinates")]
        parts += [shapely.Point(_positions(each)[0]) for each in place.iterfind(".//{*}Point/{*}coordinates")]
        for polygon in place.iterfind(".//{*}Polygon"):
            outer, holes = (polygon.findall(f"{{*}}{side}BoundaryIs//{{*}}coordinates") for side in ("outer", "inner"))
            parts.append(shapely.Polygon(_positions(outer[0]), list(map(_positions, holes))))
        fields = {
            each.get("name", ""): "".join(each.itertext()) for each in place.iterfind("{*}ExtendedData//*[@name]")
        }
        yield (place.findtext("{*}name") or "").strip() or _name(fields), shapely.GeometryCollection(parts)


def _positions(coordinates: ElementTree.Element) -> list[tuple[float, float]]:
    tuples = [each.split(",") for each in re.sub(r" ?, ?", ",", " ".join((coordinates.text or "").split())).split()]
    if any(len(each) not in (2, 3) for each in tuples):
        raise ValueError("each position must be longitude,latitude with decimal points")
    return [(float(each[0]), float(each[1])) for each in tuples]


def _geopackage(path: Path) -> Iterator[Feature]:
    import shapely

    with needs_extra("geo", f"Reading {path}"):
        import pyogrio
    with path.open("rb") as file:
        if file.read(len(_SQLITE)) != _SQLITE:
            raise ValueError("it is not a GeoPackage")
    try:
        on_disk = str(path.resolve())  # which GDAL cannot take for an address
        for layer, kind in pyogrio.list_layers(on_disk):
            if kind is not None:
                about, _, shapes, columns = pyogrio.raw.read(on_disk, layer)
                if about["crs"] is None:
                    raise InputError(f"The layer {layer!r} of {path} has no coordinate system. Assign it one.")
                for row, shape in enumerate(shapely.from_wkb(shapes)):
                    name = _name({field: column[row] for field, column in zip(about["fields"], columns, strict=True)})
                    yield name or (layer if len(shapes) == 1 else ""), _in_wgs84(shape, about["crs"], path)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise ValueError(error) from error


def _name(fields: Mapping[str, Any]) -> str:
    """A field that is called a name, or else the first text."""
    known = {field.strip().lower(): value for field, value in fields.items() if value is not None and value == value}
    named = (str(known[field]) for field in _NAME_FIELDS if field in known)
    texts = (value for value in known.values() if isinstance(value, str) and not value.startswith("#"))
    return next(filter(str.strip, (*named, *texts)), "")[:200]


def _in_wgs84(shape: Any, crs: str | None, path: Path) -> Any:
    import shapely

    from rsedge.geo.georeference import transformer

    if crs is None or crs.endswith(("CRS84", ":4326")):
        return shape
    try:
        return shapely.transform(shape, transformer(crs, "EPSG:4326"))
    except InputError:
        raise InputError(f"The coordinate system of {path} has no known tie to WGS 84. Export it in WGS 84.") from None


def _check_size(size: int, path: Path) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 2**20} MB for a layer. Export only the zones.")
