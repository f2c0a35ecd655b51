"""Packing all that the GPU must learn about a job into one block: the views, the pictures' places, and their pixels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsedge.cuda.context import Gpu, gpu_holding, wait_for_stream
from rsedge.cuda.memory import SharedBuffer, aligned
from rsedge.errors import InputError
from rsedge.imaging.letterbox import fill_canvas, to_bgr
from rsedge.native import cuda as kernels
from rsedge.native.structs import PICTURE, VIEW
from rsedge.structures.layout import Layout, View
from rsedge.structures.pixels import DeviceImage, Pixels, Yuv420

_DEFAULT_STREAM = 1  # CU_STREAM_LEGACY
_SHRINK_FROM = 8  # times the pixels that the network sees: 1080p has 9 at 640


class StagedBatch(NamedTuple):
    """Where the kernels find their arguments on the GPU."""

    views: int  # of the source, to which NMS maps boxes
    cuts: range  # the address of each view that the letterbox takes from the pictures as they were staged
    records: int


def stage(pictures: Sequence[Pixels], layout: Layout, buffer: SharedBuffer) -> StagedBatch:
    """Fill `buffer`, which is then ready to upload."""
    if layout.views[0].antialias:
        pictures = [_as_host_bgr(picture) for picture in pictures]
    shrunk = _shrunk_layout(layout) if all(isinstance(picture, np.ndarray) for picture in pictures) else None
    views, cuts = kernels.pack_views(layout), kernels.pack_views(shrunk or layout)
    planes = [plane for picture in pictures for plane in _host_planes(picture)]
    shapes = [(*shrunk.source_hw, 3) if shrunk else plane.shape for plane in planes]
    sizes = [views.nbytes, cuts.nbytes, len(pictures) * PICTURE.size, *map(math.prod, shapes)]
    cuts_start, records_start, *plane_starts, end = accumulate(map(aligned, sizes))
    buffer.reserve(end)

    addresses = (buffer.address + start for start in plane_starts)
    records = kernels.pack_pictures([_record(picture, (shrunk or layout).source_hw, addresses) for picture in pictures])
    for start, array in (0, views), (cuts_start, cuts), (records_start, records):
        buffer.host[start : start + array.nbytes] = array
    for start, shape, plane in zip(plane_starts, shapes, planes, strict=True):
        place = buffer.host[start : start + math.prod(shape)].reshape(shape)
        if shrunk:
            fill_canvas(place, plane, replace(layout.views[0], target=shrunk.views[0].source))
        else:
            np.copyto(place, plane)
    first_cut = buffer.address + cuts_start
    return StagedBatch(
        buffer.address, range(first_cut, first_cut + cuts.nbytes, VIEW.size), buffer.address + records_start
    )


def wait_until_readable(picture: DeviceImage, gpu: Gpu) -> None:
    """Reading another GPU's memory would spoil the CUDA context for the whole process, so that is refused first."""
    holder = gpu_holding(picture.pointer)
    if holder != gpu.index:
        place = "not in GPU memory" if holder is None else f"on GPU {holder}"
        raise InputError(f"The frame is {place}, and this Runtime is on GPU {gpu.index}. Move the frame there")
    # torch names no stream, and works on the default one unless it is told otherwise.
    wait_for_stream(picture.stream or _DEFAULT_STREAM)


def _shrunk_layout(layout: Layout) -> Layout | None:
    """That of a BGR picture which the CPU has scaled already, if that is quicker than copying and uploading it whole.

    The network gets the same pixels either way. YUV has half the bytes and more to scale, so it is left to the GPU.
    """
    _, _, width, height = target = layout.views[0].target
    pays = layout.views[0].antialias or math.prod(layout.source_hw) >= _SHRINK_FROM * width * height
    if len(layout.views) > 1 or not pays:
        return None
    return Layout((height, width), layout.input_hw, (View((0, 0, width, height), target),))


def _as_host_bgr(picture: Pixels) -> Pixels:
    """For a filter that only the CPU has. A caller's own frame in GPU memory stays there."""
    if isinstance(picture, DeviceImage):
        return to_bgr(picture.download()) if picture.download else picture
    return to_bgr(picture)


def _host_planes(picture: Pixels) -> tuple[NDArray[np.uint8], ...]:
    if isinstance(picture, DeviceImage):
        return ()
    return (picture.y, picture.u, picture.v) if isinstance(picture, Yuv420) else (picture,)


def _record(picture: Pixels, hw: tuple[int, int], addresses: Iterator[int]) -> kernels.ImageDescriptor:
    """What the letterbox needs to know of a picture. Each of its host planes takes the next of `addresses`."""
    if isinstance(picture, np.ndarray):
        return kernels.ImageDescriptor("bgr", hw, (next(addresses),), (3 * hw[1],))
    colour = picture.bt709, picture.full_range
    if isinstance(picture, Yuv420):
        planes, pitches = zip(*((next(addresses), plane.shape[1]) for plane in _host_planes(picture)), strict=True)
        return kernels.ImageDescriptor("i420", hw, planes, pitches, *colour)
    if picture.nv12:
        chroma = picture.chroma or picture.pointer + hw[0] * picture.pitch
        return kernels.ImageDescriptor("nv12", hw, (picture.pointer, chroma), (picture.pitch,) * 2, *colour)
    return kernels.ImageDescriptor("bgr", hw, (picture.pointer,), (picture.pitch,))
