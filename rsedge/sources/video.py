"""A video file: every frame, with its own timestamp, and a word about anything that is missing."""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import cast

import av
from av.container import InputContainer
from av.packet import Packet

from rsedge.cuda.context import Gpu
from rsedge.errors import InputError
from rsedge.imaging.frames import Klv
from rsedge.sources import cut_mp4, jetson, nvdec
from rsedge.sources.decoder import Decoder
from rsedge.sources.decoding import demux, is_klv, is_mirrored, open_container, open_file, upright, video_stream
from rsedge.sources.names import public_name
from rsedge.sources.source import DecodedFrame
from rsedge.sources.transport_stream import Flaws, across_joins, flaws_of
from rsedge.structures.pixels import Yuv420
from rsedge.util.threads import thread_limit

_DEFAULT_FPS = 30.0
_DURATION_SLACK_S = 0.25  # headers round their duration, and some count a last frame's twice
_MAX_FAILED_READS = 100
_SKIPPING_FORMATS, _MAX_GAP_BYTES = ("matroska,webm", "flv"), 1 << 14  # they pass over a hole without an error
_RAW_FORMATS = ("h264", "hevc")
_WITHOUT_SHOWING_TIMES = ("avi", "asf")  # they stamp frames in the order of decoding
# FFmpeg opens these too, and gives text as a picture, a raw photo's thumbnail, or one tile of a HEIF photo.
_MISREAD_FORMATS = ("tty", "tiff_pipe")
_MISREAD_BRANDS = ("heic", "heix", "mif1", "avif")


