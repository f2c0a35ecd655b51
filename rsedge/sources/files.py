"""Images and videos on disk: one file, a folder, or the matches of a glob."""

import glob
import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rsedge.errors import InputError
from rsedge.imaging.frames import Frame
from rsedge.imaging.images import IMAGE_SUFFIXES, open_still
from rsedge.sources.names import public_name
from rsedge.sources.source import Source, video_frame

if TYPE_CHECKING:
    from rsedge.sources.video import VideoFile

logger = logging.getLogger(__name__)

_VIDEO_SUFFIXES = {".3gp", ".avi", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mjpeg", ".mjpg", ".mkv"}
_VIDEO_SUFFIXES |= {".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ts", ".webm", ".wmv"}
_OTHER_IMAGE_SUFFIXES = {".arw", ".avif", ".cr2", ".cr3", ".dng", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".nef"}


def is_still(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def find_files(text: str) -> list[Path]:
    """The file itself, or the images and videos in a folder or among a glob's matches, with 2 before 10."""
    path = Path(text)
    if text and os.path.isdir(text):  # noqa: PTH112 (a name that is too long makes Path.is_dir raise)
        found, where = list(path.iterdir()), f"in {public_name(text)}. For its subfolders, give '{path}/**'"
    elif os.path.exists(text):  # noqa: PTH110
        return [path]
    elif glob.has_magic(text):
        matches = glob.glob(_in_either_case(os.path.expanduser(text)), recursive=True)  # noqa: PTH111, PTH207
        found, where = list(map(Path, matches)), f"among the matches of {public_name(text)}. Check the pattern"
    else:
        raise InputError(
            f"There is no file or folder '{public_name(text)}'. A source can also be a camera's number, an address "
            "such as rtsp://host/path, or a GStreamer pipeline"
        )
    # Hidden files include the "._" twins that macOS leaves on memory cards.
    files = [path for path in found if not path.name.startswith(".") and not path.is_dir()]
    media = list(filter(_is_media, files))
    _warn_of_other_images(files, media)
    if not media:
        raise InputError(f"There is no image or video {where}")
    return sorted(media, key=_natural_order)


class Files(Source):
    """Every frame of every file. Among several, one that cannot be read is reported and the rest go on."""

    def __init__(self, name: str, paths: list[Path], bands: Sequence[int] | None) -> None:
        super().__init__(name)
        self.paths = paths
        self._bands = bands
        self._opened: VideoFile | None = None
        if all(map(is_still, paths)):
            self.length = len(paths)
        elif len(paths) == 1:
            self._opened = self._open_video(paths[0])
            self.length = self._opened.length

    def __iter__(self) -> Iterator[Frame]:
        index = 0
        for path in self.paths:
            try:
                for frame in self._frames_of(path, index):
                    if self.closed:
                        return
                    index += 1
                    yield frame
            except (InputError, OSError) as error:
                self.on_error(error)

    def _frames_of(self, path: Path, first_index: int) -> Iterator[Frame]:
        if is_still(path):
            yield open_still(path, first_index, public_name(path), self._bands)
            return
        video = self._opened or self._open_video(path)
        for index, (time, picture) in enumerate(video.pictures(), first_index):
            yield video_frame(index, time, video.name, picture.pixels)

    def _open_video(self, path: Path) -> "VideoFile":
        from rsedge.sources.video import VideoFile

        video = VideoFile(path, self._report_problem)
        self.fps = video.fps
        return video


def _is_media(path: Path) -> bool:
    return is_still(path) or path.suffix.lower() in _VIDEO_SUFFIXES


def _warn_of_other_images(files: list[Path], media: list[Path]) -> None:
    """A raw photo is not missed where the camera's JPEG of it is read."""
    read = {path.with_suffix("") for path in media}
    others = [path for path in files if path.suffix.lower() in _OTHER_IMAGE_SUFFIXES]
    if missed := [path for path in others if path.with_suffix("") not in read]:
        logger.warning(
            "Left out %d image(s) of other formats, such as %s. Convert them to JPEG, PNG or TIFF",
            len(missed),
            public_name(min(missed)),
        )


def _in_either_case(pattern: str) -> str:
    """`*.jpg` is meant to find a camera's `.JPG` too."""
    return re.sub(r"(?<=\.)\w+$", lambda suffix: "".join(f"[{c.lower()}{c.upper()}]" for c in suffix[0]), pattern)


def _natural_order(path: Path) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(path)))]
