"""A video file: every frame, with its own timestamp, and a word about anything that is missing."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import av
from av.container import InputContainer
from av.packet import Packet
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter

from rsedge.errors import InputError
from rsedge.sources import cut_mp4, jetson
from rsedge.sources.decoding import open_container, to_decoded_frame, upright, video_stream
from rsedge.sources.names import public_name
from rsedge.sources.source import DecodedFrame

_DEFAULT_FPS = 30.0
_DURATION_SLACK_S = 0.25  # headers round their duration, and some count a last frame's twice
_TRANSPORT_PACKET_BYTES = (188, 192, 204)
_RAW_FORMATS = ("h264", "hevc")
_WITHOUT_SHOWING_TIMES = ("avi", "asf")  # they stamp frames in the order of decoding
# FFmpeg opens these too, and gives text as a picture, a raw photo's thumbnail, or one tile of a HEIF photo.
_MISREAD_FORMATS = ("tty", "tiff_pipe")
_MISREAD_BRANDS = ("heic", "heix", "mif1", "avif")


class VideoFile:
    def __init__(self, path: Path, report_problem: Callable[[str], None]) -> None:
        self.name = public_name(path)
        self._path = path
        self._report_problem = report_problem
        self._lost_index = False
        self._container = self._open()
        self._stream = video_stream(self._container, self.name)
        self._format = self._container.format.name
        self._stream.codec_context.thread_type = "AUTO"
        # FFmpeg gives every raw stream an average of 25, whatever the stream says.
        stated_rate = self._stream.codec_context.framerate if self._format in _RAW_FORMATS else None
        self.fps = float(stated_rate or self._stream.average_rate or self._stream.guessed_rate or _DEFAULT_FPS)
        self._declared_s = (self._container.duration or 0) / av.time_base
        self.length = self._stream.frames or round(self._declared_s * self.fps) or None
        self._reached_s = 0.0
        self._damaged = 0
        self._ends_mid_packet = False

    def pictures(self) -> Iterator[tuple[float, DecodedFrame]]:
        """Each picture with its time from the first one. Closes the file at the end."""
        count, time, origin = 0, -1 / self.fps, None
        with self._container, closing(self._decoded()) as decoded:  # type: ignore[type-var]
            for picture in decoded:
                # Raw streams have no timestamps, and those of joined recordings start again.
                if picture.time is None:
                    time += 1 / self.fps
                else:
                    if origin is None or picture.time - origin < time:
                        origin = picture.time - (time + 1 / self.fps)
                    time = picture.time - origin
                count += 1
                yield time, picture
            self._report_losses(count, time + 1 / self.fps)

    def _open(self) -> InputContainer:
        try:
            # An absolute path is never taken for a protocol, and a playlist in disguise reaches no network.
            container = open_container(str(self._path.absolute()), options={"protocol_whitelist": "file"})
        except (PermissionError, FileNotFoundError) as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror}") from None
        except (av.FFmpegError, OSError):
            container = None
        if container and _is_misread(container):
            raise self._wrong_kind()
        if container and any(stream.codec_context for stream in container.streams.video):
            return container
        if cut_mp4.lacks_index(self._path):
            return self._open_without_index()
        if container is None:
            raise self._wrong_kind()
        return container

    def _open_without_index(self) -> InputContainer:
        if (video := cut_mp4.bare_video(self._path)) is None:
            raise InputError(
                f"{self.name} is cut short: the index, without which its frames cannot be decoded, is missing. Copy it "
                "again, put the card back in the camera to repair it, or give untrunc a whole video from that camera"
            )
        self._lost_index = True
        return open_container(video, format=video.codec)

    def _wrong_kind(self) -> InputError:
        return InputError(
            f"{self.name} is not a video or an image that rsedge can read. Convert it to MP4, JPEG, PNG or TIFF"
        )

    def _decoded(self) -> Iterator[DecodedFrame]:
        reformatter = VideoReformatter()
        frames = (frame for packet in self._packets() for frame in self._decode(packet))
        if (first := next(frames, None)) is None:
            return
        if jetson.can_decode(self._stream.codec_context.name) and (hardware := jetson.decode_file(self._path)):
            yield from (DecodedFrame(time, upright(pixels, first.rotation)) for time, pixels in hardware)
            for _ in self._packets():  # read without decoding, to learn whether the file is whole
                pass
            return
        yield to_decoded_frame(first, reformatter)
        for frame in frames:
            yield to_decoded_frame(frame, reformatter)

    def _packets(self) -> Iterator[Packet | None]:
        """The video's packets, then None to drain the decoder. Notes how far into the file they reach."""
        try:
            for packet in self._container.demux():
                if not packet.size:
                    continue
                self._ends_mid_packet = packet.is_corrupt
                if packet.pts is not None:
                    end = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                    self._reached_s = max(self._reached_s, end)
                if packet.stream_index == self._stream.index:
                    yield packet
        except av.FFmpegError:
            self._ends_mid_packet = True
        yield None

    def _decode(self, packet: Packet | None) -> list[VideoFrame]:
        try:
            frames = self._stream.decode(packet)
        except av.FFmpegError:
            self._damaged += 1
            return []
        for frame in frames:
            if self._format in _WITHOUT_SHOWING_TIMES:
                frame.pts = frame.dts
            frame.time_base = self._stream.time_base  # drained frames have no packet to take it from
            self._damaged += frame.is_corrupt
        return frames

    def _report_losses(self, count: int, seconds: float) -> None:
        if not count:
            raise InputError(f"{self.name} has no frame that can be decoded. Check that it plays, and copy it again")
        if self._lost_index:
            self._report_problem(
                f"{self.name} is cut short: it ends after {count:,} frames, and has lost its index, "
                f"so their times are counted at {self.fps:.4g} a second"
            )
        elif self._is_cut_short():
            declared = f" of {self._declared_s:.1f} s" if self._declared_s > seconds + _DURATION_SLACK_S else ""
            self._report_problem(f"{self.name} is cut short: it ends after {count:,} frames, {seconds:.1f} s{declared}")
        elif self._damaged:
            self._report_problem(f"{self.name} is damaged: {self._damaged:,} frames are missing or patched")

    def _is_cut_short(self) -> bool:
        if self._format == "mpegts":  # it declares no duration, but its packets have a fixed size
            return all(self._path.stat().st_size % size for size in _TRANSPORT_PACKET_BYTES)
        slack = max(_DURATION_SLACK_S, 1.5 / self.fps)
        return self._ends_mid_packet or 0 < self._reached_s < self._declared_s - slack


def _is_misread(container: InputContainer) -> bool:
    return container.format.name in _MISREAD_FORMATS or container.metadata.get("major_brand") in _MISREAD_BRANDS
