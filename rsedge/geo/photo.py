"""The pose that a photograph's EXIF and DJI tags give, unless other tags cast doubt on it."""

import math
from collections.abc import Iterator
from typing import Any

from PIL.ExifTags import GPS, Base

from rsedge.geo.doubts import MAX_YAW_FROM_NOSE, UNRECORDED_GIMBAL, UNRECORDED_YAW, Doubt, settle
from rsedge.geo.lens import Lens
from rsedge.geo.photo_edits import doubts_of_framing
from rsedge.geo.photo_lens import focal_and_lens
from rsedge.geo.photo_tags import PhotoTags, as_number, as_text, read_photo_tags
from rsedge.geo.pose import Camera, complete, right_way_up
from rsedge.imaging.frames import Frame
from rsedge.imaging.orientation import Orientation

_MAX_GPS_MISMATCH = 1e-4  # degrees: 11 m
_ORIGINAL = "Use the camera's original"


def photo_fields(frame: Frame, camera: Camera) -> dict[str, Any] | None:
    """Those of its `Pose`. None if it says nothing of its place. An error names what is missing or in doubt."""
    tags = read_photo_tags(frame.path)
    position = _exif_position(tags) or _dji_position(tags)
    if not position and (camera.gives_scale or not camera.known):
        return None
    hw, orientation = (frame.height, frame.width), Orientation.from_exif(tags.exif.get(Base.Orientation))
    focal, lens = focal_and_lens(tags, orientation.swapped(hw))
    recorded = position | _angles(tags, camera)
    recorded |= {"height": tags.number("RelativeAltitude"), "altitude": _altitude(tags)}
    turns = orientation.quarter_turns or 0
    recorded["fov"] = math.degrees(2 * math.atan(frame.width / 2 / (focal * lens.pixel_aspect ** (turns % 2))))
    recorded["roll"] = math.remainder(recorded.get("roll", 0) - 90 * turns, 360)
    recorded = {name: value for name, value in recorded.items() if math.isfinite(value)}
    if position:
        pitch = (recorded | camera.known).get("pitch", math.nan)
        settle([*_doubts_of_pose(tags), *doubts_of_framing(tags, frame, pitch)], camera)
    fields = complete(recorded, camera, "The photo's tags")
    return fields | {"lens": lens.turned(turns, hw) if camera.fov is None else Lens()}


def _gimbal(tags: PhotoTags) -> tuple[float, ...]:
    return tuple(tags.number(f"Gimbal{axis}Degree") for axis in ("Yaw", "Pitch", "Roll"))


def _is_unrecorded(gimbal: tuple[float, ...]) -> bool:
    """Some aircraft write zeros, however the camera points. Their gimbals do not pan."""
    return gimbal[:2] == (0, 0) and not abs(gimbal[2]) > 0


def _angles(tags: PhotoTags, camera: Camera) -> dict[str, float]:
    yaw, pitch, roll = gimbal = _gimbal(tags)
    yaw, pitch, roll = right_way_up(yaw, pitch, 0 if math.isnan(roll) else roll)
    if camera.yaw_from_aircraft or (_is_unrecorded(gimbal) and (camera.pitch is not None or not camera.trust_tags)):
        yaw = tags.number("FlightYawDegree")
    return {"yaw": yaw, "pitch": pitch, "roll": roll}


def _doubts_of_pose(tags: PhotoTags) -> Iterator[Doubt]:
    gimbal, nose = _gimbal(tags), tags.number("FlightYawDegree")
    if _is_unrecorded(gimbal):
        yield UNRECORDED_GIMBAL
    elif gimbal[0] == 0 and not abs(gimbal[2]) > 90 and abs(math.remainder(nose, 360)) > MAX_YAW_FROM_NOSE:
        yield UNRECORDED_YAW
    if tags.number("CamReverse") == 1 or tags.number("GimbalReverse") == 1:
        yield Doubt(
            "Its camera was mounted upside down, which the angles may not allow for.", "Supply --roll", ("roll",)
        )
    if as_text(tags.gps.get(GPS.GPSStatus)).upper() == "V" or tags.dji("GpsStatus").lower() == "invalid":
        yield Doubt("Its tags say that the receiver had no fix.", "Geotag it from the flight log")
    datum = as_text(tags.gps.get(GPS.GPSMapDatum))
    if datum and not any(name in datum.upper() for name in ("84", "ITRF", "ETRS", "CGCS", "NAD83", "GDA", "UNKNOWN")):
        yield Doubt(f"Its position is in the datum {datum[:40]!r}.", "Geotag it in WGS 84")
    exif, dji = _exif_position(tags), _dji_position(tags)
    if exif and dji and max(abs(math.remainder(exif[name] - dji[name], 360)) for name in exif) > _MAX_GPS_MISMATCH:
        yield Doubt("Its EXIF position, which is the one used, is not where DJI's own tags put it.", _ORIGINAL)


def _exif_position(tags: PhotoTags) -> dict[str, float]:
    lat = _degrees(tags.gps.get(GPS.GPSLatitude), tags.gps.get(GPS.GPSLatitudeRef), "NS")
    return _position(lat, _degrees(tags.gps.get(GPS.GPSLongitude), tags.gps.get(GPS.GPSLongitudeRef), "EW"))


def _dji_position(tags: PhotoTags) -> dict[str, float]:
    return _position(tags.number("GpsLatitude"), as_number(tags.dji("GpsLongitude") or tags.dji("GpsLongtitude")))


def _position(lat: float, lon: float) -> dict[str, float]:
    return {"lat": lat, "lon": lon} if math.isfinite(lat + lon) and (lat, lon) != (0, 0) else {}


def _altitude(tags: PhotoTags) -> float:
    if math.isfinite(altitude := tags.number("AbsoluteAltitude")):
        return altitude
    return as_number(tags.gps.get(GPS.GPSAltitude)) * (-1 if tags.gps.get(GPS.GPSAltitudeRef) in (1, b"\1") else 1)


def _degrees(parts: Any, hemisphere: Any, signs: str) -> float:
    letter = as_text(hemisphere).upper()
    if letter not in tuple(signs) or not isinstance(parts, tuple) or len(parts) != 3:
        return math.nan
    return sum(as_number(part) / 60**place for place, part in enumerate(parts)) * (1 if letter == signs[0] else -1)
