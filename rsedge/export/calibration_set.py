"""Choosing what to calibrate on: a few varied network inputs out of any number of images or frames."""

import glob
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from rsedge.datasets import inspect_dataset
from rsedge.errors import InputError
from rsedge.imaging.bands import Bands
from rsedge.imaging.frames import Frame, Raster
from rsedge.imaging.letterbox import letterbox
from rsedge.ops.framing import Framing
from rsedge.sources.files import Files
from rsedge.sources.finding import find_files, is_still
from rsedge.structures.pixels import DeviceImage, Image
from rsedge.util.progress import ProgressFn, no_progress

T = TypeVar("T")

KEPT = 64  # inputs kept to calibrate on, and at most as many again to check on
_CONSIDERED = 4 * KEPT
_THUMBNAIL = (8, 8)
_STRETCHES = 8  # a source is cut into this many stretches, of which every fourth is held out


class DiverseSampler:
    """Keeps at most `capacity` of the pictures offered. When it is full, one of the two most alike makes room."""

    def __init__(self, capacity: int) -> None:
        self.pictures: list[Image] = []
        self._thumbnails: list[NDArray[np.float32]] = []
        self._capacity = capacity

    def offer(self, picture: Image) -> None:
        self.pictures.append(picture)
        self._thumbnails.append(
            cv2.resize(picture, _THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.float32).ravel()
        )
        if len(self.pictures) <= self._capacity:
            return
        thumbnails = np.stack(self._thumbnails)
        distances = np.abs(thumbnails[:, None] - thumbnails).sum(axis=2)
        np.fill_diagonal(distances, np.inf)
        later = max(divmod(int(distances.argmin()), len(distances)))
        del self.pictures[later], self._thumbnails[later]


@dataclass(frozen=True, eq=False)
class CalibrationSet:
    """BGR canvases, just as the runtime would hand them to the network."""

    calibration: list[Image]
    held_out: list[Image]


def spread(items: Sequence[T], count: int) -> list[T]:
    """At most `count` of the items, evenly spaced."""
    count = min(count, len(items))
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


def calibration_files(source: Path) -> list[Path]:
    """A video or an image; a data set's training images; or all the images and videos under a folder."""
    if not source.exists():
        raise InputError(f"{source} does not exist. Give --calib a folder of images, a data set or a video file.")
    is_description = source.suffix.lower() in (".json", ".yaml", ".yml")
    if not source.is_dir() and not is_description:
        return [source]
    try:
        dataset = inspect_dataset(source)
    except InputError:
        if is_description:
            raise
        return find_files(f"{glob.escape(str(source))}/**")
    return [sample.path for sample in dataset.splits.get("train") or dataset.split("all")]


def spread_without(files: Sequence[Path], unwanted: Sequence[Path]) -> list[Path]:
    """Enough of the files to choose from, leaving out `unwanted` and any link to or copy of them."""
    files = spread(files, 4 * _CONSIDERED)
    shared_sizes = {file.stat().st_size for file in files} & {path.stat().st_size for path in unwanted}

    def digest(path: Path) -> bytes | None:
        return hashlib.sha256(path.read_bytes()).digest() if path.stat().st_size in shared_sizes else None

    unwanted_digests = set(map(digest, unwanted)) - {None}
    return [file for file in files if digest(file) not in unwanted_digests]


def choose_calibration_set(
    files: Sequence[Path], framing: Framing, bands: Bands | None, *, hold_out: bool, report: ProgressFn = no_progress
) -> CalibrationSet:
    """Read the files once, holding no more than the pictures that are kept.

    Neighbouring frames of a flight are nearly the same, so whole stretches are held out, and not every fourth frame.
    """
    files = spread(files, _CONSIDERED)
    total = _count_frames(files, bands)
    considered = set(spread(range(total), _CONSIDERED))
    stretches = min(_STRETCHES, total)
    calibration, held_out = DiverseSampler(KEPT), DiverseSampler(KEPT)
    with Files("calibration", files, bands) as frames:
        for frame in frames:
            report("Choosing images", frame.index, total)
            if frame.index in considered:
                is_held_out = hold_out and (total - 1 - frame.index) * stretches // total % 4 == 0
                for canvas in _canvases(frame, framing, _CONSIDERED // len(considered)):
                    (held_out if is_held_out else calibration).offer(canvas)
    if not calibration.pictures or (hold_out and not held_out.pictures):
        raise InputError(
            "There are too few readable images to calibrate on some and check on others. "
            "Give --calib a folder of a hundred or so, or a video."
        )
    return CalibrationSet(calibration.pictures, held_out.pictures)


def _count_frames(files: list[Path], bands: Bands | None) -> int:
    def frames_in(path: Path) -> int:
        if is_still(path):
            return 1
        with Files(path.name, [path], bands) as video:
            return video.length or sum(1 for _ in video)

    return sum(map(frames_in, files))


def _canvases(frame: Frame, framing: Framing, most: int) -> Iterator[Image]:
    layout = framing.layout((frame.height, frame.width), still=frame.still)
    for view in spread(layout.views, most):
        if not isinstance(frame.pixels, Raster):
            assert not isinstance(frame.pixels, DeviceImage)
            yield letterbox(frame.pixels, view, layout.input_hw)
        elif (window := frame.pixels.read(view.source, (view.target[3], view.target[2]))) is not None:
            yield letterbox(window, replace(view, source=(0, 0, *view.target[2:])), layout.input_hw)
