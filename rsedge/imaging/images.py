"""Reading a still image, upright. Training, calibration and inference all come through here."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import BmpImagePlugin, ExifTags, JpegImagePlugin, PngImagePlugin, WebPImagePlugin
from PIL import Image as Pillow

from rsedge.errors import InputError
from rsedge.imaging.bands import Bands, to_image
from rsedge.imaging.raster import GeoTiff, is_tiff, read_tiff
from rsedge.structures.pixels import Image

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
MAX_PIXELS = 1 << 30  # 32,768 pixels square, and OpenCV's own limit. A TIFF may be larger: it is read in windows

_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
# Used in place of Pillow's open(), whose process-wide limit on pixels is below the size of a satellite scene.
_HEADER_READERS = (
    JpegImagePlugin.JpegImageFile,
    PngImagePlugin.PngImageFile,
    BmpImagePlugin.BmpImageFile,
    WebPImagePlugin.WebPImageFile,
)
# What each EXIF orientation asks for, in this order: transpose, mirror left to right, mirror top to bottom.
_TO_UPRIGHT = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


@dataclass(frozen=True)
class ImageHeader:
    """The upright size, and how the stored pixels become upright."""

    width: int
    height: int
    transposed: bool = False
    mirrored_x: bool = False
    mirrored_y: bool = False

    def upright_box(self, box: tuple[float, float, float, float]) -> tuple[float, float, float, float]:
        """Where a box that was drawn on the stored pixels lies in the upright image."""
        x1, y1, x2, y2 = (box[1], box[0], box[3], box[2]) if self.transposed else box
        x1, x2 = (self.width - x2, self.width - x1) if self.mirrored_x else (x1, x2)
        y1, y2 = (self.height - y2, self.height - y1) if self.mirrored_y else (y1, y2)
        return x1, y1, x2, y2


def read_header(path: str | Path) -> ImageHeader:
    """An image's upright size, without decoding it."""
    path = Path(path)
    with _open(path) as file:
        if is_tiff(path):
            height, width = GeoTiff(path).hw
            return ImageHeader(width, height)
        return _header(file, path)


def read_image(path: str | Path, bands: Bands | None = None) -> Image:
    """The upright image as 8-bit BGR. Deeper or wider data goes through the rule in `rsedge.imaging.bands`."""
    path = Path(path)
    with _open(path) as file:
        if is_tiff(path):
            return read_tiff(path, bands)
        header = _header(file, path)
        pixels_start = file.tell()
        file.seek(0)
        stored = _decode(file.read(), pixels_start)
    if stored is None:
        raise InputError(f"{path}: the image is damaged or cut short")
    pixels = cv2.transpose(stored) if header.transposed else stored
    if header.mirrored_x:
        pixels = cv2.flip(pixels, 1)
    if header.mirrored_y:
        pixels = cv2.flip(pixels, 0)
    if pixels.ndim == 3 and pixels.dtype == np.uint8 and bands is None:
        return np.asarray(pixels)
    return to_image(np.atleast_3d(pixels)[..., ::-1], bands, str(path))


def _decode(content: bytes, pixels_start: int) -> NDArray[Any] | None:
    if content.startswith(_JPEG_START) and content.rfind(_JPEG_END) < pixels_start:
        return None  # OpenCV 4 would make up the missing rows
    flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    try:
        return cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    except cv2.error:
        return None


def _open(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error


def _header(file: IO[bytes], path: Path) -> ImageHeader:
    for reader in _HEADER_READERS:
        file.seek(0)
        try:
            picture = reader(file)
        except (SyntaxError, OSError, ValueError):
            continue
        except Pillow.DecompressionBombError as error:  # WebP's reader applies Pillow's limit by itself
            raise InputError(f"{path}: too many pixels for a WebP image. Save it as a JPEG or a GeoTIFF") from error
        if picture.width * picture.height > MAX_PIXELS:
            raise InputError(
                f"{path}: {picture.width}x{picture.height} pixels is over the limit of {MAX_PIXELS:,}. "
                "Save it as a GeoTIFF"
            )
        turn = _TO_UPRIGHT.get(_orientation(picture), (False, False, False))
        width, height = picture.size[::-1] if turn[0] else picture.size
        return ImageHeader(width, height, *turn)
    raise InputError(f"{path}: not a JPEG, PNG, BMP, WebP or TIFF image, or its header is damaged")


def _orientation(picture: Pillow.Image) -> int:
    """The EXIF tag. Where the EXIF block is damaged the image counts as upright, as it does in viewers."""
    if "exif" not in picture.info:
        return 1
    exif = Pillow.Exif()
    try:
        exif.load(picture.info["exif"])
        return exif.get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, OSError, ValueError, struct.error):
        return 1
