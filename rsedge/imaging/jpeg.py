"""Decoding a JPEG, and knowing whether all of it was there. OpenCV makes up what is missing, and does not say."""

import re
from contextlib import suppress

import numpy as np
import simplejpeg
from numpy.typing import NDArray

_DAMAGE = re.compile(r"Premature end|Corrupt JPEG data: (?!\d)|(?P<spare>\d+) extraneous bytes before marker 0xd[0-79]")
_MAX_SPARE_BYTES = 32  # some cameras leave a few after the picture


def decode_jpeg(content: bytes, *, grey: bool) -> tuple[NDArray[np.uint8] | None, bool]:
    """The stored pixels, or None if this decoder cannot give any, and whether it found them damaged."""
    colours = "GRAY" if grey else "BGR"
    try:
        pixels, damaged = simplejpeg.decode_jpeg(content, colours), False
    except ValueError as error:
        pixels, damaged = None, _is_damage(str(error), content)
        with suppress(ValueError):
            pixels = simplejpeg.decode_jpeg(content, colours, strict=False)
        damaged |= pixels is None and "marker" in str(error)
    return (pixels[..., 0] if grey and pixels is not None else pixels), damaged


def _is_damage(complaint: str, content: bytes) -> bool:
    if (found := _DAMAGE.search(complaint)) and found["spare"]:
        end, spare = content.rfind(b"\xff\xd9"), int(found["spare"])
        return spare > _MAX_SPARE_BYTES and bool(content[end - spare : end].strip(b"\0\xff"))  # or it is padding
    return found is not None
