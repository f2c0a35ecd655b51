"""GStreamer pipelines, run by `gst-launch-1.0`.

A process of its own needs no bindings and no special build of OpenCV, and a camera driver that hangs or crashes there
can be killed and started again.
"""

import os
import re
import shlex
import shutil
import signal
import socket
import struct
import subprocess
import threading
import weakref
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from typing import IO

import av
import numpy as np
from av.packet import Packet
from av.video.codeccontext import VideoCodecContext
from av.video.reformatter import ColorRange, Colorspace
from numpy.typing import NDArray

from rsedge.errors import InputError, RsedgeError
from rsedge.imaging.frames import Frame
from rsedge.imaging.steady_stretch import SteadyStretch
from rsedge.sources.decoding import open_container, video_stream
from rsedge.sources.live import STALL_S, Connection, LiveSource
from rsedge.sources.names import redact
from rsedge.sources.source import DecodedFrame, Source, video_frame
from rsedge.structures.pixels import Yuv420

_START_TIMEOUT_S = 15.0  # a first run scans the plugins, and a CSI camera takes seconds to start
_STOP_WAIT_S = 0.3
_ARGUS_STOP_WAIT_S = 3.0  # a CSI client that is killed before it has closed leaves nvargus-daemon without its camera
_ARGUS_ERROR = re.compile(r"Error generated\. \S+, \w+:\d+ (.*)|\(Argus\) Error (.*?)(?: \(in .*)?$")
# Matroska carries each raw frame with its size, colours and timestamp.
_HAND_OVER = "! videoconvert ! {caps} ! matroskamux streamable=true ! fdsink sync=false"
_COLOUR = "video/x-raw,format=I420"
# Matroska takes no 16-bit grey, so that travels under the name of a format with two bytes to a pixel too.
_DEEP_GREY = "video/x-raw,format=GRAY16_LE ! capssetter caps=video/x-raw,format=YUY2"


def has_element(name: str) -> bool:
    inspect = shutil.which("gst-inspect-1.0")
    return inspect is not None and subprocess.run([inspect, "--exists", name], capture_output=True).returncode == 0


def open_pipeline(description: str) -> Source:
    """A pipeline as `gst-launch-1.0` takes it, with no sink. The `appsink` that OpenCV asks for may stay."""
    try:
        elements = shlex.split(re.sub(r"!\s*appsink\b[^!]*$", "", description))
    except ValueError as error:
        raise InputError(f"The GStreamer pipeline cannot be read ({error}). Check its quotation marks") from None
    return open_elements(description, elements)


def open_elements(name: str, elements: list[str]) -> Source:
    """Start the pipeline and wait for its first picture: only then does it say whether it is live."""
    pipeline = GstPipeline(elements)
    pictures = pipeline.pictures()
    first = next(pictures)
    if not pipeline.is_live():
        return _EveryFrame(name, pipeline, chain([first], pictures))
    started = [pictures]
    has_an_end = any(element.startswith("num-buffers=") for element in elements)

    def connect() -> Connection:
        if started:
            yield first
        yield from started.pop() if started else GstPipeline(elements).pictures()
        if not has_an_end:
            raise ConnectionError("the stream ended")

    return LiveSource(name, connect)


