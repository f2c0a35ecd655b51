"""Finding each frame's view of the ground, from whatever is known of its source."""

import logging
import os
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from rsedge.errors import InputError, RsedgeError
from rsedge.geo.pose import Camera, Pose, complete
from rsedge.geo.pose_source import NoPoseError, PoseSource
from rsedge.geo.subtitle_poses import SubtitlePoses
from rsedge.geo.view import GroundView
from rsedge.imaging.frames import Frame
from rsedge.structures.boxes import centres
from rsedge.structures.detections import Detections

logger = logging.getLogger(__name__)

Telemetry: TypeAlias = str | Path | PoseSource | Callable[[Frame], Pose | None]  # a path names DJI subtitles

_MAX_WARNINGS = 10
_VIDEOS_AT_ONCE = 4  # frames are read ahead of those that are located


def place(detections: Detections, pose: Pose, hw: tuple[int, int]) -> Detections:
    """The same detections, with the ground positions of their centres in a picture of size `hw`."""
    return replace(detections, lat_lon=pose.lat_lon(centres(detections.boxes), hw))


class Locator:
    """Locates the frames of one stream, and says once why any cannot be."""

    def __init__(self, telemetry: Telemetry | None = None, camera: Camera | None = None) -> None:
        self._camera = camera or Camera()
        self._pose_of = telemetry if callable(telemetry) else None
        self._named = Path(telemetry) if isinstance(telemetry, str | os.PathLike) else None
        self._poses = telemetry if isinstance(telemetry, PoseSource) else None
        self._subtitles = None if self._named is None else SubtitlePoses.named(self._named, self._camera)
        self._videos: dict[str, SubtitlePoses | None] = {}
        self._latest: GroundView | None = None
        self._said: set[str] = set()
        self._lock = threading.RLock()

    def locate(self, frame: Frame, detections: Detections, pose: Pose | None = None) -> Detections:
        """`lat_lon` stays None for a source without any positions, and is NaN where only a moment or a ray has none."""
        view = self.view(frame, pose)
        return detections if view is None else replace(detections, lat_lon=view.lat_lon(centres(detections.boxes)))

    def resolution(self, frame: Frame, pose: Pose | None = None) -> float | None:
        """Metres a pixel at the picture's centre, where that is known. It can be asked ahead, from another thread.

        A live pose arrives late, and the user's function is called once, after detection: the last frame's serves.
        """
        if pose is None and (self._pose_of is not None or frame.captured_at is not None):
            view = self._latest if self._latest and self._latest.hw == (frame.height, frame.width) else None
        else:
            view = self._view(frame, pose)
        return None if view is None else view.resolution()

    def view(self, frame: Frame, pose: Pose | None = None) -> GroundView | None:
        """None for a source that has no positions at all. Call it once for each frame, in order."""
        self._latest = self._view(frame, pose)
        return self._latest

    def _view(self, frame: Frame, pose: Pose | None) -> GroundView | None:
        if pose is not None:
            return self._from_pose(frame, pose)
        if self._pose_of is not None:
            return self._from_pose(frame, self._pose_of(frame))
        with self._lock:
            if self._named is not None:
                self._check_one_video(frame)
            try:
                if self._poses is None and frame.still:
                    return self._still_view(frame)
                poses = self._poses or self._subtitles_of(frame)
                return None if poses is None else self._from_pose(frame, self._pose_from(poses, frame))
            except RsedgeError as error:
                self._warn(f"No positions for {frame.source}.", str(error))
                return None

    def _from_pose(self, frame: Frame, pose: Pose | None) -> GroundView:
        if pose is None:
            return GroundView.unknown((frame.height, frame.width))
        if frame.pixel_aspect != 1:
            pose = replace(pose, lens=replace(pose.lens, pixel_aspect=frame.pixel_aspect))
        return GroundView.from_pose(pose, (frame.height, frame.width))

    def _still_view(self, frame: Frame) -> GroundView | None:
        from rsedge.geo.georeference import map_view
        from rsedge.geo.photo import photo_pose

        if view := map_view(frame):
            return view
        pose = photo_pose(frame, self._camera)
        return None if pose is None else self._from_pose(frame, pose)

    def _pose_from(self, poses: PoseSource, frame: Frame) -> Pose | None:
        try:
            fields = complete(poses.fields_at(frame), self._camera, poses.description)
        except NoPoseError as error:
            reason = str(error)
        else:
            try:
                return Pose(**fields)
            except InputError:
                reason = "The aircraft is not above its take-off point, or an angle is out of range. See --height."
        self._warn(f"Some frames of {frame.source} have no positions, the first at {frame.time:.1f} s.", reason)
        return None

    def _subtitles_of(self, frame: Frame) -> SubtitlePoses | None:
        """Those that were named, or else the video's own. What is wrong with them is raised once."""
        source = frame.source
        if source not in self._videos:
            self._videos = dict(list(self._videos.items())[1 - _VIDEOS_AT_ONCE :]) | {source: None}
            is_file = frame.captured_at is None and os.path.isfile(source)  # noqa: PTH113 (never raises)
            poses = self._subtitles or (SubtitlePoses.of_video(Path(source), self._camera) if is_file else None)
            if poses is not None:
                poses.check_video(Path(source))
            elif self._camera.known and frame.captured_at is not None:
                raise InputError("A live source needs each frame's pose, which Runtime.stream takes as telemetry=.")
            elif self._camera.known:
                raise InputError("There are no subtitles beside it or in it. Name them with --telemetry.")
            self._videos[source] = poses
        return self._videos[source]

    def _check_one_video(self, frame: Frame) -> None:
        if frame.still or frame.captured_at is not None or self._videos.keys() - {frame.source}:
            raise InputError(
                f"--telemetry {self._named} describes one video file, so it cannot serve {frame.source}. "
                "Leave it out: each video's subtitles are found beside it, and each photo's tags in it."
            )

    def _warn(self, what: str, reason: str) -> None:
        if reason not in self._said and len(self._said) < _MAX_WARNINGS:
            self._said.add(reason)
            logger.warning("%s %s", what, reason)
