"""Placing a video file in a log that keeps UTC."""

from rsedge.errors import InputError
from rsedge.geo.pose import Camera
from rsedge.util.times import utc_text

_MAX_EARLY_S = 1500.0  # a video may start before its log, but by less than any mistake of time zone


def video_start(camera: Camera, log: object, first: float, last: float) -> float:
    """The Unix time of the first frame, for a log that runs from `first` to `last`."""
    covers = f"{log} runs from {utc_text(first)} to {utc_text(last)}."
    if camera.video_start is None:
        raise InputError(f"{covers} Give the time of the video's first frame with --video-start.")
    if not first - _MAX_EARLY_S < (start := camera.video_start.timestamp()) < last:
        raise InputError(f"{covers} --video-start is {utc_text(start)}. Check its time zone.")
    return start
