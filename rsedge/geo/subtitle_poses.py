"""DJI subtitles as a pose source."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from rsedge.errors import InputError
from rsedge.geo.doubts import MAX_YAW_FROM_NOSE, UNRECORDED_GIMBAL, UNRECORDED_YAW, Doubt, settle
from rsedge.geo.pose import Camera, require
from rsedge.geo.pose_source import NoPoseError
from rsedge.geo.subtitles import FIELDS, FlightLog, find_subtitles, parse_entries, read_subtitles
from rsedge.imaging.frames import Frame

logger = logging.getLogger(__name__)

_VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".lrf")
_YAW, _PITCH, _ROLL, _HEADING = map(FIELDS.index, ("yaw", "pitch", "roll", "heading"))


class SubtitlePoses:
    def __init__(self, log: FlightLog, path: Path, camera: Camera) -> None:
        self.description = f"The subtitles in {path}"
        self.home = log.home
        self._camera = camera
        try:
            settle(_doubts(log), camera)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        self._log = _with_true_angles(log, camera)
        self._fields = self._log.fields - {"heading", "altitude", "roll", *camera.known}
        require({*self._fields, *camera.known}, self.description)

    @classmethod
    def named(cls, path: Path, camera: Camera) -> "SubtitlePoses":
        """From a subtitle file, or from the track in a video."""
        if path.suffix.lower() not in _VIDEO_SUFFIXES:
            return cls(read_subtitles(path, camera.gps_order), path, camera)
        if (log := _log_inside(path, camera)) is None:
            raise InputError(f"{path} has no subtitle track with positions. Give the .srt file of that flight.")
        return cls(log, path, camera)

    @classmethod
    def of_video(cls, video: Path, camera: Camera) -> "SubtitlePoses | None":
        """From the file of the same name, or where that has no positions, from a track in the video."""
        path = find_subtitles(video)
        log = None if path is None else read_subtitles(path, camera.gps_order)
        if (log is None or "lat" not in log.fields) and (inside := _log_inside(video, camera)):
            path, log = video, inside
        if path is None or log is None:
            return None
        poses = cls(log, path, camera)
        logger.info("Positions come from the subtitles in %s.", path)
        return poses

    def check_video(self, video: Path) -> None:
        from rsedge.geo.video_tags import display_turn

        if display_turn(video) % 360:
            reason = "It is turned for display, and the gimbal's angles may be from before or after that turn."
            settle([Doubt(reason, "Supply --roll, of the picture as it is shown", ("roll",))], self._camera)

    def fields_at(self, frame: Frame) -> dict[str, float]:
        fields = self._log.at(frame.time)
        if not self._fields <= fields.keys():
            raise NoPoseError("The subtitles do not cover that time, or the aircraft had no fix or no gimbal angles.")
        if self._log.zoomed_at(frame.time):
            raise NoPoseError("The camera has zoomed, and --fov describes the start of the video.")
        fields.pop("heading", None)
        return fields

    def close(self) -> None:
        pass


def _log_inside(video: Path, camera: Camera) -> FlightLog | None:
    from rsedge.geo.video_tags import subtitle_tracks

    for track in subtitle_tracks(video):
        log = parse_entries(((start, end, f"{text.lower()}\n") for start, end, text in track), video, camera.gps_order)
        if "lat" in log.fields:
            return log
    return None


def _doubts(log: FlightLog) -> Iterator[Doubt]:
    angles = log.values[np.isfinite(log.values[:, [_YAW, _PITCH]]).all(axis=1)]
    if len(angles) and not angles[:, _YAW].any():
        if not np.nan_to_num(angles[:, [_PITCH, _ROLL]]).any():
            yield UNRECORDED_GIMBAL
        elif (np.abs((angles[:, _HEADING] + 180) % 360 - 180) > MAX_YAW_FROM_NOSE).any():
            yield UNRECORDED_YAW


def _with_true_angles(log: FlightLog, camera: Camera) -> FlightLog:
    """Three zeros are no reading. An aircraft that always writes them has a gimbal that does not pan."""
    values = log.values.copy()
    unrecorded = (values[:, [_YAW, _PITCH]] == 0).all(axis=1) & ~(np.abs(values[:, _ROLL]) > 0)
    if camera.pitch is not None or not camera.trust_tags:
        values[unrecorded, _YAW], values[unrecorded, _PITCH] = np.nan, np.nan
    if camera.yaw_from_aircraft or (unrecorded.any() and np.isnan(values[:, _YAW]).all()):
        values[:, _YAW] = values[:, _HEADING]
    return replace(log, values=values)
