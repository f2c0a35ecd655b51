"""A digital elevation model, and a flight's height above it."""

import logging
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsedge.errors import InputError
from rsedge.geo.earth import LocalPlane
from rsedge.geo.georeference import read_georeference, transformer
from rsedge.geo.pose import Camera
from rsedge.geo.pose_source import NoPoseError
from rsedge.geo.relief import MAX_RANGE, Relief
from rsedge.imaging.raster import GeoTiff, is_tiff

logger = logging.getLogger(__name__)

_MARGIN = 1000  # so that the model is read again only after the camera has gone this far
_MAX_CELLS = 4096  # a side, of the part that is held
_ALTITUDE_SLACK = 5  # metres
_ELEVATIONS = (-450, 9000)  # any other value marks a void
_METRES = {"m": 1.0, "metre": 1.0, "meter": 1.0, "metres": 1.0, "meters": 1.0, "us survey foot": 1200 / 3937}
_METRES |= dict.fromkeys(("ft", "foot", "feet"), 0.3048) | dict.fromkeys(("us-ft", "ftus", "foot_us"), 1200 / 3937)


class Terrain:
    """A GeoTIFF of elevations. Only the part around the camera is held."""

    def __init__(self, path: Path, camera: Camera) -> None:
        if not (path.is_file() and is_tiff(path)):
            raise InputError(f"--dem {path} is not a GeoTIFF file. Convert it with gdal_translate -of COG")
        self._path, self._camera, self._raster = path, camera, GeoTiff(path, [1])
        try:
            if (georeference := read_georeference(path, self._raster.geo_tags, self._raster.hw)) is None:
                raise InputError("It has no georeference.")
            self._from_wgs84 = transformer("EPSG:4326", georeference[1])
            self._metres = _vertical_unit(self._raster, georeference[1])
        except InputError as error:
            raise InputError(f"--dem {path} cannot be used. {error}") from None
        origin, *steps = georeference[0](np.array([(0.0, 0), (1, 0), (0, 1)]))
        self._origin, self._to_pixels = origin, np.linalg.inv(np.array(steps) - origin)
        self._held_around: LocalPlane | None = None
        self._take_off = camera.takeoff if not isinstance(camera.takeoff, tuple) else self._elevation(*camera.takeoff)
        if self._take_off is not None and math.isnan(self._take_off):
            raise InputError(f"--takeoff is outside {path}. Give that place's elevation in metres instead.")
        self._homes: dict[tuple[float, float], float] = {}
        self._said: set[str] = set()
        self._first_ground: float | None = None

    def relief(self, lat: float, lon: float, altitude: float) -> Relief:
        plane = LocalPlane(lat, lon)
        if self._held_around is None or np.hypot(*self._held_around.to_metres(np.array([(lat, lon)]))[0]) > _MARGIN:
            self._read_around(plane)
        here, east, north = (self._pixels(plane, [(0, 0), (100, 0), (0, 100)]) - self._corner) * self._shrink - 0.5
        return Relief(self._held, self._span, np.array([(east - here) / 100, (north - here) / 100, here]), altitude)

    def ground(self, lat: float, lon: float) -> float:
        if math.isnan(elevation := self._elevation(lat, lon)):
            raise NoPoseError(f"{self._path} has no elevation below the camera.")
        return elevation

    def over_ground(self, fields: dict[str, Any], home: tuple[float, float] | None = None) -> dict[str, Any]:
        """A pose's recorded fields, with its `altitude` in the model's terms and its `height` above the model."""
        ground = self.ground(fields["lat"], fields["lon"])
        altitude = fields["height"] + (ground if self._camera.height is not None else self._base(fields, ground, home))
        if altitude <= ground:
            raise NoPoseError(f"The camera would be under the ground of {self._path}. See --takeoff.")
        return fields | {"altitude": altitude, "height": altitude - ground}

    def _base(self, fields: dict[str, Any], ground: float, home: tuple[float, float] | None) -> float:
        """The elevation from which the recorded height is measured."""
        if self._take_off is not None:
            return self._take_off
        if home is not None and home not in self._homes:
            self._homes[home] = self._elevation(*home)
            self.ground(fields["lat"], fields["lon"])  # that may have read another part of the model
        if home is not None and math.isfinite(self._homes[home]):
            return self._homes[home]
        base = fields.get("altitude", math.nan) - fields["height"]
        if self._span[0] - _ALTITUDE_SLACK <= base <= self._span[1] + _ALTITUDE_SLACK:
            self._say(logging.INFO, "By the recorded altitude, take-off was at %.1f m. If not, give --takeoff.", base)
            return base
        self._first_ground = ground if self._first_ground is None else self._first_ground
        message = "No recorded altitude fits the terrain, so take-off is taken to be at %.1f m, as is the ground below "
        self._say(logging.WARNING, message + "the first picture. If not, give --takeoff.", self._first_ground)
        return self._first_ground

    def _elevation(self, lat: float, lon: float) -> float:
        return -float(self.relief(lat, lon, 0).drops(np.zeros(2)))

    def _pixels(self, plane: LocalPlane, east_north: Any) -> NDArray[np.float64]:
        places = self._from_wgs84(plane.to_lat_lon(np.array(east_north, np.float64))[:, ::-1])
        return (np.nan_to_num(places, posinf=1e12, neginf=-1e12) - self._origin) @ self._to_pixels

    def _read_around(self, plane: LocalPlane) -> None:
        corners = self._pixels(plane, (MAX_RANGE + _MARGIN) * np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)]))
        low, high = np.clip([corners.min(axis=0) - 2, corners.max(axis=0) + 2], 0, self._raster.hw[::-1]).astype(int)
        self._held_around, self._corner, self._shrink = plane, low, np.ones(2)
        self._held, self._span = np.full((2, 2), np.nan, np.float32), (math.nan, math.nan)
        if (high - low).min() < 2:
            return
        width, height = np.minimum(high - low, _MAX_CELLS).tolist()
        self._shrink = (width, height) / (high - low)
        self._held = self._raster.read_values((*low.tolist(), *(high - low).tolist()), (height, width)) * self._metres
        self._held[~((self._held > _ELEVATIONS[0]) & (self._held < _ELEVATIONS[1]))] = np.nan
        self._span = float(np.fmin.reduce(self._held, None)), float(np.fmax.reduce(self._held, None))

    def _say(self, level: int, message: str, elevation: float) -> None:
        if message not in self._said:
            self._said.add(message)
            logger.log(level, message, elevation)


def _vertical_unit(raster: GeoTiff, crs: str) -> float:
    """In metres."""
    import pyproj

    if raster.band_count > 2:
        raise InputError("It is a picture in colour. Give a model of elevations.")
    if raster.unit.lower() in _METRES:
        return _METRES[raster.unit.lower()]
    axes = pyproj.CRS(crs).axis_info
    if len(axes) == 3:
        return axes[2].unit_conversion_factor
    if raster.unit or "foot" in axes[0].unit_name.lower():
        raise InputError("It does not show whether it is in feet or metres. Say so with gdal_edit -units ft, or m.")
    return 1.0