class GstPipeline:
    """One run of a pipeline."""

    def __init__(self, elements: list[str], stdin: IO[bytes] | int = subprocess.DEVNULL) -> None:
        if not (launch := shutil.which("gst-launch-1.0")):
            raise InputError(
                "A pipeline needs GStreamer: sudo apt install gstreamer1.0-tools gstreamer1.0-plugins-good"
            )
        formats = re.findall(r"format=(?:\(string\))?([\w-]+)", " ".join(elements))
        self._is_deep = bool(formats) and formats[-1].upper().startswith("GRAY16")
        hand_over = _HAND_OVER.format(caps=_DEEP_GREY if self._is_deep else _COLOUR)
        self._socket, theirs = socket.socketpair()
        # FFmpeg looks at its time-out only between reads, so no read may last long.
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, 100_000))
        with theirs:
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
            self._process = subprocess.Popen(
                [launch, "--no-fault", *elements, *hand_over.split(), f"fd={theirs.fileno()}"],
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                env=_environment_for(elements),
                restore_signals=False,  # SIGPIPE stays ignored, so that a closed socket ends it in order
                encoding="utf-8",
                errors="replace",
                start_new_session=True,  # Ctrl-C is for rsedge, which stops the pipeline in its turn
            )
        self._uses_argus = any("nvarguscamerasrc" in element for element in elements)
        wait_s = _ARGUS_STOP_WAIT_S if self._uses_argus else _STOP_WAIT_S
        self._end = partial(_end_process, self._process, self._socket, wait_s, threading.Lock())
        weakref.finalize(self, self._end)  # at exit too: a stalled pipeline would never notice on its own
        self._live = False
        self._has_started = threading.Event()
        self._errors: deque[str] = deque(maxlen=8)
        self._listener = threading.Thread(target=self._listen, name="rsedge-gstreamer", daemon=True)
        self._listener.start()

    def is_live(self) -> bool:
        self._has_started.wait(STALL_S)
        return self._live

    def pictures(self) -> Generator[DecodedFrame, None, None]:
        """At least one picture, or an `InputError`. The process is stopped at the end."""
        count = 0
        try:
            with closing(self._read()) as pictures:
                for picture in pictures:
                    count += 1
                    yield picture
            with suppress(subprocess.TimeoutExpired):
                if self._process.wait(STALL_S) == 0 and count:
                    return
        except av.FFmpegError:
            pass
        finally:
            self.stop()
            self._socket.close()
        reason = "no picture is arriving" if count else "it gave no picture"
        fix = "Try it in gst-launch-1.0"
        if self._uses_argus:
            fix = "Close any other program that has the camera, or run: sudo systemctl restart nvargus-daemon"
        raise InputError(f"GStreamer stopped: {self._errors[0] if self._errors else reason}. {fix}")

    def stop(self) -> None:
        self._end()
        self._listener.join(_STOP_WAIT_S)

    def _read(self) -> Generator[DecodedFrame, None, None]:
        address, options = f"pipe:{self._socket.fileno()}", {"probesize": "32", "fpsprobesize": "0"}
        with open_container(address, format="matroska", options=options, timeout=(_START_TIMEOUT_S, STALL_S)) as raw:
            stream = video_stream(raw, "The pipeline")
            codec, stretch = stream.codec_context, SteadyStretch()
            for packet in raw.demux(stream):
                if packet.size and not packet.is_corrupt:
                    time = None if packet.pts is None else packet.pts * float(packet.time_base)
                    pixels = stretch.apply(_counts(packet, codec)) if self._is_deep else _planes(packet, codec)
                    yield DecodedFrame(time, pixels, float(stream.sample_aspect_ratio or 1))

    def _listen(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                if line.startswith(("Pipeline is live", "Pipeline is PREROLLED")):
                    self._live |= "live" in line
                    self._has_started.set()
                elif match := _ARGUS_ERROR.match(line):
                    self._errors.append((match[1] or match[2]).rstrip(". "))
                elif match := re.match(r"(?:ERROR|WARNING: erroneous pipeline): (?:from element \S*/)?(.*)", line):
                    self._errors.append(redact(match[1].rstrip(". ")))


def _environment_for(elements: list[str]) -> dict[str, str]:
    environment = os.environ | {"LC_ALL": "C.UTF-8", "LANGUAGE": "C"}  # its messages are parsed
    if any(element.startswith("nv") for element in elements):
        environment.pop("DISPLAY", None)  # NVIDIA's elements need none, and fail on one that `ssh -X` has forwarded
    return environment


def _end_process(process: "subprocess.Popen[str]", link: socket.socket, wait_s: float, once: threading.Lock) -> None:
    with once:  # a second SIGINT would kill it while it closes its camera
        process.send_signal(signal.SIGINT)
        with suppress(OSError):
            link.shutdown(socket.SHUT_RDWR)
        with suppress(subprocess.TimeoutExpired):
            process.wait(wait_s)
        process.kill()
        process.wait()


class _EveryFrame(Source):
    """A pipeline that is not live, such as one that reads a file: it waits for its reader."""

    def __init__(self, name: str, pipeline: GstPipeline, pictures: Iterator[DecodedFrame]) -> None:
        super().__init__(name)
        self._pipeline, self._pictures = pipeline, pictures

    def __iter__(self) -> Iterator[Frame]:
        try:
            for index, picture in enumerate(self._pictures):
                if self.closed:
                    return
                yield video_frame(index, picture.time or 0.0, self.name, picture)
        except RsedgeError as error:
            if not self.closed:
                self._report_problem(str(error))

    def close(self) -> None:
        super().close()
        self._pipeline.stop()


def _counts(packet: Packet, codec: VideoCodecContext) -> NDArray[np.uint16]:
    return np.frombuffer(memoryview(packet), np.uint16).reshape(1, codec.height, -1)[..., : codec.width]


def _planes(packet: Packet, codec: VideoCodecContext) -> Yuv420:
    """GStreamer pads I420's rows to four bytes, which FFmpeg's decoder of raw video does not expect."""
    luma_pitch, chroma_pitch = (-(-side // 4) * 4 for side in (codec.width, (codec.width + 1) // 2))
    chroma_rows = (codec.height + 1) // 2
    content = np.frombuffer(memoryview(packet), np.uint8)
    luma = content[: 2 * chroma_rows * luma_pitch].reshape(-1, luma_pitch)
    chroma = content[luma.size : luma.size + 2 * chroma_rows * chroma_pitch].reshape(2, chroma_rows, chroma_pitch)
    height, width = codec.height // 2, codec.width // 2  # an odd last row or column has no chroma of its own
    u, v = chroma[:, :height, :width]
    colours = {"bt709": codec.colorspace == Colorspace.ITU709, "full_range": codec.color_range == ColorRange.JPEG}
    return Yuv420(luma[: 2 * height, : 2 * width], u, v, **colours)
