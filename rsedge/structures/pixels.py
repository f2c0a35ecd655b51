"""The forms in which a picture can reach a back end."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Image: TypeAlias = NDArray[np.uint8]  # (H, W, 3) BGR


@dataclass(frozen=True, eq=False)
class Yuv420:
    """An upright 8-bit frame as a decoder leaves it. Scaling it before converting colour saves most of the work."""

    y: NDArray[np.uint8]  # (H, W); rows may be padded
    u: NDArray[np.uint8]  # (H/2, W/2); H and W are even
    v: NDArray[np.uint8]
    bt709: bool = False  # BT.601 otherwise
    full_range: bool = False


@dataclass(frozen=True, eq=False)
class DeviceImage:
    """A frame that is in GPU memory already: packed BGR, or NV12 (H rows of luma, then H/2 rows of U and V)."""

    pointer: int
    hw: tuple[int, int]
    pitch: int  # bytes from one row to the next
    nv12: bool = False
    stream: int | None = None  # the stream that writes it, as `__cuda_array_interface__` gives it
    owner: object = None  # keeps the memory alive
    bt709: bool = False  # this and the next describe NV12, as in `Yuv420`
    full_range: bool = False
    chroma: int | None = None  # the address of NV12's U and V, if they do not follow the luma
    download: Callable[[], Yuv420] | None = None  # set for frames that rsedge itself decoded there


Pixels: TypeAlias = Image | Yuv420 | DeviceImage


def size_of(pixels: Pixels) -> tuple[int, int]:
    """Height and width."""
    if isinstance(pixels, DeviceImage):
        return pixels.hw
    height, width = (pixels.y if isinstance(pixels, Yuv420) else pixels).shape[:2]
    return height, width


def map_planes(change: Callable[[NDArray[np.uint8]], NDArray[np.uint8]], pixels: Image | Yuv420) -> Image | Yuv420:
    if isinstance(pixels, Yuv420):
        return replace(pixels, y=change(pixels.y), u=change(pixels.u), v=change(pixels.v))
    return change(pixels)
