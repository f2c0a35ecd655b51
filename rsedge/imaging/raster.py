"""TIFF files of any size, read a window at a time."""

import logging
import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsedge.errors import InputError, needs_extra
from rsedge.imaging.bands import Bands, Stretch, choose_bands, sample_size
from rsedge.imaging.frames import Raster
from rsedge.structures.pixels import Image

logger = logging.getLogger(__name__)

MAX_SIDE = 2**20
MAX_PIXELS = 2**36  # 262,144 pixels square
MAX_WHOLE_PIXELS = 2**28  # for a file that is read in one piece
_CACHE_BYTES = 256 * 2**20  # holds one row of tiles of a striped file: 8-bit colour up to 130,000 pixels wide
_OVERVIEW_SIDE = 4096
_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Left to itself, GDAL opens files beside the one named, of any format, and some formats point at servers.
_NO_OTHER_FILES = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR", "GDAL_PAM_ENABLED": "NO"}
# Its shortcut for shrinking JPEG blocks leaks kilobytes for each one that it reads (GDAL 3.10).
_NO_JPEG_SHORTCUT = {"GTIFF_IMPLICIT_JPEG_OVR": "NO"}

Window = tuple[int, int, int, int]  # x, y, width, height


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _MAGIC


def read_tiff(path: Path, bands: Bands | None = None) -> Image:
    """All of a TIFF, with the very pixels that its windows have."""
    raster = GeoTiff(path, bands)
    height, width = raster.hw
    if height * width > MAX_WHOLE_PIXELS:
        raise InputError(
            f"{path} is {width} x {height} pixels, over the limit of {MAX_WHOLE_PIXELS:,} for a picture that is held "
            "whole. Cut it into pieces. `rsedge run` takes it as it is."
        )
    return raster.whole(raster.hw)


class GeoTiff(Raster):
    """A TIFF, georeferenced or not, seen through the band rule. Any thread may read it. It closes when dropped."""

    def __init__(self, path: Path, bands: Bands | None = None) -> None:
        self.path = path
        self._lock = threading.RLock()
        with self._gdal():
            self._file = file = _open(path)
            _check_limits(file, path)
            self.hw: tuple[int, int] = (file.height, file.width)
            self.crs_wkt: str | None = file.crs.to_wkt() if file.crs and not file.transform.is_identity else None
            self.transform: tuple[float, ...] = file.transform.to_gdal()
            names = _band_names(file)
            self._bands = choose_bands(names, bands, str(path))
            self._palette = _palette(file) if names[0] == "palette" else None
            self._has_mask = any(flag.name == "per_dataset" for flag in file.mask_flag_enums[self._bands[0] - 1])
        if bands is None and len(names) > 3 and "red" not in names:
            _say_once_that_colours_are_assumed()

    def read(self, window: Window, hw: tuple[int, int] | None = None) -> Image | None:
        """The window (x, y, width, height), scaled to `hw` if given. None if it holds no data."""
        planes, valid = self._read_planes(window, hw or (window[3], window[2]))
        return self._colour(planes, valid) if valid is None or valid.any() else None

    def whole(self, hw: tuple[int, int]) -> Image:
        """All of it, at the size `hw`."""
        return self._colour(*self._read_planes((0, 0, self.hw[1], self.hw[0]), hw))

    def overview(self) -> Image:
        return self.whole(sample_size(self.hw, _OVERVIEW_SIDE))

    def _read_planes(self, window: Window, hw: tuple[int, int]) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
        """The blue, green and red planes, and which of their pixels hold data: None if all do."""
        x, y, width, height = window
        rows_columns = (y, y + height), (x, x + width)
        with self._gdal():
            planes = self._read_bands(window, hw)
            if self._has_mask:
                return planes, self._file.read_masks(self._bands[0], window=rows_columns, out_shape=hw) > 0
            nodata = self._file.nodata
        if planes.dtype.kind == "f":
            return planes, (np.isfinite(planes) & (planes != nodata if nodata is not None else True)).any(axis=0)
        return planes, None if nodata is None or not nodata.is_integer() else (planes != int(nodata)).any(axis=0)

    def _read_bands(self, window: Window, hw: tuple[int, int]) -> NDArray[Any]:
        """GDAL shrinks one band after another, so a window that outgrew its cache would be decoded once for each."""
        x, y, width, height = window
        planes = np.empty((3, *hw), self._file.dtypes[0])
        parts = min(hw[0], math.ceil(2 * width * height * self._file.count * planes.itemsize / _CACHE_BYTES))
        for top, bottom in pairwise(hw[0] * part // parts for part in range(parts + 1)):
            rows = y + height * top // hw[0], y + height * bottom // hw[0]
            self._file.read(self._bands, window=(rows, (x, x + width)), out=planes[:, top:bottom])
        return planes

    def _colour(self, planes: NDArray[Any], valid: NDArray[np.bool_] | None) -> Image:
        if self._palette is not None:
            return self._palette[planes[0]]
        if planes.dtype == np.uint8:  # nodata stays as it is: where that is 255, it is also every white roof
            return np.stack(list(planes), axis=-1)
        with self._lock:
            stretch = self._stretch
        image = stretch.apply(planes)
        if valid is not None:
            image[~valid] = 0
        return image

    @cached_property
    def _stretch(self) -> Stretch:
        return Stretch.measure(*self._read_planes((0, 0, self.hw[1], self.hw[0]), sample_size(self.hw)))

    @contextmanager
    def _gdal(self) -> Iterator[None]:
        """GDAL looks for other files as late as it can, so every call needs the settings."""
        with needs_extra("geo", f"Reading {self.path}"):
            import rasterio
            from rasterio.errors import CRSError, RasterioError
        try:
            with self._lock, rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES, **_NO_OTHER_FILES, **_NO_JPEG_SHORTCUT):
                yield
        except (RasterioError, CRSError, UnicodeDecodeError) as error:
            cause = " ".join(str(error.__cause__ or error).split())
            raise InputError(f"{self.path} is not a whole TIFF ({cause}). Copy or export it again.") from error


