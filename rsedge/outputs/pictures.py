"""Annotated images: one file, or a folder that mirrors the source's files."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import cv2

from rsedge.errors import RsedgeError
from rsedge.outputs import Output
from rsedge.outputs.drawing import annotated_image
from rsedge.outputs.result import Result
from rsedge.sources.finding import is_still
from rsedge.sources.names import public_name
from rsedge.structures.pixels import Image
from rsedge.util.claims import Claim
from rsedge.util.files import write_atomically, writing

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
    """An image for each image and a video for each video, under the `names` that `mirrored_names` gives."""

    def __init__(
        self, folder: Path, names: Mapping[str, Path], claim: Claim, video_output: Callable[[Path], Output]
    ) -> None:
        self._folder, self._names, self._claim, self._video_output = folder, names, claim, video_output
        self._open = ExitStack()
        self._current: tuple[str, Claim, Output] | None = None

    def write(self, result: Result) -> None:
        name = result.frame.source
        if self._current is None or self._current[0] != name:
            self.close()
            path = self._path_for(name)
            claim = self._open.enter_context(self._claim.member(path))
            output = ImageOutput(path) if result.frame.still else self._video_output(path)
            self._current = name, claim, self._open.enter_context(closing(output))
        self._current[2].write(result)
        self._current[1].tend()

    def close(self) -> None:
        self._open.close()

    def _path_for(self, name: str) -> Path:
        if name in self._names:
            return self._folder / self._names[name]
        file, _, page = name.rpartition("#")  # a TIFF's later page
        first = self._folder / self._names[file]
        return first.with_stem(f"{first.stem}#{page}")


def mirrored_names(paths: Sequence[Path]) -> dict[str, Path]:
    """Subfolders are kept, and `a.tif` beside `a.jpg` becomes `a.tif.jpg`, so that no two files share a name."""
    absolute = [Path(os.path.normpath(path.absolute())) for path in paths]
    root = os.path.commonpath([path.parent for path in absolute])
    same = [path.relative_to(root) for path in absolute]
    renamed = [path.with_suffix(_annotated_suffix(path)) for path in same]
    uses = Counter(str(path).lower() for path in renamed)  # memory cards ignore case
    return {
        public_name(path): new if new == old or uses[str(new).lower()] == 1 else old.with_name(old.name + new.suffix)
        for path, old, new in zip(paths, same, renamed, strict=True)
    }


def _annotated_suffix(path: Path) -> str:
    if path.suffix.lower() in (*PICTURE_SUFFIXES, ".mp4"):
        return path.suffix
    return ".jpg" if is_still(path) else ".mp4"
