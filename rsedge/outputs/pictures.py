"""Annotated images: one file, or a folder that mirrors the source's files."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import cv2

from rsedge.errors import RsedgeError
from rsedge.outputs import Output
from rsedge.outputs.drawing import annotated_image
from rsedge.outputs.durable import writing
from rsedge.outputs.result import Result
from rsedge.outputs.video import VideoOutput
from rsedge.sources import Source
from rsedge.sources.files import is_still
from rsedge.sources.names import public_name
from rsedge.structures.pixels import Image
from rsedge.util.files import write_atomically

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png")


def encode_image(image: Image, suffix: str, jpeg_quality: int = 92) -> bytes:
    settings = [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality] if suffix.lower().startswith(".jp") else []
    succeeded, content = cv2.imencode(suffix.lower(), image, settings)
    if not succeeded:
        raise RsedgeError(f"A picture of {image.shape[1]}x{image.shape[0]} cannot be saved as {suffix}. Use .png")
    return content.tobytes()


class ImageOutput:
    def __init__(self, path: Path) -> None:
        self._path = path

    def write(self, result: Result) -> None:
        content = encode_image(annotated_image(result), self._path.suffix)
        with writing(self._path):
            write_atomically(self._path, content)

    def close(self) -> None:
        """Each image is complete when it is written."""


class FolderOutput:
    """An image for each image and a video for each video, under the same names."""

    def __init__(self, folder: Path, source: Source) -> None:
        self._source = source
        if source.paths and not source.live:
            self.paths = dict(zip(map(public_name, source.paths), _mirrored(source.paths, folder), strict=True))
        else:
            self.paths = {source.name: folder / "stream.mp4"}
        self._current: tuple[str, Output] | None = None

    def write(self, result: Result) -> None:
        name = result.frame.source
        if self._current is None or self._current[0] != name:
            self.close()
            path = self.paths[name]
            self._current = name, ImageOutput(path) if result.frame.still else VideoOutput(path, self._source.fps)
        self._current[1].write(result)

    def close(self) -> None:
        if self._current:
            self._current[1].close()


def _mirrored(paths: Sequence[Path], folder: Path) -> list[Path]:
    """Subfolders are kept, and `a.tif` beside `a.jpg` becomes `a.tif.jpg`, so that no two files share a name."""
    absolute = [Path(os.path.normpath(path.absolute())) for path in paths]
    root = os.path.commonpath([path.parent for path in absolute])
    same = [folder / path.relative_to(root) for path in absolute]
    renamed = [path.with_suffix(_annotated_suffix(path)) for path in same]
    uses = Counter(str(path).lower() for path in renamed)  # memory cards ignore case
    return [
        new if new == old or uses[str(new).lower()] == 1 else old.with_name(old.name + new.suffix)
        for old, new in zip(same, renamed, strict=True)
    ]


def _annotated_suffix(path: Path) -> str:
    if path.suffix.lower() in (*PICTURE_SUFFIXES, ".mp4"):
        return path.suffix
    return ".jpg" if is_still(path) else ".mp4"