def _open(path: Path) -> Any:
    import rasterio

    # Only a file on disk passes, by its absolute path, which GDAL cannot take for an address or a special name.
    on_disk = str(path.resolve(strict=True))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        file = rasterio.open(on_disk, driver="GTiff", GEOREF_SOURCES="INTERNAL")
    if file.tags(ns="OVERVIEWS"):
        raise InputError(
            f"{path} names another file as its overviews, which rsedge does not follow. "
            "Make a copy that stands alone: gdal_translate -of COG"
        )
    return file


def _check_limits(file: Any, path: Path) -> None:
    if max(file.shape) > MAX_SIDE or file.height * file.width > MAX_PIXELS:
        raise InputError(
            f"{path} is {file.width} x {file.height} pixels, over the limit of {MAX_SIDE:,} a side and "
            f"{MAX_PIXELS:,} in all. Cut it into pieces."
        )
    if file.dtypes[0].startswith("complex"):
        raise InputError(f"{path} holds complex numbers. Convert it to amplitudes.")
    rows, columns = file.block_shapes[0]
    bands_in_block = 1 if file.profile.get("interleave") == "band" else file.count
    if rows * columns * bands_in_block * np.dtype(file.dtypes[0]).itemsize > _CACHE_BYTES:
        raise InputError(
            f"{path} is stored in blocks of {columns} x {rows} pixels, too large to read in parts. "
            "Store it in tiles: gdal_translate -of COG"
        )


def _band_names(file: Any) -> list[str]:
    """What each band shows. Writers mark the first three as red, green and blue unasked, so descriptions come first."""
    described = [(description or "").strip().lower() for description in file.descriptions]
    return described if {"red", "green", "blue"} <= set(described) else [kind.name for kind in file.colorinterp]


def _palette(file: Any) -> NDArray[np.uint8]:
    colours = file.colormap(1)
    indices = range(np.iinfo(file.dtypes[0]).max + 1)
    return np.array([colours.get(index, (0, 0, 0))[2::-1] for index in indices], np.uint8)


@cache
def _say_once_that_colours_are_assumed() -> None:
    logger.info("Bands 1, 2 and 3 are taken as red, green and blue. Many satellites need --bands 3,2,1.")
