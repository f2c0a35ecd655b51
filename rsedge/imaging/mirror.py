"""Pictures with left and right exchanged."""

import cv2
import numpy as np

from rsedge.imaging.frames import Raster
from rsedge.structures.pixels import Image, Yuv420, map_planes


def mirrored(pixels: Image | Yuv420 | Raster, width: int) -> Image | Yuv420 | Raster:
    return _MirroredRaster(pixels, width) if isinstance(pixels, Raster) else map_planes(_flip, pixels)


def _flip(image: Image) -> Image:
    return np.asarray(cv2.flip(image, 1))


class _MirroredRaster(Raster):
    def __init__(self, raster: Raster, width: int) -> None:
        self._raster, self._width = raster, width

    def read(self, window: tuple[int, int, int, int], hw: tuple[int, int] | None = None) -> Image | None:
        x, y, width, height = window
        image = self._raster.read((self._width - x - width, y, width, height), hw)
        return None if image is None else _flip(image)

    def overview(self) -> Image:
        return _flip(self._raster.overview())
