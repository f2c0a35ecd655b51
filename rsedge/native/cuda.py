"""The binding of plugins/include/rsedge_cuda.h.

Device addresses and streams are plain integers, so the memory may come from pycuda, torch or CuPy. Work is queued in
the calling thread's current CUDA context, and nothing here waits for it.
"""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import POINTER, Structure, c_char_p, c_int32, c_size_t, c_void_p
from functools import cache

import numpy as np
from numpy.typing import NDArray

from rsedge.errors import DeviceError
from rsedge.native import find_library
from rsedge.native.structs import (
    ImageDescriptor,
    NmsInputs,
    NmsOutputs,
    NmsParams,
    ResultBlock,
    pack_nms_params,
    pack_picture,
    pack_views,
)
from rsedge.structures.suppression import Suppression

__all__ = [
    "Graph",
    "ImageDescriptor",
    "ResultBlock",
    "cuda_major",
    "letterbox",
    "nms",
    "pack_pictures",
    "pack_views",
    "workspace_bytes",
]


class _Tensor(Structure):
    _fields_ = (("values", c_void_p), *((name, c_int32) for name in ("pictures", "views", "width", "height", "half")))


_ARGUMENTS = {
    "letterbox": (c_void_p, c_void_p, POINTER(_Tensor), c_void_p),
    "select": (POINTER(NmsInputs), POINTER(NmsParams), POINTER(NmsOutputs), c_void_p, c_size_t, c_void_p),
    "begin_capture": (c_void_p,),
    "end_capture": (c_void_p, POINTER(c_void_p)),
    "launch_graph": (c_void_p, c_void_p),
    "destroy_graph": (c_void_p,),
}


@cache
def _library() -> ctypes.CDLL:
    path = find_library("cuda")
    if path is None:
        raise DeviceError("rsedge was installed without its CUDA kernels. Put nvcc on PATH and install it again.")
    library = ctypes.CDLL(str(path))
    for name, arguments in _ARGUMENTS.items():
        function = getattr(library, f"rsedge_cuda_{name}")
        function.argtypes, function.restype = arguments, c_char_p
    library.rsedge_cuda_workspace_bytes.argtypes = c_int32, c_int32
    library.rsedge_cuda_workspace_bytes.restype = c_size_t
    return library


def _call(name: str, *arguments: object) -> None:
    if problem := getattr(_library(), f"rsedge_cuda_{name}")(*arguments):
        raise DeviceError(f"The GPU could not {name.replace('_', ' ')}: {problem.decode()}.")


def cuda_major() -> int:
    """That of the toolkit which compiled the kernels."""
    return int(_library().rsedge_cuda_version()) // 1000


def pack_pictures(pictures: Sequence[ImageDescriptor]) -> NDArray[np.uint8]:
    """The bytes of an `rsedge_picture` array, to be copied to the device."""
    return np.frombuffer(bytearray().join(map(pack_picture, pictures)), np.uint8)


def letterbox(
    pictures: int, views: int, tensor: int, shape: tuple[int, int, int, int], stream: int, *, half: bool = False
) -> None:
    """Fill `tensor` with every view of every picture. `shape` is (pictures, views, height, width).

    `pictures` and `views` are the device addresses of what `pack_pictures` and `pack_views` gave.
    """
    picture_count, view_count, height, width = shape
    _call("letterbox", pictures, views, _Tensor(tensor, picture_count, view_count, width, height, half), stream)


def workspace_bytes(pictures: int, boxes_per_picture: int) -> int:
    return int(_library().rsedge_cuda_workspace_bytes(pictures, boxes_per_picture))


def nms(
    boxes: int,
    scores: int,
    shape: tuple[int, int, int, int],
    suppression: Suppression,
    *,
    results: int,
    workspace: int,
    stream: int,
    views: int | None = None,
    source_hw: tuple[int, int] = (0, 0),
    class_ids: int | None = None,
) -> None:
    """`rsedge.ops.nms.apply_nms` for a batch. `shape` is that of the FP32 scores: (pictures, views, boxes, classes).

    `results` has the bytes of `ResultBlock(pictures, suppression.max_detections)`, which also reads them back, and
    `workspace` has `workspace_bytes(pictures, views * boxes)`. Without `views`, boxes are neither mapped nor clipped.
    """
    pictures, view_count, boxes_per_view, _ = shape
    predictions = NmsInputs(boxes, scores, class_ids, views, *shape, source_hw[1], source_hw[0])
    outputs = ResultBlock(pictures, suppression.max_detections).outputs(results)
    size = workspace_bytes(pictures, view_count * boxes_per_view)
    _call("select", predictions, pack_nms_params(suppression), outputs, workspace, size, stream)


class Graph:
    """The work that `enqueue()` queues on `stream`, recorded without running it, to be replayed with one launch."""

    def __init__(self, stream: int, enqueue: Callable[[], object]) -> None:
        self._handle = c_void_p()
        _call("begin_capture", stream)
        try:
            enqueue()
        except BaseException:
            with suppress(DeviceError):  # the stream is of no use until its capture has ended
                _call("end_capture", stream, self._handle)
                self.close()
            raise
        _call("end_capture", stream, self._handle)

    def launch(self, stream: int) -> None:
        _call("launch_graph", self._handle, stream)

    def close(self) -> None:
        """Safe to call twice."""
        handle, self._handle = self._handle, c_void_p()
        if handle:
            _call("destroy_graph", handle)
