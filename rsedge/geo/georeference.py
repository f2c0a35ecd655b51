"""From the pixels of a map, such as a GeoTIFF or a JPEG with a world file, to WGS 84."""

import logging
import os
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rsedge.errors import InputError, needs_extra
from rsedge.geo.view import MapView
from rsedge.imaging.frames import Frame
from rsedge.imaging.images import read_header
from rsedge.imaging.raster import GeoTags, GeoTiff
from rsedge.imaging.sidecars import ControlPoint, Transform, read_aux_xml, read_prj, read_world_file

logger = logging.getLogger(__name__)

PointMap: TypeAlias = Callable[[NDArray[np.float64]], NDArray[np.float64]]

_QUADRATIC_FROM = 6  # control points, as gdalwarp chooses
_MAX_MISFIT = 0.01  # of the span of the control points


def map_view(frame: Frame) -> MapView | None:
    """None for a picture that is no map."""
    path, hw = frame.path, (frame.height, frame.width)
    if isinstance(frame.pixels, GeoTiff):
        path, tags = frame.pixels.path, frame.pixels.geo_tags
    elif os.path.isfile(path):  # noqa: PTH113 (never raises)
        tags = GeoTags()
    else:
        return None
    if (georeference := read_georeference(path, tags, hw)) is None:
        return None
    to_map, to_wgs84 = georeference[0], transformer(georeference[1], "EPSG:4326")
    orientation = frame.pixels.orientation if isinstance(frame.pixels, GeoTiff) else read_header(path).orientation

    def lat_lon(points_xy: NDArray[np.float64]) -> NDArray[np.float64]:
        positions = to_wgs84(to_map(orientation.stored_points(points_xy, hw)))[:, ::-1].copy()
        positions[~(np.abs(positions) <= (90, 540)).all(axis=1)] = np.nan  # the projection puts them off the Earth
        positions[:, 1] -= 360 * np.round(positions[:, 1] / 360)
        return positions

    return MapView(lat_lon, hw)


def read_georeference(path: Path, tags: GeoTags, hw: tuple[int, int]) -> tuple[PointMap, str] | None:
    """From stored pixels to map coordinates, and their system. As in GDAL: .aux.xml, then tags, then a world file."""
    aux, world = read_aux_xml(path), read_world_file(path)
    if aux.has_esri_warp:
        raise InputError("Its .aux.xml file holds control points from ArcGIS. Export it from there as a new GeoTIFF.")
    crs = aux.crs or tags.crs or read_prj(path)
    to_map: PointMap
    if aux.control_points and not aux.transform:
        to_map, crs = _fitted(aux.control_points), aux.control_crs or crs
    elif transform := aux.transform or tags.transform or (None if tags.control_points else world):
        to_map = partial(_affine, transform)
        if world and not _agree(transform, world, hw):
            logger.warning("The world file of %s contradicts its own georeference, and is not used, as in GDAL.", path)
    elif tags.control_points:
        to_map = _fitted(tags.control_points)
    elif tags.has_rpcs:
        raise InputError("It has only a satellite's RPCs. Orthorectify it: gdalwarp -rpc -to RPC_DEM=FILE")
    else:
        return None
    if crs is None:
        raise InputError(
            "It has map coordinates, but no coordinate system. Put a .prj file of the same name beside it."
        )
    return to_map, crs


@lru_cache(maxsize=16)
def transformer(source_crs: str, target_crs: str) -> PointMap:
    """For (N, 2) points, with east before north."""
    with needs_extra("geo", "Converting map coordinates"):
        import pyproj
    pyproj.network.set_network_enabled(False)  # conda turns it on, and PROJ would then fetch datum grids
    try:
        convert = pyproj.Transformer.from_crs(source_crs, target_crs, always_xy=True, allow_ballpark=False).transform
    except pyproj.exceptions.ProjError as error:
        raise InputError(
            "Its coordinate system has no known tie to WGS 84. Assign it one with gdal_translate -a_srs."
        ) from error

    def converted(points: NDArray[np.float64]) -> NDArray[np.float64]:
        pyproj.network.set_network_enabled(False)  # each thread has a setting of its own
        return np.column_stack(convert(*(points.T.tolist() if len(points) == 1 else points.T)))

    return converted


def _affine(transform: Transform, points: NDArray[Any]) -> NDArray[np.float64]:
    matrix = np.reshape(transform, (2, 3))
    return points @ matrix[:, 1:].T + matrix[:, 0]


def _agree(first: Transform, second: Transform, hw: tuple[int, int]) -> bool:
    corners = np.array([(0, 0), hw[::-1]])
    return bool(np.abs(_affine(first, corners) - _affine(second, corners)).max() <= np.hypot(first[1], first[4]))


def _fitted(control_points: Sequence[ControlPoint]) -> PointMap:
    """A polynomial through the control points, by least squares."""
    pixels, places = np.hsplit(np.array(control_points), 2)
    middle, span = pixels.mean(axis=0), max(np.ptp(pixels, axis=0).max(), 1)

    def terms(points: NDArray[np.float64], count: int) -> NDArray[np.float64]:
        x, y = ((points - middle) / span).T
        return np.column_stack([np.ones_like(x), x, y, x * y, x * x, y * y][:count])

    is_usable = np.isfinite(control_points).all()
    counts = [n for n in (_QUADRATIC_FROM, 3) if is_usable and np.linalg.matrix_rank(terms(pixels, n), 1e-3) == n]
    if not counts:
        raise InputError("It needs three or more control points that are not in one line. Add some.")
    weights = np.linalg.lstsq(terms(pixels, counts[0]), places, rcond=None)[0]
    misfit = np.hypot(*(terms(pixels, counts[0]) @ weights - places).T).max() / np.ptp(places, axis=0).max()
    if not misfit <= _MAX_MISFIT:
        raise InputError("Its control points contradict each other. Correct them, or apply them with gdalwarp -tps.")
    return lambda points: terms(points, counts[0]) @ weights
