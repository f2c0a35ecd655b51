"""Cutting views out of a picture on the CPU."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rsedge.errors import InputError
from rsedge.native import cpu
from rsedge.native.structs import ImageDescriptor
from rsedge.structures.layout import View, whole_view
from rsedge.structures.pixels import Image, Yuv420, size_of


def letterbox(picture: Image | Yuv420, view: View, input_hw: tuple[int, int]) -> Image:
    """One view of a picture, as an (h, w, 3) BGR canvas."""
    canvas = np.empty((*input_hw, 3), np.uint8)
    fill_canvas(canvas, picture, view)
    return canvas


def fill_canvas(canvas: NDArray[np.uint8], picture: Image | Yuv420, view: View) -> None:
    """Write every pixel of a packed BGR canvas: (h, w, 3), or (h/2, w/2, 12) for blocks of 2x2 pixels."""
    x, y, width, height = view.source
    if (height, width) != size_of(picture):
        picture, view = to_bgr(picture)[y : y + height, x : x + width], replace(view, source=(0, 0, width, height))
    if view.antialias and view.target[2:] != (width, height):
        from PIL import Image as Pillow

        picture = np.asarray(Pillow.fromarray(to_bgr(picture)).resize(view.target[2:], Pillow.Resampling.BILINEAR))
        view = replace(view, source=(0, 0, *view.target[2:]))
    described, _planes = _as_bgr(picture) if isinstance(picture, np.ndarray) else _as_yuv(picture)
    cpu.letterbox(described, view, canvas)


def to_bgr(picture: Image | Yuv420) -> Image:
    hw = size_of(picture)
    return letterbox(picture, whole_view(hw, hw), hw) if isinstance(picture, Yuv420) else picture


def to_tensor(canvases: NDArray[np.uint8]) -> NDArray[np.float32]:
    """(B, h, w, 3) BGR canvases as a model file takes them: (B, 3, h, w) RGB in 0..1."""
    return np.ascontiguousarray(canvases[..., ::-1].transpose(0, 3, 1, 2), np.float32) / np.float32(255)


def _as_bgr(image: Image) -> tuple[ImageDescriptor, object]:
    """Where the pixels lie, and what keeps them there."""
    hw = size_of(image)
    image = _with_steps(image, (*hw, 3), (3, 1))
    return ImageDescriptor("bgr", hw, (image.ctypes.data,), image.strides[:1]), image


def _as_yuv(frame: Yuv420) -> tuple[ImageDescriptor, object]:
    height, width = hw = size_of(frame)
    u, v, chroma_hw = frame.u, frame.v, ((height + 1) // 2, (width + 1) // 2)
    nv12 = _has_steps(u, (2,)) and u.strides == v.strides and u.ctypes.data + 1 == v.ctypes.data
    planes = [_with_steps(frame.y, hw, (1,)), *(_with_steps(each, chroma_hw, (1 + nv12,)) for each in (u, v))]
    addresses, pitches = zip(*((plane.ctypes.data, plane.strides[0]) for plane in planes), strict=True)
    return ImageDescriptor("nv12" if nv12 else "i420", hw, addresses, pitches, frame.bt709, frame.full_range), planes


def _with_steps(plane: NDArray[np.uint8], shape: tuple[int, ...], steps: tuple[int, ...]) -> NDArray[np.uint8]:
    """The plane if its strides within a row are `steps`, or else a packed copy. C++ will trust its shape."""
    if plane.shape != shape or plane.dtype != np.uint8:
        raise InputError(f"A frame's pixels must be uint8 of shape {shape}, not {plane.dtype} of shape {plane.shape}")
    return plane if _has_steps(plane, steps) else plane.copy()


def _has_steps(plane: NDArray[np.uint8], steps: tuple[int, ...]) -> bool:
    return plane.strides[1:] == steps and abs(plane.strides[0]) < 2**31  # a pitch has 32 bits
