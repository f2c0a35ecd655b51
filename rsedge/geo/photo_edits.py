"""Signs that a photograph is no longer the picture that its tags describe."""

import re
from collections.abc import Iterator
from datetime import datetime

import cv2
import numpy as np
from PIL.ExifTags import Base

from rsedge.geo.doubts import Doubt, may_be_turned
from rsedge.geo.photo_lens import equivalent_focal, focal_and_lens, size_taken
from rsedge.geo.photo_tags import PhotoTags, as_number
from rsedge.imaging.frames import Frame
from rsedge.imaging.orientation import Orientation

_CROP_ADVICE = "Use the camera's original, or supply --fov if the picture's middle is still the camera's"
_FIRMWARE_WORDS = {"ver", "version", "firmware", "camera"}
_SAVING_S = 60  # a camera may take this long to write a file
_MAX_FOCAL_RATIO = 1.5
_LIKENESS_SIDE = 24
_MIN_LIKENESS = 0.5
_MIN_CONTRAST = 5  # grey levels, below which a likeness is chance


def doubts_of_framing(tags: PhotoTags, frame: Frame, pitch: float) -> Iterator[Doubt]:
    orientation = Orientation.from_exif(tags.exif.get(Base.Orientation))
    stored_hw = orientation.swapped((frame.height, frame.width))
    if orientation.quarter_turns is None:
        yield Doubt("Its EXIF orientation mirrors it.", "Use the camera's original", may_be_right=False)
    if tags.xmp.get("gpano:projectiontype", "flat") not in ("flat", "rectilinear"):
        yield Doubt("It is a stitched panorama.", "Use the single photos", may_be_right=False)
    yield from _crops(tags, stored_hw)
    if orientation.quarter_turns:
        reason = "It has an EXIF orientation, and the gimbal's angles may be from before or after that turn."
        yield Doubt(reason, "Supply --roll", ("roll",))
    elif sign := _sign_of_turning(tags, frame, stored_hw):
        yield may_be_turned(sign, pitch)


def _crops(tags: PhotoTags, stored_hw: tuple[int, int]) -> Iterator[Doubt]:
    taken = size_taken(tags, stored_hw)
    tagged_width = tags.number(Base.ExifImageWidth)
    if abs(max(taken) / min(taken) * min(stored_hw) / max(stored_hw) - 1) > 0.01 + 1 / min(stored_hw):
        reason = "It was cropped: its shape is not the one that its tagged size or optical centre gives."
        yield Doubt(reason, _CROP_ADVICE, ("fov",), may_be_right=False)
    elif tags.xmp.get("crs:hascrop", "").lower() == "true" or as_number(tags.xmp.get("crs:perspectiveupright")) > 0:
        yield Doubt("Its tags record a crop or a change of perspective.", _CROP_ADVICE, ("fov",))
    elif tagged_width > 0 and tagged_width not in taken:
        yield Doubt(
            "It was cropped or resized: its tagged optical centre is not in its middle.", _CROP_ADVICE, ("fov",)
        )
    if tags.number(Base.DigitalZoomRatio) > 1:
        yield Doubt("It was zoomed digitally, which its focal length may not include.", "Supply --fov", ("fov",))
    ratio = focal_and_lens(tags, stored_hw)[0] / equivalent_focal(tags, stored_hw)
    if ratio > _MAX_FOCAL_RATIO or ratio < 1 / _MAX_FOCAL_RATIO:
        yield Doubt("Its calibrated focal length contradicts its 35 mm equivalent.", "Supply --fov", ("fov",))


def _sign_of_turning(tags: PhotoTags, frame: Frame, stored_hw: tuple[int, int]) -> str | None:
    taken = size_taken(tags, stored_hw)
    if (taken[0] - taken[1]) * (stored_hw[0] - stored_hw[1]) < 0:
        return "It was turned after capture: its tagged width and height are swapped."
    if editor := _editor(tags):
        return f"It was saved by {editor!r}, which may have turned it."
    try:
        saved, shot = (
            datetime.strptime(tags.text(tag), "%Y:%m:%d %H:%M:%S") for tag in (Base.DateTime, Base.DateTimeOriginal)
        )
        if abs((saved - shot).total_seconds()) > _SAVING_S:
            return "It was changed after capture, as its DateTime shows, and may have been turned."
    except ValueError:
        pass
    if _differs_from_thumbnail(tags.thumbnail, frame):
        return "It is not the picture that its own thumbnail shows, so it was turned or cropped."
    return None


def _editor(tags: PhotoTags) -> str | None:
    """Firmware gives a version number, and at most the camera's own name."""
    camera = f"{tags.text(Base.Make)} {tags.text(Base.Model)}".lower()
    names = tags.text(Base.Software), tags.text(Base.ProcessingSoftware), tags.xmp.get("xmp:creatortool", "")
    for name in (*names, tags.xmp.get("stevt:softwareagent", "")):
        if any(
            word not in camera and word not in _FIRMWARE_WORDS for word in re.findall(r"[^\W\d_]{3,}", name.lower())
        ):
            return name[:60]
    return None


def _differs_from_thumbnail(thumbnail: bytes, frame: Frame) -> bool:
    small = cv2.imdecode(np.frombuffer(thumbnail, np.uint8), cv2.IMREAD_REDUCED_GRAYSCALE_2) if thumbnail else None
    if small is None:
        return False
    step = max(1, min(frame.image.shape[:2]) // 200)
    # A thumbnail of another shape than its photo is either padded with black bars or stretched.
    scale = min(small.shape[0] / frame.height, small.shape[1] / frame.width)
    top, left = round((small.shape[0] - frame.height * scale) / 2), round((small.shape[1] - frame.width * scale) / 2)
    unpadded = small[top : small.shape[0] - top, left : small.shape[1] - left]
    picture, *candidates = (
        cv2.resize(each, (_LIKENESS_SIDE, _LIKENESS_SIDE), interpolation=cv2.INTER_AREA).ravel()
        for each in (frame.image[::step, ::step].mean(axis=2), small, unpadded if unpadded.size else small)
    )
    if min(each.std() for each in (picture, *candidates)) < _MIN_CONTRAST:
        return False
    return all(np.corrcoef(picture, each)[0, 1] < _MIN_LIKENESS for each in candidates)
