"""The structs of plugins/include/rsedge.h, which the CPU and the CUDA library share."""

import struct
from ctypes import Structure, c_float, c_int32, c_void_p
from functools import lru_cache
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsedge.structures.detections import Detections
from rsedge.structures.layout import Layout, View
from rsedge.structures.suppression import METHODS, OVERLAPS, Suppression

FORMATS = ("bgr", "nv12", "i420")

PICTURE = struct.Struct("3P8i")
VIEW = struct.Struct("8i5f")
CANVAS = struct.Struct("P3i0P")


class ImageDescriptor(NamedTuple):
    """Where an 8-bit picture lies in memory. BGR has one plane, NV12 two and I420 three."""

    format: Literal["bgr", "nv12", "i420"]
    hw: tuple[int, int]
    planes: tuple[int, ...]  # addresses
    pitches: tuple[int, ...]  # bytes from one row to the next
    bt709: bool = False
    full_range: bool = False


class NmsParams(Structure):
    _fields_ = (
        ("method", c_int32),
        ("overlap", c_int32),
        ("min_score", c_float),
        ("sigma", c_float),
        ("threshold", c_float),
        ("max_detections", c_int32),
        ("class_agnostic", c_int32),
    )


class NmsInputs(Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("boxes", "scores", "class_ids", "views")),
        *((name, c_int32) for name in ("pictures", "view_count", "boxes_per_view", "classes", "width", "height")),
    )


class NmsOutputs(Structure):
    _fields_ = tuple((name, c_void_p) for name in ("counts", "boxes", "scores", "class_ids", "indices", "truncated"))


class ResultBlock:
    """All the arrays of an `rsedge_detections` in one piece of memory, so that one copy fetches them from a GPU."""

    def __init__(self, pictures: int, rows: int) -> None:
        """`rows` is max_detections."""
        self.pictures, self.rows = pictures, rows
        words = (pictures, 4 * pictures * rows, *[pictures * rows] * 3, pictures)  # of each field of `NmsOutputs`
        *self._starts, self.nbytes = accumulate((4 * count for count in words), initial=0)

    def outputs(self, address: int) -> NmsOutputs:
        return NmsOutputs(*[address + start for start in self._starts])

    def read(self, block: NDArray[Any]) -> list[Detections]:
        """Each picture's detections, copied out of a host array that holds the block."""
        _, boxes, scores, class_ids, _, truncated = self._starts
        found = []
        for picture in range(self.pictures):
            count, before = _word(block, 4 * picture), 4 * picture * self.rows
            found.append(
                Detections(
                    np.ndarray((count, 4), np.float32, block, boxes + 4 * before).copy(),
                    np.ndarray(count, np.float32, block, scores + before).copy(),
                    np.ndarray(count, np.int32, block, class_ids + before).copy(),
                    bool(_word(block, truncated + 4 * picture)),
                )
            )
        return found

    def indices(self, block: NDArray[Any], picture: int) -> NDArray[np.int32]:
        """Which predictions a picture's detections came from."""
        return np.ndarray(_word(block, 4 * picture), np.int32, block, self._starts[4] + 4 * picture * self.rows).copy()


def _word(block: NDArray[Any], offset: int) -> int:
    return int(struct.unpack_from("i", block.data, offset)[0])


def pack_nms_params(suppression: Suppression) -> NmsParams:
    # Rounded down, so that an FP32 overlap exceeds it exactly when it exceeds the number that the user gave.
    threshold = np.float32(suppression.threshold)
    if float(threshold) > suppression.threshold:
        threshold = np.nextafter(threshold, np.float32(0))
    return NmsParams(
        METHODS.index(suppression.method),
        OVERLAPS.index(suppression.overlap),
        suppression.min_score,
        suppression.sigma,
        threshold,
        suppression.max_detections,
        bool(suppression.class_agnostic),
    )


def pack_picture(picture: ImageDescriptor) -> bytes:
    form, (height, width), planes, pitches, *colour = picture
    return PICTURE.pack(*(*planes, 0, 0)[:3], *(*pitches, 0, 0)[:3], FORMATS.index(form), width, height, *colour)


def pack_view(view: View) -> bytes:
    return VIEW.pack(*view.source, *view.target, *view.bounds, view.min_side)


@lru_cache(maxsize=64)
def pack_views(layout: Layout) -> NDArray[np.uint8]:
    """The bytes of a layout's `rsedge_view` array. Callers share them, and must not write to them."""
    return np.frombuffer(bytearray().join(map(pack_view, layout.views)), np.uint8)
