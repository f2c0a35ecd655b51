"""What GIS programs record beside a picture: .aux.xml, world and .prj files.

They are parsed here, and never shown to GDAL, which would follow any file or address that they name.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias
from xml.etree import ElementTree

from rsedge.errors import InputError

MAX_BYTES = 64 * 2**20

Transform: TypeAlias = tuple[float, ...]  # GDAL's order: x0, x per column, x per row, y0, y per column, y per row
ControlPoint: TypeAlias = tuple[float, float, float, float]  # column, row, x, y


@dataclass(frozen=True)
class AuxXml:
    """GDAL's .aux.xml file. What it says replaces what the picture's own tags say. Bands are counted from 1."""

    crs: str | None = None
    transform: Transform | None = None
    control_points: tuple[ControlPoint, ...] = ()
    control_crs: str | None = None
    has_esri_warp: bool = False
    nodata: dict[int, float] = field(default_factory=dict)
    colours: dict[int, str] = field(default_factory=dict)
    descriptions: dict[int, str] = field(default_factory=dict)


def read_aux_xml(picture: Path) -> AuxXml:
    if (path := find_beside(picture, f"{picture.suffix}.aux.xml")) is None:
        return AuxXml()
    try:
        root = ElementTree.fromstring(_content(path).strip() or b"<PAMDataset/>")
        transform, points = root.findtext("GeoTransform"), root.find("GCPList")
        return AuxXml(
            crs=(root.findtext("SRS") or root.findtext(".//GeodataXform/SpatialReference/WKT") or "").strip() or None,
            transform=None if transform is None else _six_numbers(transform.split(",")),
            control_points=tuple(_control_point(point.attrib) for point in root.iterfind("GCPList/GCP")),
            control_crs=None if points is None else points.get("Projection") or None,
            has_esri_warp=root.find(".//GeodataXform//SourceGCPs") is not None,
            nodata={band: float(text) for band, text in _of_bands(root, "NoDataValue")},
            colours=dict(_of_bands(root, "ColorInterp")),
            descriptions=dict(_of_bands(root, "Description")),
        )
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}). Correct it, or remove it.") from error


def read_world_file(picture: Path) -> Transform | None:
    """From a.tfw, a.tifw or a.wld, for a.tif."""
    kind = picture.suffix[1:]
    if (path := find_beside(picture, f".{kind[:1]}{kind[-1:]}w", f".{kind}w", ".wld")) is None:
        return None
    try:
        a, d, b, e, x, y = _six_numbers(_text(path).replace(",", ".").split())
    except ValueError as error:
        raise InputError(f"{path} is not a world file ({error}). Correct it, or remove it.") from error
    return x - (a + b) / 2, a, b, y - (d + e) / 2, d, e  # it gives the first pixel's centre


def read_prj(picture: Path) -> str | None:
    path = find_beside(picture, ".prj", f"{picture.suffix}.prj")
    return None if path is None else _text(path).strip() or None


def find_beside(picture: Path, *endings: str) -> Path | None:
    """The first file with the picture's name and one of the endings in place of its suffix, in either case."""
    for ending in endings:
        for spelling in dict.fromkeys((ending, ending.lower(), ending.upper())):
            name = picture.stem + spelling
            if len(name.encode(errors="replace")) <= 255 and (path := picture.with_name(name)).is_file():
                return path
    return None


def _content(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 2**20} MB for a file beside a picture. Remove it.")
    return path.read_bytes()


def _text(path: Path) -> str:
    return _content(path).decode("utf-8-sig", errors="replace")


def _six_numbers(words: list[str]) -> Transform:
    if len(words) != 6:
        raise ValueError(f"it has {len(words)} values where a transform has 6")
    return tuple(map(float, words))


def _control_point(values: dict[str, str]) -> ControlPoint:
    return float(values["Pixel"]), float(values["Line"]), float(values["X"]), float(values["Y"])


def _of_bands(root: ElementTree.Element, tag: str) -> Iterator[tuple[int, str]]:
    for band in root.iterfind("PAMRasterBand"):
        if text := (band.findtext(tag) or "").strip().lower():
            yield int(band.attrib["band"]), text
