"""Packing all that the GPU must learn about a job into one block: the views, the pictures' places, and their pixels."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsedge.backends.tensorrt.memory import SharedBuffer, aligned
from rsedge.engines.gpu import Gpu, gpu_holding, wait_for_stream
from rsedge.errors import InputError
from rsedge.layout import Layout
from rsedge.native import cuda as kernels
from rsedge.native.structs import PICTURE
from rsedge.pixels import DevicePicture, Pixels, Yuv420

_DEFAULT_STREAM = 1  # CU_STREAM_LEGACY


class Staged(NamedTuple):
    """Where the letterbox finds its arguments on the GPU."""

    views: range  # the address of each
    records: int


def stage(pictures: Sequence[Pixels], layout: Layout, buffer: SharedBuffer) -> Staged:
    """Fill `buffer`, which is then ready to upload."""
    views = kernels.pack_views(layout)
    planes = [plane for picture in pictures for plane in _host_planes(picture)]
    sizes = [views.nbytes, len(pictures) * PICTURE.size, *(plane.nbytes for plane in planes)]
    records_start, *plane_starts, end = accumulate(map(aligned, sizes))
    buffer.reserve(end)

    addresses = (buffer.address + start for start in plane_starts)
    records = kernels.pack_pictures([_record(picture, layout.source_hw, addresses) for picture in pictures])
    for start, array in zip((0, records_start, *plane_starts), (views, records, *planes), strict=True):
        np.copyto(buffer.host[start : start + array.nbytes].reshape(array.shape), array)
    view_addresses = range(buffer.address, buffer.address + views.nbytes, views.nbytes // len(layout.views))
    return Staged(view_addresses, buffer.address + records_start)


def wait_until_readable(picture: DevicePicture, gpu: Gpu) -> None:
    """Reading another GPU's memory would spoil the CUDA context for the whole process, so that is refused first."""
    holder = gpu_holding(picture.pointer)
    if holder != gpu.index:
        place = "not in GPU memory" if holder is None else f"on GPU {holder}"
        raise InputError(f"The frame is {place}, and this Runtime is on GPU {gpu.index}. Move the frame there")
    # torch names no stream, and works on the default one unless it is told otherwise.
    wait_for_stream(picture.stream or _DEFAULT_STREAM)


def _host_planes(picture: Pixels) -> tuple[NDArray[np.uint8], ...]:
    if isinstance(picture, DevicePicture):
        return ()
    return (picture.y, picture.u, picture.v) if isinstance(picture, Yuv420) else (picture,)


def _record(picture: Pixels, hw: tuple[int, int], addresses: Iterator[int]) -> kernels.Picture:
    """What the letterbox needs to know of a picture. Each of its host planes takes the next of `addresses`."""
    if isinstance(picture, np.ndarray):
        return kernels.Picture("bgr", hw, (next(addresses),), (3 * hw[1],))
    colour = picture.bt709, picture.full_range
    if isinstance(picture, Yuv420):
        planes, pitches = zip(*((next(addresses), plane.shape[1]) for plane in _host_planes(picture)), strict=True)
        return kernels.Picture("i420", hw, planes, pitches, *colour)
    if picture.nv12:
        chroma = picture.pointer + hw[0] * picture.pitch
        return kernels.Picture("nv12", hw, (picture.pointer, chroma), (picture.pitch,) * 2, *colour)
    return kernels.Picture("bgr", hw, (picture.pointer,), (picture.pitch,))
