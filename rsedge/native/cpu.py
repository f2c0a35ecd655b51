"""The binding of plugins/include/rsedge.h. ctypes releases the GIL during the call."""

import ctypes
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rsedge.errors import InputError, RsedgeError
from rsedge.native import find_library
from rsedge.native.structs import (
    CANVAS,
    ImageDescriptor,
    NmsInputs,
    NmsOutputs,
    NmsParams,
    ResultBlock,
    pack_picture,
    pack_view,
    pack_views,
)
from rsedge.structures.layout import Layout, View


def library_path() -> Path:
    if path := find_library("cpu"):
        return path
    raise RsedgeError("rsedge's C++ library has not been built. In rsedge's folder, run: pip install .")


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(library_path()))
    library.rsedge_select.argtypes = [ctypes.POINTER(struct) for struct in (NmsInputs, NmsParams, NmsOutputs)]
    for function in (library.rsedge_select, library.rsedge_letterbox, library.rsedge_instructions):
        function.restype = ctypes.c_char_p
    return library


def instructions() -> str:
    """The set of instructions that the library uses on this processor."""
    return _library().rsedge_instructions().decode()


def letterbox(picture: ImageDescriptor, view: View, canvas: NDArray[np.uint8]) -> None:
    """Fill a packed canvas of (h, w, 3), or of (h/2, w/2, 12)."""
    rows, columns, depth = canvas.shape
    side = {3: 1, 12: 2}[depth]
    described = CANVAS.pack(canvas.ctypes.data, side * columns, side * rows, side > 1)
    if problem := _library().rsedge_letterbox(pack_picture(picture), pack_view(view), described):
        raise InputError(f"Cannot scale a picture of {picture.hw[1]}x{picture.hw[0]}: {problem.decode()}.")


class NmsPlan:
    """`rsedge_select` for pictures of one layout, in any number of threads. What they share is packed once."""

    def __init__(self, layout: Layout | None, rule: NmsParams) -> None:
        self._views = None if layout is None else pack_views(layout)
        self._views_address = None if self._views is None else self._views.ctypes.data
        self._size = (0, 0) if layout is None else layout.source_hw[::-1]
        self._rule = rule
        self.results = ResultBlock(1, rule.max_detections)

    def run(
        self, boxes: NDArray[np.float32], scores: NDArray[np.float32], class_ids: NDArray[np.int32] | None
    ) -> NDArray[np.uint8]:
        """The block that `results` reads, from contiguous (V, N, 4), (V, N, C) and (V, N) arrays."""
        inputs = boxes.ctypes.data, scores.ctypes.data, None if class_ids is None else class_ids.ctypes.data
        predictions = NmsInputs(*inputs, self._views_address, 1, *scores.shape, *self._size)
        block = np.empty(self.results.nbytes, np.uint8)
        if problem := _library().rsedge_select(predictions, self._rule, self.results.outputs(block.ctypes.data)):
            raise InputError(f"Cannot select boxes: {problem.decode()}.")
        return block
