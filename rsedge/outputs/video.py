"""An annotated MP4 file."""

from contextlib import ExitStack, suppress
from pathlib import Path

import av
from av.video.reformatter import ColorRange

from rsedge.errors import RsedgeError
from rsedge.imaging.frames import Frame
from rsedge.outputs.canvas import Canvas, YuvMatrix
from rsedge.outputs.drawing import annotated_frame
from rsedge.outputs.durable import DurableFile
from rsedge.outputs.encoding import H264Stream, video_size
from rsedge.outputs.reel import Reel
from rsedge.outputs.result import Result
from rsedge.sources.decoding import planes_of

_MAX_SIDE = 4096  # many players stop there
_STILL_S = 0.5
_DEFAULT_FPS = 30.0
# Fragments play even if the end is never written.
_FRAGMENTED = {"frag_duration": "400000", "flush_packets": "1"}
# Closing can turn them into an ordinary MP4, but its index grows in memory, which a live source cannot afford.
_FROM_FILES = _FRAGMENTED | {"movflags": "hybrid_fragmented"}
_FROM_LIVE = _FRAGMENTED | {"movflags": "empty_moov+default_base_moof+skip_trailer"}


class VideoOutput:
    """Frames keep their own times, so a drop or an outage lasts as long as it did. Stills make a slide show.

    With `around_finds_s`, it keeps only so many seconds before and after each moment with an object in view.
    """

    def __init__(self, path: Path, fps: float | None = None, around_finds_s: float | None = None) -> None:
        self._path, self._around_finds_s = path, around_finds_s
        self._reel: Reel | None = None
        self._fps = fps or _DEFAULT_FPS
        self._resources = ExitStack()
        self._stream: H264Stream | None = None
        self._hw: tuple[int, int] | None = None
        self._previous: tuple[str, float, bool] | None = None  # the last frame's source and time, and if it was a still
        self._offset_s = 0.0
        self._failed = False

    def write(self, result: Result) -> None:
        self._hw = self._hw or video_size(result.frame, _MAX_SIDE)
        picture = annotated_frame(result, self._hw)
        self._failed = True
        if self._stream is None:
            file = DurableFile(self._path)
            self._resources.callback(file.close)
            live = result.frame.captured_at is not None
            options = _FROM_LIVE if live else _FROM_FILES
            container = av.open(file, "w", format="mp4", container_options=options, buffer_size=1 << 20)
            self._resources.callback(container.close)
            fps = 1 / _STILL_S if result.frame.still else self._fps
            self._stream = H264Stream(container, picture, fps, {"g": str(round(2 * fps))}, live=live)
            self._resources.callback(self._stream.flush)
            if self._around_finds_s is not None:
                self._reel = Reel(self._stream.mux, self._around_finds_s)
                self._stream.mux = self._reel.mux
        seconds, tracks = self._time_of(result.frame), result.detections.track_ids
        if self._reel:
            _write_time(picture, result.frame.time)
            if len(result.detections) if tracks is None else (tracks >= 0).any():
                self._reel.note_find(seconds)
        self._stream.write(picture, seconds)
        self._failed = False

    def close(self) -> None:
        # After a failed write the rest fails too, and the first error has said why.
        with suppress(av.FFmpegError, RsedgeError) if self._failed else ExitStack():
            self._resources.close()

    def _time_of(self, frame: Frame) -> float:
        """Each file's time starts at zero, so one is placed after another."""
        if self._previous is None:
            self._offset_s = -frame.time
        elif frame.source != self._previous[0] or frame.still:
            _, last_time, was_still = self._previous
            self._offset_s += last_time + (_STILL_S if was_still else 1 / self._fps) - frame.time
        self._previous = frame.source, frame.time, frame.still
        return frame.time + self._offset_s


def _write_time(picture: av.VideoFrame, seconds: float) -> None:
    """Where gaps are closed, the player's clock no longer leads to the frame in the other outputs."""
    canvas = Canvas(planes_of(picture), YuvMatrix(full_range=picture.color_range == ColorRange.JPEG))
    height = 2 * max(8, round(picture.height / 72))
    canvas.label(f"{int(seconds)} s", (255, 255, 255), height, 0, max(0, picture.height - height))
