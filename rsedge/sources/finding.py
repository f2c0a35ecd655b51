"""Which files a name stands for, and a word about each that is left out."""

import glob
import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from rsedge.errors import InputError
from rsedge.imaging.images import IMAGE_SUFFIXES
from rsedge.sources.names import public_name
from rsedge.util.stamps import is_stamped

logger = logging.getLogger(__name__)

_VIDEO_SUFFIXES = {".264", ".265", ".avc", ".h264", ".h265", ".hevc", ".ivf", ".m1v", ".m2v", ".mjpeg", ".mjpg", ".y4m"}
_VIDEO_SUFFIXES |= {".m2p", ".m2t", ".m2ts", ".mpeg", ".mpg", ".mts", ".tod", ".trp", ".ts", ".vob"}
_VIDEO_SUFFIXES |= {".3g2", ".3gp", ".f4v", ".m4v", ".mov", ".mp4", ".qt", ".mkv", ".webm", ".nut", ".ogv"}
_VIDEO_SUFFIXES |= {".asf", ".avi", ".dav", ".divx", ".dv", ".flv", ".gif", ".mxf", ".wmv"}
_UNREAD_SUFFIXES = {".arw", ".cr2", ".cr3", ".dng", ".gpr", ".iiq", ".nef", ".orf", ".raf", ".rw2"}  # raw photos
_UNREAD_SUFFIXES |= {".avif", ".ecw", ".heic", ".heif", ".jp2", ".jxl", ".ntf", ".pgm", ".ppm", ".sid", ".insv", ".seq"}
_MAX_LOOKED_AT = 2000  # files under one subfolder, in search of a picture
_MAX_NAMED = 5


def is_still(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def find_files(text: str, report_problem: Callable[[str], None] = logger.warning) -> list[Path]:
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
    visible = [path for path in found if not path.name.startswith(".")]
    folders = set(filter(Path.is_dir, visible))
    media = [path for path in visible if path not in folders and is_media(path)]
    name_other_files(set(visible) - folders - set(media), media, report_problem)
    if not media:
        raise InputError(f"There is no image or video {where}")
    if not text.endswith(("**", "**/*")):
        _name_subfolders(folders)
    return sorted(media, key=natural_order)


def is_media(path: Path) -> bool:
    return is_still(path) or path.suffix.lower() in _VIDEO_SUFFIXES


def name_other_files(others: set[Path], media: list[Path], report_problem: Callable[[str], None]) -> None:
    """A file that belongs to one that is read, such as a JPEG's raw twin or a video's subtitles, is not missed."""
    read = {*media, *(path.with_suffix("") for path in media)}
    missed = sorted(path for path in others if path.with_suffix("") not in read)
    if pictures := [path for path in missed if path.suffix.lower() in _UNREAD_SUFFIXES]:
        report_problem(
            f"Left out {len(pictures):,} image(s) of other formats: {_listed(pictures)}. "
            "Convert them to JPEG, PNG or TIFF"
        )
    if rest := [path for path in missed if path.suffix.lower() not in _UNREAD_SUFFIXES]:
        examples = {path.suffix.lower(): path for path in reversed(rest)}
        kinds = Counter(path.suffix.lower() for path in rest)
        named = _listed([examples[suffix] for suffix, _ in kinds.most_common()])
        logger.info("Left out %s file(s) that are not named as images or videos, such as %s", f"{len(rest):,}", named)


def _name_subfolders(folders: set[Path]) -> None:
    if missed := sorted(filter(_holds_media, folders)):
        logger.warning(
            "Left out %d subfolder(s) with images or videos: %s. To read them too, give '%s'",
            len(missed),
            _listed(missed),
            Path(os.path.commonpath([folder.parent for folder in missed]), "**"),
        )


def _holds_media(folder: Path) -> bool:
    """Other than rsedge's own annotated copies."""
    return any(
        is_media(path) and path.exists() and not is_stamped(path) for path in islice(_under(folder), _MAX_LOOKED_AT)
    )


def _under(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def _listed(paths: list[Path]) -> str:
    more = f" and {len(paths) - _MAX_NAMED:,} more" if len(paths) > _MAX_NAMED else ""
    return ", ".join(map(public_name, paths[:_MAX_NAMED])) + more


def _in_either_case(pattern: str) -> str:
    """`*.jpg` is meant to find a camera's `.JPG` too."""
    return re.sub(r"(?<=\.)\w+$", lambda suffix: "".join(f"[{c.lower()}{c.upper()}]" for c in suffix[0]), pattern)


def natural_order(path: Path) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(path)))]
