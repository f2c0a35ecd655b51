"""Where a camera is and how it points, and from that, where on the ground its pixels are."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rsedge.errors import InputError
from rsedge.geo.earth import LocalPlane
from rsedge.geo.lens import Lens

_PINHOLE = Lens()
_MAX_DELAY_S = 10
_MIN_DEPRESSION = math.radians(1)  # nearer the horizon, a tenth of a degree moves a position by a tenth of its range

# The least and the greatest value of each field, and what the field means.
_RANGES = {
    "lat": (-90, 90, "degrees north"),
    "lon": (-180, 180, "degrees east"),
    "height": (0.01, 100_000, "metres above the ground"),
    "yaw": (-360, 360, "degrees clockwise from true north"),
    "pitch": (-180, 180, "degrees above level, so that -90 is straight down"),
    "roll": (-360, 360, "degrees, right side down"),
    "fov": (0.1, 179, "degrees across the picture's width"),
}
_NEEDED = {
    "height": "height above the ground",
    "yaw": "camera yaw",
    "pitch": "camera pitch",
    "fov": "field of view",
}


@dataclass(frozen=True, kw_only=True)
class Pose:
    """A camera at the moment of one picture. The angles are the camera's own, not the aircraft's."""

    lat: float  # WGS 84 degrees
    lon: float
    height: float  # metres above the ground, which is taken to be flat
    yaw: float  # degrees clockwise from true north
    pitch: float  # degrees above level: -90 looks straight down, with `yaw` at the top of the picture
    roll: float = 0.0  # degrees about the line of sight, right side down
    fov: float  # degrees across the width of the upright picture
    altitude: float | None = None  # metres above the sea, which only a terrain model needs
    lens: Lens = _PINHOLE

    def __post_init__(self) -> None:
        _check_ranges({name: vars(self)[name] for name in _RANGES})

    def lat_lon(self, points_xy: ArrayLike, hw: tuple[int, int]) -> NDArray[np.float64]:
        """Where (N, 2) points of a picture of size `hw` are on the ground. NaN at and above the horizon."""
        rays = self.rays(points_xy, hw)
        return LocalPlane(self.lat, self.lon).to_lat_lon(rays[:, :2] * self.depths(rays)[:, None])

    def rays(self, points_xy: ArrayLike, hw: tuple[int, int]) -> NDArray[np.float64]:
        """The direction in which each pixel looks, as east, north and down."""
        right_down = self.lens.to_rays(np.asarray(points_xy, np.float64).reshape(-1, 2), hw, self.focal(hw))
        return right_down @ self.axes[:2] + self.axes[2]

    def depths(self, rays: NDArray[np.float64]) -> NDArray[np.float64]:
        """By what each ray is multiplied to reach flat ground."""
        lands = rays[:, 2] > math.tan(_MIN_DEPRESSION) * np.sqrt(rays[:, 0] ** 2 + rays[:, 1] ** 2)
        return self.height / np.where(lands, rays[:, 2], np.nan)

    def focal(self, hw: tuple[int, int]) -> float:
        """The focal length in pixels."""
        return hw[1] / 2 / math.tan(math.radians(self.fov) / 2)

    @cached_property
    def axes(self) -> NDArray[np.float64]:
        """The camera's right, its down and its line of sight."""
        angles = map(math.radians, (self.yaw, self.pitch, self.roll))
        (sin_yaw, cos_yaw), (sin_pitch, cos_pitch), (sin_roll, cos_roll) = ((math.sin(a), math.cos(a)) for a in angles)
        level = [
            (cos_yaw, -sin_yaw, 0),
            (sin_pitch * sin_yaw, sin_pitch * cos_yaw, cos_pitch),
            (cos_pitch * sin_yaw, cos_pitch * cos_yaw, -sin_pitch),
        ]
        return np.array([(cos_roll, sin_roll, 0), (-sin_roll, cos_roll, 0), (0, 0, 1)]) @ level