class VideoFile:
    def __init__(self, path: Path) -> None:
        self.name = public_name(path)
        self._path = path
        self._lost_index = False
        self._container = self._open()
        self._stream = video_stream(self._container, self.name)
        self._format = self._container.format.name
        self._stream.codec_context.thread_type = "AUTO"
        self._stream.codec_context.thread_count = thread_limit()
        self._decoder = Decoder(self._stream, times_in_decoding_order=self._format in _WITHOUT_SHOWING_TIMES)
        # FFmpeg gives every raw stream an average of 25, whatever the stream says.
        stated_rate = self._stream.codec_context.framerate if self._format in _RAW_FORMATS else None
        self.fps = float(stated_rate or self._stream.average_rate or self._stream.guessed_rate or _DEFAULT_FPS)
        self._declared_s = (self._container.duration or 0) / av.time_base
        self.length = self._stream.frames or round(self._declared_s * self.fps) or None
        self._count = self._patched = 0
        self._shown_s = self._reached_s = 0.0
        self._ends_mid_packet = self._is_read_through = False

    def pictures(self, gpu: Gpu | None = None) -> Iterator[tuple[float, DecodedFrame]]:
        """Each picture with its time from the start of the video, whether or not the first ones can be decoded."""
        time, origin = -1 / self.fps, None
        klv = Klv() if any(map(is_klv, self._container.streams)) else None
        with closing(self._decoded(gpu)) as decoded:  # type: ignore[type-var]
            for picture in decoded:
                if picture.time is None:  # a raw stream has no timestamps
                    time += 1 / self.fps
                else:
                    if origin is None:
                        origin = self._origin(picture.time)
                    elif picture.time - origin < time and not picture.damaged:  # joined recordings start again
                        origin = picture.time - (time + 1 / self.fps)
                    time = max(time, picture.time - origin)
                self._count, self._patched = self._count + 1, self._patched + picture.damaged
                self._shown_s = time + 1 / self.fps
                yield time, picture._replace(klv=klv) if klv else picture
        if not self._count:
            raise InputError(f"{self.name} has no frame that can be decoded. Check that it plays, and copy it again")
        self._is_read_through = True

    def problem(self) -> str | None:
        """What was wrong with the part that has been read."""
        count, seconds = self._count, self._shown_s
        has_holes, is_cut_short = self._flaws() if self._is_read_through else (False, False)
        declared = f" of {self._declared_s:.1f} s" if self._declared_s > seconds + _DURATION_SLACK_S else ""
        if self._lost_index and self._is_read_through:
            return (
                f"{self.name} is cut short: it ends after {count:,} frames, and has lost its index, "
                f"so their times are counted at {self.fps:.4g} a second"
            )
        if is_cut_short:
            return f"{self.name} is cut short: it ends after {count:,} frames, {seconds:.1f} s{declared}"
        if count and (has_holes or self._patched or self._decoder.losses):
            missing = max(0, round(seconds * self.fps) - count)
            return f"{self.name} is damaged: about {missing:,} frames are missing, and {self._patched:,} are patched"
        return None

    def close(self) -> None:
        self._container.close()

    def _origin(self, first_time: float) -> float:
        start, time_base = self._stream.start_time, self._stream.time_base
        if start is None or not time_base:
            return first_time
        # Where frames are stamped as they are decoded, the first is late by as many as the decoder holds back.
        held_back = self._stream.codec_context.reorder_depth if self._format in _WITHOUT_SHOWING_TIMES else 0
        origin = float(start * time_base) + held_back / self.fps
        return origin if 0.5 / self.fps < first_time - origin < self._declared_s else first_time

    def _open(self) -> InputContainer:
        try:
            container = open_file(self._path)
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

    def _decoded(self, gpu: Gpu | None) -> Iterator[DecodedFrame]:
        decoder, read = self._decoder, self._packets()
        packets = chain(across_joins(read) if self._format == "mpegts" else read, [None])  # which drains the decoder
        if gpu and not self._lost_index:
            decoder.codec = nvdec.open_decoder(self._path, self._stream, gpu) or decoder.codec
        frames = (frame for packet in packets for frame in decoder.decode(packet) or ())
        if (first := next(frames, None)) is None:
            return
        pictures: Iterator[DecodedFrame] = map(decoder.picture, chain([first], frames))
        if jetson.can_decode(self._stream.codec_context.name) and not first.interlaced_frame:
            pictures = jetson.with_fallback(self.name, self._decoded_by_jetson(first, packets), pictures)
        yield from pictures

    def _decoded_by_jetson(self, first: av.VideoFrame, packets: Iterator[Packet | None]) -> Iterator[DecodedFrame]:
        rotation, mirrored = first.rotation, is_mirrored(first)
        aspect = self._decoder.pixel_aspect(rotation)
        for each in jetson.decode_file(self._path):
            yield DecodedFrame(each.time, upright(cast(Yuv420, each.pixels), rotation, mirrored=mirrored), aspect)
        for packet in filter(None, packets):  # read without decoding, to learn whether the file is whole
            self._decoder.inspect(packet)

    def _packets(self) -> Iterator[Packet]:
        """The video's packets. Notes how far into the file they reach."""
        next_byte = None
        for packet in self._demuxed():
            self._ends_mid_packet = packet.is_corrupt
            if packet.pts is not None:
                end = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                self._reached_s = max(self._reached_s, end)
            if self._format in _SKIPPING_FORMATS and packet.pos is not None:
                if next_byte is not None and packet.pos - next_byte > _MAX_GAP_BYTES:
                    self._decoder.note_loss()
                next_byte = packet.pos + packet.size
            if packet.stream_index == self._stream.index:
                yield packet

    def _demuxed(self) -> Iterator[Packet]:
        """FFmpeg gives up at a long hole, and goes on behind it when it is asked again."""
        failures = 0
        while failures < _MAX_FAILED_READS:
            try:
                for packet in demux(self._container):
                    if failures:
                        self._decoder.note_loss()
                    failures = 0
                    yield packet
                break
            except av.FFmpegError:
                failures += 1
        self._ends_mid_packet |= failures > 0

    def _flaws(self) -> Flaws:
        if self._format == "mpegts" and self._path.is_file():
            return flaws_of(self._path)
        slack = max(_DURATION_SLACK_S, 1.5 / self.fps)
        return Flaws(False, self._ends_mid_packet or 0 < self._reached_s < self._declared_s - slack)


def _is_misread(container: InputContainer) -> bool:
    return container.format.name in _MISREAD_FORMATS or container.metadata.get("major_brand") in _MISREAD_BRANDS
