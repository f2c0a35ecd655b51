"""Giving each frame's detections their positions, from whatever is known of its source."""

import logging
import math
import os
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from rsedge.errors import InputError
from rsedge.geo.georeference import raster_lat_lon
from rsedge.geo.pose import Camera, Pose
from rsedge.geo.pose_source import NoPoseError, PoseSource
from rsedge.geo.subtitles import FlightLog, find_subtitles, read_subtitles
from rsedge.imaging.frames import Frame
from rsedge.imaging.raster import GeoTiff
from rsedge.structures.detections import Detections

logger = logging.getLogger(__name__)

Telemetry: TypeAlias = str | Path | PoseSource | Callable[[Frame], Pose | None]  # a path names DJI subtitles

_MEANINGS = {
    "height": "height above the ground",
    "yaw": "camera yaw",
    "pitch": "camera pitch",
    "roll": "camera roll",
    "fov": "field of view",
}
_LEVEL = {"roll": 0.0}  # a gimbal holds the horizon level, and most aircraft do not record that it did
_MAX_WARNINGS = 10


def place(detections: Detections, pose: Pose, hw: tuple[int, int]) -> Detections:
    """The same detections, with the ground positions of their centres in a picture of size `hw`."""
    return replace(detections, lat_lon=pose.lat_lon(_centres(detections), hw))


class Locator:
    """Locates the frames of one stream, in order, and says once why any cannot be.

    `lat_lon` stays None for a source that has no positions at all, and is NaN where only a moment or a ray has none.
    """

    def __init__(self, telemetry: Telemetry | None = None, camera: Camera | None = None) -> None:
        self._camera = camera or Camera()
        self._pose_of = telemetry if callable(telemetry) else None
        self._poses = telemetry if isinstance(telemetry, PoseSource) else None
        self._named = Path(telemetry) if isinstance(telemetry, str | os.PathLike) else None
        self._log = None if self._named is None else self._read_log(self._named)
        self._video: str | None = None
        self._said: set[str] = set()

    def locate(self, frame: Frame, detections: Detections, pose: Pose | None = None) -> Detections:
        if pose is not None:
            return place(detections, pose, (frame.height, frame.width))
        if self._named is not None:
            self._check_one_video(frame)
        try:
            lat_lon = self._lat_lon(frame, detections)
        except InputError as error:
            self._warn(f"No positions for {frame.source}.", str(error))
            return detections
        return detections if lat_lon is None else replace(detections, lat_lon=lat_lon)

    def _lat_lon(self, frame: Frame, detections: Detections) -> NDArray[np.float64] | None:
        if self._pose_of is not None:
            pose = self._pose_of(frame)
        elif self._poses is not None:
            pose = self._pose_from(self._poses, frame)
        elif isinstance(frame.pixels, GeoTiff):
            return raster_lat_lon(frame.pixels, _centres(detections)) if frame.pixels.crs_wkt else None
        elif frame.still:
            if (pose := self._photo_pose(frame)) is None:
                return None
        elif (log := self._log_of(frame)) is not None:
            pose = self._video_pose(frame, log)
        else:
            return None
        points = _centres(detections)
        return np.full_like(points, np.nan) if pose is None else pose.lat_lon(points, (frame.height, frame.width))

    def _pose_from(self, poses: PoseSource, frame: Frame) -> Pose | None:
        try:
            fields = {**_LEVEL, **poses.fields_at(frame), **self._camera.known}
        except NoPoseError as error:
            reason = str(error)
        else:
            _require(fields, poses.description)
            try:
                return Pose(**fields)
            except InputError:
                reason = "The aircraft is not above its take-off point, or an angle is out of range. See --height."
        self._warn(f"Some frames of {frame.source} have no positions, the first at {frame.time:.1f} s.", reason)
        return None

    def _photo_pose(self, frame: Frame) -> Pose | None:
        from rsedge.geo.photo import read_tags

        tags = read_tags(Path(frame.source), (frame.height, frame.width))
        if "lat" not in tags and not self._camera.known:
            return None
        fields = _LEVEL | tags | self._camera.known
        _require([name for name, value in fields.items() if math.isfinite(value)], "The photo's tags")
        return Pose(**fields)

    def _video_pose(self, frame: Frame, log: FlightLog) -> Pose | None:
        fields = _LEVEL | log.at(frame.time) | self._camera.known
        if _missing(fields):
            reason = "The subtitles do not cover that time, or the aircraft had no fix."
        elif log.zoomed_at(frame.time):
            reason = "The camera has zoomed, and --fov describes the start of the video."
        else:
            try:
                return Pose(**fields)
            except InputError:
                reason = "The aircraft is not above its take-off point, or an angle is out of range. See --height."
        self._warn(f"Some frames of {frame.source} have no positions, the first at {frame.time:.1f} s.", reason)
        return None

    def _log_of(self, frame: Frame) -> FlightLog | None:
        """The log that was named, or else that of the subtitles beside the video."""
        source = frame.source
        if self._named is None and source != self._video:
            self._video, self._log = source, None
            if os.path.isfile(source) and (beside := find_subtitles(Path(source))):  # noqa: PTH113 (never raises)
                self._log = self._read_log(beside)
                logger.info("Positions come from %s.", beside)
            elif self._camera.known and frame.captured_at is not None:
                raise InputError("A live source needs each frame's pose, which Runtime.stream takes as telemetry=.")
            elif self._camera.known:
                raise InputError("There are no subtitles beside it. Name them with --telemetry.")
        return self._log

    def _read_log(self, path: Path) -> FlightLog:
        log = read_subtitles(path, self._camera.gps_order)
        _require({*_LEVEL, *log.fields, *self._camera.known}, f"The subtitles in {path}")
        return log

    def _check_one_video(self, frame: Frame) -> None:
        if frame.still or frame.captured_at is not None or self._video not in (None, frame.source):
            raise InputError(
                f"--telemetry {self._named} describes one video file, so it cannot serve {frame.source}. "
                "Leave it out: each video's subtitles are found beside it, and each photo's tags in it."
            )
        self._video = frame.source

    def _warn(self, what: str, reason: str) -> None:
        if reason not in self._said and len(self._said) < _MAX_WARNINGS:
            self._said.add(reason)
            logger.warning("%s %s", what, reason)


def _centres(detections: Detections) -> NDArray[np.float64]:
    boxes = detections.boxes.astype(np.float64)
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def _missing(known: Collection[str]) -> list[str]:
    return [name for name in ("lat", *_MEANINGS) if name not in known]


def _require(known: Collection[str], origin: str) -> None:
    missing = _missing(known)
    if "lat" in missing:
        raise InputError(f"{origin} hold no latitude and longitude, and no option can supply those.")
    if missing:
        raise InputError(
            f"{origin} give no {', no '.join(_MEANINGS[name] for name in missing)}. "
            f"Supply {' '.join(f'--{name}' for name in missing)}."
        )
