"""Finding each frame's view of the ground, from whatever is known of its source."""

import logging
import os
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from rsedge.errors import InputError, RsedgeError
from rsedge.geo.pose import Camera, Pose, complete
from rsedge.geo.pose_source import NoPoseError, PoseSource
from rsedge.geo.subtitle_poses import SubtitlePoses
from rsedge.geo.view import CameraView, GroundView, UnknownView
from rsedge.imaging.frames import Frame

if TYPE_CHECKING:
    from rsedge.geo.terrain import Terrain

logger = logging.getLogger(__name__)

Telemetry: TypeAlias = str | Path | PoseSource | Callable[[Frame], Pose | None]  # a path names DJI subtitles

_MAX_WARNINGS = 10
_VIDEOS_AT_ONCE = 4  # frames are read ahead of those that are located


class Locator:
    """Locates the frames of one stream, and says once why any cannot be."""

    def __init__(
        self,
        telemetry: Telemetry | None = None,
        camera: Camera | None = None,
        dem: str | os.PathLike[str] | None = None,
        embedded: Callable[[Frame, Camera], PoseSource | None] = lambda frame, camera: None,
    ) -> None:
        """`embedded` finds the poses that a video carries in another form than subtitles."""
        self._embedded = embedded
        self._camera = camera or Camera()
        self._terrain: Terrain | None = None
        if dem is not None:
            from rsedge.geo import terrain

            self._terrain = terrain.Terrain(Path(dem), self._camera)
        elif self._camera.takeoff is not None:
            raise InputError("--takeoff places the flight on a terrain model. Give that with --dem.")
        self._pose_of = telemetry if callable(telemetry) else None
        self._named = Path(telemetry) if isinstance(telemetry, str | os.PathLike) else None
        self._poses = telemetry if isinstance(telemetry, PoseSource) else None
        self._subtitles = None if self._named is None else SubtitlePoses.named(self._named, self._camera)
        self._videos: dict[str, PoseSource | None] = {}
        self._latest: GroundView | None = None
        self._said: set[str] = set()
        self._lock = threading.RLock()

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
        """None for a source that has neither positions nor a scale. Call it once for each frame, in order."""
        self._latest = self._view(frame, pose)
        return self._latest

    def _view(self, frame: Frame, pose: Pose | None) -> GroundView | None:
        if pose is None and self._pose_of is not None and (pose := self._pose_of(frame)) is None:
            return UnknownView((frame.height, frame.width))
        with self._lock:
            if pose is None and self._named is not None:
                self._check_one_video(frame)
            try:
                return self._recorded_view(frame) if pose is None else self._given_view(frame, pose)
            except NoPoseError as error:
                some = f"Some frames of {frame.source} have no positions, the first at {frame.time:.1f} s."
                self._warn(f"No positions for {frame.source}." if frame.still else some, str(error))
                return None if frame.still else UnknownView((frame.height, frame.width))
            except RsedgeError as error:
                self._warn(f"No positions for {frame.source}.", str(error))
                return None

    def _given_view(self, frame: Frame, pose: Pose) -> GroundView:
        """The height of a user's own pose is above the ground below it."""
        if self._terrain is not None and pose.altitude is None:
            pose = replace(pose, altitude=self._terrain.ground(pose.lat, pose.lon) + pose.height)
        return self._camera_view(frame, pose)

    def _recorded_view(self, frame: Frame) -> GroundView | None:
        fields: dict[str, Any] | None = None
        poses = self._poses
        if poses is None and frame.still:
            from rsedge.geo.georeference import map_view
            from rsedge.geo.photo import photo_fields

            if view := map_view(frame):
                return view
            fields = photo_fields(frame, self._camera)
        elif poses := poses or self._subtitles_of(frame):
            fields = dict(poses.fields_at(frame))
            if self._terrain is not None and "height" not in fields and fields.keys() >= {"lat", "altitude"}:
                fields["height"] = fields["altitude"] - self._terrain.ground(fields["lat"], fields["lon"])
            fields = complete(fields, self._camera, poses.description)
        if fields is None:
            if not self._camera.gives_scale:
                return None
            anywhere: dict[str, Any] = {"lat": 0, "lon": 0, "yaw": 0, **self._camera.known}
            return self._camera_view(frame, Pose(**anywhere), is_placed=False)
        if self._terrain is not None:
            fields = self._terrain.over_ground(fields, poses.home if isinstance(poses, SubtitlePoses) else None)
        try:
            return self._camera_view(frame, Pose(**fields))
        except InputError:
            reason = "The aircraft is not above its take-off point, or an angle is out of range. See --height."
            raise NoPoseError(reason) from None

    def _camera_view(self, frame: Frame, pose: Pose, *, is_placed: bool = True) -> GroundView:
        if frame.pixel_aspect != 1:
            pose = replace(pose, lens=replace(pose.lens, pixel_aspect=frame.pixel_aspect))
        relief = None
        if self._terrain is not None and pose.altitude is not None:
            relief = self._terrain.relief(pose.lat, pose.lon, pose.altitude)
        return CameraView(pose, (frame.height, frame.width), relief, is_placed=is_placed)

    def _subtitles_of(self, frame: Frame) -> PoseSource | None:
        """Those that were named, or else the video's own. What is wrong with them is raised once."""
        source = frame.source
        if source not in self._videos:
            self._videos = dict(list(self._videos.items())[1 - _VIDEOS_AT_ONCE :]) | {source: None}
            is_file = frame.captured_at is None and os.path.isfile(frame.path)  # noqa: PTH113 (never raises)
            poses = self._subtitles or (SubtitlePoses.of_video(frame.path, self._camera) if is_file else None)
            if poses is not None:
                poses.check_video(frame.path)
            elif embedded := self._embedded(frame, self._camera):
                self._videos[source] = embedded
                return embedded
            elif self._camera.gives_scale:
                logger.info("Sizes come from --height, --pitch and --fov. Positions would need --telemetry.")
            elif self._camera.known and frame.captured_at is not None:
                raise InputError(
                    "A live source needs each frame's pose. Give the autopilot's address as --telemetry (telemetry=)."
                )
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


class QuietLocator(Locator):
    """For those who were not asked for positions, and so have no reason to say why there are none."""

    def _warn(self, what: str, reason: str) -> None:
        pass
