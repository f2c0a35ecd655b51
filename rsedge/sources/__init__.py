"""Where frames come from: files, cameras, network streams and GStreamer pipelines."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from rsedge.errors import InputError
from rsedge.sources.source import Link, Source

__all__ = ["Link", "Source", "open_source"]

_USB_CAMERA = re.compile(r"\d{1,3}")
_PIPELINE = re.compile(r"\s*\w+\s[^!]*!")
_ADDRESS = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*://")


def open_source(source: str | int | os.PathLike[str], *, bands: Sequence[int] | None = None) -> Source:
    """Open a file, folder, glob, camera number or device, stream address, SDP file or GStreamer pipeline."""
    from rsedge.sources.files import Files
    from rsedge.sources.finding import find_files

    if not isinstance(source, str | int | os.PathLike):
        kind = type(source).__name__
        raise InputError(f"A source is a path, an address or a camera's number, not {kind}. For arrays, use detect")
    text = str(source) if isinstance(source, int) else os.fspath(source)
    # Unlike Path.exists, this answers False for a pipeline that is too long to be a file name.
    exists = not isinstance(source, int) and os.path.exists(text)  # noqa: PTH110
    is_camera = Path(text).is_char_device() if exists else _USB_CAMERA.fullmatch(text)
    if is_camera or text.startswith("/dev/video"):
        from rsedge.sources.cameras import open_usb_camera

        return open_usb_camera(text if exists or "/" in text else f"/dev/video{text}")
    if (exists and text.lower().endswith(".sdp")) or (not exists and _ADDRESS.match(text)):
        from rsedge.sources.network import open_address

        return open_address(text)
    if not exists and _PIPELINE.match(text):
        from rsedge.sources.gstreamer import open_pipeline

        return open_pipeline(text)
    left_out: list[str] = []
    return Files(text, find_files(text, left_out.append), bands, left_out)
