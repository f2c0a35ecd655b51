"""Reading a still image, upright. Training, calibration and inference all come through here."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import BmpImagePlugin, ExifTags, JpegImagePlugin, PngImagePlugin, WebPImagePlugin
from PIL import Image as Pillow

from rsedge.errors import InputError
from rsedge.imaging.bands import Bands, Mask, both, has_data, to_image
from rsedge.imaging.frames import Frame
from rsedge.imaging.jpeg import decode_jpeg
from rsedge.imaging.orientation import Orientation
from rsedge.imaging.raster import TAG_ERRORS, GeoTiff, is_tiff, read_tiff
from rsedge.imaging.sidecars import read_aux_xml
from rsedge.structures.pixels import Image

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff")
MAX_PIXELS = 1 << 30  # 32,768 pixels square, and OpenCV's own limit. A TIFF may be larger: it is read in windows

OnDamage: TypeAlias = Callable[[str], None] | None

# Used in place of Pillow's open(), whose process-wide limit on pixels is below the size of a satellite scene.
_HEADER_READERS = (
    JpegImagePlugin.JpegImageFile,
    PngImagePlugin.PngImageFile,
    BmpImagePlugin.BmpImageFile,
    WebPImagePlugin.WebPImageFile,
)
_UPRIGHT = Orientation()


@dataclass(frozen=True)
class ImageHeader:
    """The upright size, and how the stored pixels become upright."""

    width: int
    height: int
    orientation: Orientation = _UPRIGHT

    def upright_box(self, box: tuple[float, float, float, float]) -> tuple[float, float, float, float]:
        """Where a box that was drawn on the stored pixels lies in the upright image."""
        transposed, mirrored_x, mirrored_y = self.orientation
        x1, y1, x2, y2 = (box[1], box[0], box[3], box[2]) if transposed else box
        x1, x2 = (self.width - x2, self.width - x1) if mirrored_x else (x1, x2)
        y1, y2 = (self.height - y2, self.height - y1) if mirrored_y else (y1, y2)
        return x1, y1, x2, y2


def read_header(path: str | Path) -> ImageHeader:
    """An image's upright size, without decoding it."""
    path = Path(path)
    with _open(path) as file:
        if is_tiff(path):
            raster = GeoTiff(path)
            return ImageHeader(raster.hw[1], raster.hw[0], raster.orientation)
        return _header(open_picture(file, path))


def open_still(path: Path, index: int, name: str, bands: Bands | None = None, on_damage: OnDamage = None) -> Frame:
    """An image file as a frame. A TIFF is read only as it is detected, since it may be larger than the memory."""
    with _open(path):
        if is_tiff(path):
            raster = GeoTiff(path, bands)
            return Frame(index, 0.0, name, raster.hw[1], raster.hw[0], raster, still=True)
    image = read_image(path, bands, on_damage)
    return Frame(index, 0.0, name, image.shape[1], image.shape[0], image, still=True)


def is_animated(path: Path) -> bool:
    with _open(path) as file:
        return file.read(4) in (b"RIFF", b"\x89PNG") and getattr(open_picture(file, path), "is_animated", False)


def read_image(path: str | Path, bands: Bands | None = None, on_damage: OnDamage = None) -> Image:
    """The upright image as 8-bit BGR. Deeper or wider data goes through the rule in `rsedge.imaging.bands`.

    A damaged JPEG is an error, unless there is `on_damage` to tell. Then it gives what can be read.
    """
    path = Path(path)
    with _open(path) as file:
        if is_tiff(path):
            return read_tiff(path, bands)
        picture = open_picture(file, path)
        file.seek(0)
        stored, damaged = _decode(file.read(), picture)
    if stored is None or (damaged and on_damage is None):
        raise InputError(f"{path}: the image is damaged or cut short")
    if damaged and on_damage:
        on_damage(f"{path} is damaged or cut short, so part of its picture is missing or wrong")
    transposed, mirrored_x, mirrored_y = _header(picture).orientation
    pixels = cv2.transpose(stored) if transposed else stored
    if mirrored_x:
        pixels = cv2.flip(pixels, 1)
    if mirrored_y:
        pixels = cv2.flip(pixels, 0)
    if pixels.shape[2:] == (3,) and pixels.dtype == np.uint8 and bands is None:
        return np.asarray(pixels)
    colours = np.atleast_3d(pixels)[..., 2::-1]
    valid = _opaque(pixels, picture)
    if pixels.dtype != np.uint8:
        nodata = read_aux_xml(path).nodata
        planes = colours.transpose(2, 0, 1)
        valid = both(valid, has_data(planes, [nodata.get(band + 1) for band in range(len(planes))]))
    return to_image(colours, bands, str(path), valid)


def _opaque(pixels: NDArray[Any], picture: Pillow.Image) -> Mask:
    if pixels.shape[2:] == (4,):
        alpha = pixels[..., 3]
        return alpha > 0 if picture.format != "BMP" or alpha.any() else None  # in a BMP, it is often only padding
    key = picture.info.get("transparency")  # OpenCV makes alpha of this, unless the picture is grey
    return pixels != key if pixels.ndim == 2 and isinstance(key, int) else None


def _decode(content: bytes, picture: Pillow.Image) -> tuple[NDArray[Any] | None, bool]:
    """The stored pixels, and whether they are damaged."""
    pixels, damaged = None, False
    if picture.format == "JPEG":
        pixels, damaged = decode_jpeg(content, grey=picture.mode == "L")
    if pixels is not None and picture.mode != "CMYK":
        return pixels, damaged
    flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    try:
        buffer = np.frombuffer(content, np.uint8)
        return cv2.imdecode(buffer, cv2.IMREAD_UNCHANGED if picture.has_transparency_data else flags), damaged
    except cv2.error:
        return None, damaged


def _open(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error


def open_picture(file: IO[bytes], path: Path) -> Pillow.Image:
    """Any picture but a TIFF, with its header and tags read, and its pixels not."""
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
        return picture
    raise InputError(f"{path}: not a JPEG, PNG, BMP, WebP or TIFF image, or its header is damaged")


def _header(picture: Pillow.Image) -> ImageHeader:
    orientation = Orientation.from_exif(_orientation(picture))
    height, width = orientation.swapped((picture.height, picture.width))
    return ImageHeader(width, height, orientation)


def _orientation(picture: Pillow.Image) -> int:
    """The EXIF tag. Where the EXIF block is damaged the image counts as upright, as it does in viewers."""
    if "exif" not in picture.info:
        return 1
    exif = Pillow.Exif()
    try:
        exif.load(picture.info["exif"])
        return exif.get(ExifTags.Base.Orientation, 1)
    except TAG_ERRORS:
        return 1
