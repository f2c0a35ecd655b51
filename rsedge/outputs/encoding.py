"""H.264, for files and for downlinks."""

from collections.abc import Callable
from fractions import Fraction

from av.container import OutputContainer
from av.packet import Packet
from av.video.frame import VideoFrame

from rsedge.imaging.frames import Frame

_TIME_BASE = Fraction(1, 90_000)


def video_size(frame: Frame, longest_side: int) -> tuple[int, int]:
    """The frame's height and width in square pixels, even, and shrunk to `longest_side`."""
    height, width = frame.display_hw
    scale = min(1, longest_side / max(height, width))
    return max(2, round(height * scale) // 2 * 2), max(2, round(width * scale) // 2 * 2)


class H264Stream:
    """A container's one stream, with the size and colours of its first frame."""

    def __init__(
        self, container: OutputContainer, first: VideoFrame, fps: float, options: dict[str, str], *, live: bool
    ) -> None:
        self.mux: Callable[[list[Packet]], None] = container.mux
        # The quickest preset costs less than the network.
        settings = {"preset": "ultrafast", "crf": "23", **({"tune": "zerolatency"} if live else {}), **options}
        self._stream = container.add_stream("libx264", rate=Fraction(fps).limit_denominator(1001), options=settings)
        self._stream.time_base = _TIME_BASE
        codec = self._stream.codec_context
        codec.width, codec.height, codec.pix_fmt, codec.time_base = first.width, first.height, "yuv420p", _TIME_BASE
        codec.colorspace, codec.color_range = first.colorspace, first.color_range
        codec.thread_type = "SLICE" if live else "FRAME"  # a thread for each frame is quicker, but holds frames back
        self._last_pts = -1

    def write(self, frame: VideoFrame, seconds: float) -> None:
        self._last_pts = max(self._last_pts + 1, round(seconds / _TIME_BASE))
        frame.pts, frame.time_base = self._last_pts, _TIME_BASE
        self.mux(self._stream.encode(frame))

    def flush(self) -> None:
        self.mux(self._stream.encode(None))
