"""Turning the arrays that an application holds into pictures, or refusing them by name."""

from typing import Any, Literal, TypeAlias, get_args

import cv2
import numpy as np

from rsedge.errors import InputError
from rsedge.imaging.steady_stretch import SteadyStretch
from rsedge.structures.pixels import DeviceImage, Pixels, Yuv420

PixelFormat: TypeAlias = Literal["bgr", "nv12", "nv12-bt709"]


def is_batch(images: object) -> bool:
    return isinstance(images, list | tuple) or len(getattr(images, "shape", ())) == 4


def as_pixels(image: Any, pixel_format: PixelFormat, stretch: SteadyStretch | None = None) -> Pixels:
    """16-bit data goes through the band rule: by itself, or as one frame of the video that `stretch` follows."""
    if pixel_format not in get_args(PixelFormat):
        raise InputError(f"pixel_format is {pixel_format!r}. Use one of {', '.join(get_args(PixelFormat))}")
    if hasattr(image, "__cuda_array_interface__"):
        return _on_device(image, pixel_format)
    if not isinstance(image, np.ndarray):
        kind = f"{type(image).__module__}.{type(image).__name__}".removeprefix("builtins.")
        raise InputError(
            f"An image must be a numpy array (uint8, BGR) or have __cuda_array_interface__, but this is {kind}. "
            "For a file or an address, use Runtime.stream"
        )
    if image.dtype.name == "uint16" and pixel_format == "bgr" and image.size:
        _channels_of(image)
        return (stretch or SteadyStretch()).apply(
            np.atleast_3d(image.astype(np.uint16, copy=False)).transpose(2, 0, 1)[:3]
        )
    _check_bytes(image.dtype, image.shape)
    return _as_bgr(image) if pixel_format == "bgr" else _as_yuv(image, bt709=pixel_format == "nv12-bt709")


def _check_bytes(dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    if dtype != np.uint8:
        raise InputError(
            f"An image must be uint8, or uint16 in host memory, but this is {dtype}. Scale it and convert it"
        )
    if 0 in shape:
        raise InputError(f"The image is empty: its shape is {shape}. Check that the frame was read")


def _channels_of(image: np.ndarray[Any, Any]) -> int:
    channels = 1 if image.ndim == 2 else image.shape[2] if image.ndim == 3 else 0
    if channels not in (1, 3, 4):
        raise InputError(
            f"An image's shape must be (height, width) or (height, width, 1, 3 or 4), but this is {image.shape}. "
            "Put the channels last"
        )
    return channels


def _as_bgr(image: np.ndarray[Any, Any]) -> Pixels:
    if (channels := _channels_of(image)) == 3:
        return image
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if channels == 1 else cv2.COLOR_BGRA2BGR))


def _nv12_size(shape: tuple[int, ...]) -> tuple[int, int]:
    if len(shape) < 2 or shape[2:] not in ((), (1,)) or shape[0] % 3 or shape[1] % 2:
        raise InputError(f"An NV12 frame's shape must be (height * 3 / 2, width), both sides even, but this is {shape}")
    return shape[0] * 2 // 3, shape[1]


def _as_yuv(frame: np.ndarray[Any, Any], *, bt709: bool) -> Yuv420:
    height, _ = _nv12_size(frame.shape)
    rows = frame.reshape(frame.shape[:2])
    return Yuv420(rows[:height], rows[height:, 0::2], rows[height:, 1::2], bt709=bt709)


def _on_device(frame: Any, pixel_format: PixelFormat) -> DeviceImage:
    interface = frame.__cuda_array_interface__
    shape = tuple(interface["shape"])
    _check_bytes(np.dtype(interface["typestr"]), shape)
    nv12 = pixel_format != "bgr"
    if not nv12 and shape[2:] != (3,):
        raise InputError(
            f"A BGR frame on the GPU must have the shape (height, width, 3), but this is {shape}. "
            "For NV12, pass pixel_format='nv12' or 'nv12-bt709'"
        )
    hw = _nv12_size(shape) if nv12 else shape[:2]
    pixel_bytes = 1 if nv12 else 3
    row_bytes = hw[1] * pixel_bytes
    pitch, *within_row = interface.get("strides") or (row_bytes, pixel_bytes, 1)
    if pitch < row_bytes or within_row[0] != pixel_bytes or (not nv12 and within_row[1] != 1):
        raise InputError(
            f"Each row of a frame on the GPU must be packed, but its strides are {(pitch, *within_row)}. "
            "Make it contiguous"
        )
    return DeviceImage(
        interface["data"][0], hw, pitch, nv12, interface.get("stream"), frame, bt709=pixel_format == "nv12-bt709"
    )
