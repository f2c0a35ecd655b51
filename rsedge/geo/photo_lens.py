"""A photograph's focal length and lens, from its tags."""

import math

from PIL.ExifTags import Base

from rsedge.geo.lens import Lens
from rsedge.geo.photo_tags import PhotoTags, as_number

_FILM_DIAGONAL_MM = math.hypot(36, 24)
# The 16:9 and 4:3 photos of DJI's one-inch cameras are cut from a 3:2 sensor.
_SENSORS = {(3078, 5472): (3648, 5472), (3648, 4864): (3648, 5472)}
_CAMERA_ASPECTS = (4 / 3, 3 / 2, 16 / 9)
_CENTRE_TOLERANCE = 0.04  # of a side


def size_taken(tags: PhotoTags, stored_hw: tuple[int, int]) -> tuple[float, float]:
    """The height and width in which the calibration is given. An editor that resizes may rewrite the EXIF size."""
    tagged = tags.number(Base.ExifImageHeight), tags.number(Base.ExifImageWidth)
    centred = 2 * tags.number("CalibratedOpticalCenterY"), 2 * tags.number("CalibratedOpticalCenterX")
    has_size = tagged[0] > 0 and tagged[1] > 0
    if centred[0] > 0 and centred[1] > 0 and not (has_size and _is_format_of(tagged, centred)):
        return centred
    return tagged if has_size else stored_hw


def focal_and_lens(tags: PhotoTags, stored_hw: tuple[int, int]) -> tuple[float, Lens]:
    """The focal length in the stored picture's pixels, or NaN, if it shows all that the camera took."""
    taken = size_taken(tags, stored_hw)
    scale = max(stored_hw) / max(taken)
    numbers = [
        as_number(word) for word in (tags.dji("DewarpDataK6") or tags.dji("DewarpData")).split(";")[-1].split(",")
    ]
    if (
        len(numbers) in (9, 12)
        and math.isfinite(sum(numbers))
        and min(numbers[:2]) > 0
        and tags.number("DewarpFlag") != 1
    ):
        fx, fy, cx, cy, *distortion = numbers
        return fx * scale, Lens(fy / fx, (cx / taken[1], cy / taken[1]), tuple(distortion))
    if tags.number("CalibratedFocalLength") > 0 and not math.isnan(_any_width(tags)):
        return tags.number("CalibratedFocalLength") * scale, Lens()
    return equivalent_focal(tags, stored_hw), Lens()


def equivalent_focal(tags: PhotoTags, stored_hw: tuple[int, int]) -> float:
    """From the 35 mm equivalent, which is measured on the whole sensor's diagonal. 16:9 keeps a 4:3 sensor's width."""
    short, long = sorted(size_taken(tags, stored_hw))
    sensor = _SENSORS.get((round(short), round(long))) or (short if long / short < 1.6 else long * 3 / 4, long)
    focal = tags.number(Base.FocalLengthIn35mmFilm) * math.hypot(*sensor) / _FILM_DIAGONAL_MM
    return focal * max(stored_hw) / long if focal > 0 else math.nan


def _is_format_of(photo_hw: tuple[float, float], sensor_hw: tuple[float, float]) -> bool:
    """Whether the photo is the whole sensor, or the middle of it in one of the shapes that cameras offer."""
    shares = [side / whole for side, whole in zip(photo_hw, sensor_hw, strict=True)]
    is_usual = any(abs(photo_hw[1] / photo_hw[0] / aspect - 1) < 0.005 for aspect in _CAMERA_ASPECTS)
    return abs(max(shares) - 1) < _CENTRE_TOLERANCE and (is_usual or abs(min(shares) - 1) < _CENTRE_TOLERANCE)


def _any_width(tags: PhotoTags) -> float:
    """A length in pixels means nothing without the size of the picture that it was measured in."""
    return tags.number(Base.ExifImageWidth if Base.ExifImageWidth in tags.exif else "CalibratedOpticalCenterX")