@dataclass(frozen=True, kw_only=True)
class Camera:
    """What the user knows of a whole flight. Each value, in `Pose`'s terms, replaces the one in tags or subtitles."""

    height: float | None = None
    yaw: float | None = None
    pitch: float | None = None
    roll: float | None = None
    fov: float | None = None
    gps_order: Literal["lat-lon", "lon-lat"] | None = None  # of the numbers in a subtitle's GPS(a, b)
    yaw_from_aircraft: bool = False  # the camera points where the aircraft's nose does
    trust_tags: bool = False  # the recorded values hold, although other tags cast doubt on them
    takeoff: float | tuple[float, float] | None = None  # for a terrain model: its elevation, or latitude and longitude
    mount: tuple[float, float, float] | None = None  # a fixed camera's yaw, pitch and roll, from the airframe's nose
    delay: float | None = None  # seconds from an exposure to its frame's time
    video_start: datetime | None = None  # of a file's first frame, which places it in a log
    gimbal: int | None = None  # on MAVLink, which of several gimbals and cameras
    aircraft: int | None = None  # and which of several systems

    def __post_init__(self) -> None:
        _check_ranges(self.known)
        if self.mount is not None and (len(self.mount) != 3 or not all(abs(angle) <= 360 for angle in self.mount)):
            raise InputError(f"mount is {self.mount}. Give a yaw, a pitch and a roll in degrees, as in 0,-90,0.")
        if self.mount is not None and (self.yaw_from_aircraft or {"yaw", "pitch", "roll"} & self.known.keys()):
            raise InputError("--mount gives all the camera's angles. Leave out --yaw, --pitch and --roll.")
        if not abs(self.delay or 0) <= _MAX_DELAY_S:
            raise InputError(f"The camera's delay is {self.delay}. Give it in seconds, up to {_MAX_DELAY_S}.")
        if self.video_start is not None and getattr(self.video_start, "tzinfo", None) is None:
            raise InputError("video_start must be a date and time with its zone, as in 2026-09-21T14:13:20Z.")
        if self.gps_order not in (None, "lat-lon", "lon-lat"):
            raise InputError(f"gps_order is {self.gps_order!r}. Give 'lat-lon' or 'lon-lat'.")

    @property
    def gives_scale(self) -> bool:
        return None not in (self.height, self.pitch, self.fov)

    @property
    def known(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if name in _RANGES and value is not None}


def complete(recorded: Mapping[str, float], camera: Camera, origin: str) -> dict[str, Any]:
    """The fields of a `Pose`: those recorded, and over them the user's. `origin` is a plural subject, for errors."""
    fields = {**recorded, **camera.known}
    require(fields, origin)
    if camera.height is not None:
        fields.pop("altitude", None)
    return fields


def require(known: Collection[str], origin: str) -> None:
    if "lat" not in known:
        raise InputError(f"{origin} hold no latitude and longitude, and no option can supply those.")
    if missing := [name for name in _NEEDED if name not in known]:
        raise InputError(
            f"{origin} give no {', no '.join(_NEEDED[name] for name in missing)}. "
            f"Supply {' '.join(f'--{name}' for name in missing)}."
        )


def right_way_up(yaw: float, pitch: float, roll: float) -> tuple[float, float, float]:
    """The same attitude without the half turn of both yaw and roll that a gimbal reports as it passes straight down.

    An option can then replace one angle, and two poses can be interpolated.
    """
    if abs(math.remainder(roll, 360)) > 90 and pitch < -45:
        return math.remainder(yaw + 180, 360), -180 - pitch, math.remainder(roll + 180, 360)
    return yaw, pitch, roll


def _check_ranges(values: Mapping[str, float]) -> None:
    for name, value in values.items():
        low, high, meaning = _RANGES[name]
        if not low <= value <= high:
            raise InputError(f"The camera's {name} is {value:g}, but must be from {low} to {high}, in {meaning}.")
