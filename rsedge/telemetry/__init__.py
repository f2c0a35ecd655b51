"""Poses from an autopilot, from KLV in a video, and from flight logs."""

import os
import re
from pathlib import Path

from rsedge.errors import InputError
from rsedge.geo.pose import Camera
from rsedge.geo.pose_source import PoseSource
from rsedge.imaging.frames import Frame
from rsedge.sources import Source

_LINK = re.compile(r"(udp|udpin|udpout|tcp):|/dev/(?!shm/|fd/|stdin)", re.IGNORECASE)
_KLV_SUFFIXES = (".ts", ".m2t", ".m2ts", ".mts", ".mpg", ".mpeg", ".trp", ".mxf")
_TABLE_SUFFIXES = (".csv", ".tsv")
_LOG_SUFFIXES = (".tlog", *_TABLE_SUFFIXES, *_KLV_SUFFIXES)


def is_link(telemetry: object) -> bool:
    """Whether it names a live autopilot."""
    if not isinstance(telemetry, str | os.PathLike):
        return False
    return bool(_LINK.match(os.fspath(telemetry))) or Path(telemetry).is_char_device()


def is_log(telemetry: object) -> bool:
    return isinstance(telemetry, str | os.PathLike) and Path(telemetry).suffix.lower() in _LOG_SUFFIXES


def open_poses(telemetry: object, camera: Camera) -> PoseSource | None:
    """The poses of an autopilot or a log. None for subtitles, and for what is not a name."""
    name = os.fspath(telemetry) if isinstance(telemetry, str | os.PathLike) else ""
    suffix = Path(name).suffix.lower()
    is_table, is_mavlink = suffix in _TABLE_SUFFIXES, suffix == ".tlog" or is_link(name)
    for value, option, suits, needed in (
        (camera.video_start, "--video-start", is_table or suffix == ".tlog", "a .tlog or a .csv log"),
        (camera.mount, "--mount", is_table or is_mavlink, "an autopilot, a .tlog or a .csv log"),
        (camera.delay, "--camera-delay", is_table or is_mavlink, "an autopilot, a .tlog or a .csv log"),
        (camera.gimbal, "--gimbal", is_mavlink, "an autopilot or a .tlog"),
        (camera.aircraft, "--aircraft", is_mavlink, "an autopilot or a .tlog"),
    ):
        if value is not None and not suits:
            raise InputError(f"{option} needs {needed} as --telemetry.")
    if is_link(name):
        from rsedge.telemetry.mavlink_poses import LivePoses

        return LivePoses(name, camera)
    if not is_log(name):
        return None
    if not Path(name).is_file():
        raise InputError(f"There is no file {name}. Check --telemetry.")
    if suffix == ".tlog":
        from rsedge.telemetry.mavlink_poses import LoggedPoses

        return LoggedPoses(Path(name), camera)
    if suffix in _KLV_SUFFIXES:
        from rsedge.telemetry.klv_poses import poses_in_file

        if (poses := poses_in_file(Path(name), camera)) is None:
            raise InputError(f"{name} has no KLV stream. Give --telemetry the flight's log.")
        return poses
    from rsedge.telemetry.table_poses import TablePoses

    return TablePoses(Path(name), camera)


def embedded_poses(frame: Frame, camera: Camera) -> PoseSource | None:
    """The KLV of the file or the stream that a frame comes from."""
    if frame.klv is None:
        return None
    from rsedge.telemetry.klv_poses import KlvPoses, poses_in_file

    return KlvPoses(frame.source, camera) if frame.captured_at is not None else poses_in_file(frame.path, camera)


def check_source(telemetry: object, poses: PoseSource | None, source: Source) -> None:
    """Refuse, before the first frame, what the poses from `open_poses` cannot place."""
    if is_link(telemetry):
        if not source.live:
            raise InputError(
                f"{telemetry} says where the aircraft is now, but {source.name} is a recording. Give its log."
            )
    elif is_log(telemetry):
        from rsedge.sources.finding import is_still
        from rsedge.telemetry.table_poses import TablePoses

        if source.live or len(source.paths) > 1 or any(map(is_still, source.paths)):
            raise InputError(f"--telemetry {telemetry} can place one video file, which {source.name} is not.")
        if isinstance(poses, TablePoses):
            poses.start_of(source.paths[0] if source.paths else Path(source.name))
