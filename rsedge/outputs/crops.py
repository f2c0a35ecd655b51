"""A small picture of each object, from its best sighting."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from rsedge.imaging.frames import Frame, Raster
from rsedge.imaging.letterbox import to_bgr
from rsedge.outputs.finds import Catalogue, Find, check_tracked, merit
from rsedge.outputs.pictures import encode_image
from rsedge.outputs.result import Result
from rsedge.outputs.rewritten import RewrittenOutput
from rsedge.structures.pixels import Yuv420
from rsedge.util.claims import Claim

_CONTEXT = 1.6  # a crop's side, in lengths of its object
_MIN_SIDE = 32
_BETTER_BY = 0.05  # of score, to be worth another crop


def crop_jpeg(frame: Frame, box: Sequence[float], longest_side: int, quality: int = 90) -> bytes:
    """The square around a box, moved to lie inside the picture. It is never enlarged."""
    x1, y1, x2, y2 = box
    side = max(_MIN_SIDE, _CONTEXT * max(x2 - x1, y2 - y1))
    width, height = (min(2 * round(side / 2), limit) for limit in (frame.width, frame.height))
    x = 2 * (round(min(max((x1 + x2 - width) / 2, 0), frame.width - width)) // 2)
    y = 2 * (round(min(max((y1 + y2 - height) / 2, 0), frame.height - height)) // 2)
    pixels, rows, columns = frame.host_pixels, slice(y, y + height), slice(x, x + width)
    scale = min(1, longest_side / max(width * frame.pixel_aspect, height))
    size = max(1, round(width * scale * frame.pixel_aspect)), max(1, round(height * scale))
    if isinstance(pixels, Raster):
        read = pixels.read((x, y, width, height), (min(height, 2 * size[1]), min(width, 2 * size[0])))
        image = np.zeros((height, width, 3), np.uint8) if read is None else read
    elif isinstance(pixels, Yuv420):  # converting the whole frame would cost far more
        half = slice(y // 2, (y + height) // 2), slice(x // 2, (x + width) // 2)
        image = to_bgr(Yuv420(pixels.y[rows, columns], pixels.u[half], pixels.v[half], pixels.bt709, pixels.full_range))
    else:
        image = frame.image[rows, columns]
    return encode_image(np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA)), ".jpg", quality)


class BestCrops:
    """Says when a find has been seen enough better than in its last crop."""

    def __init__(self) -> None:
        self._merits: dict[int, tuple[bool, bool, float]] = {}

    def is_due(self, find: Find) -> bool:
        if find.best is not find.latest:
            return False
        is_placed, is_whole, score = merit(find.best)
        if (is_placed, is_whole, score - _BETTER_BY) <= self._merits.get(find.number, (False, False, -1)):
            return False
        self._merits[find.number] = is_placed, is_whole, score
        return True


class CropsOutput(RewrittenOutput):
    """`000012_car.jpg` shows track 12. A crop is renamed or removed as its track is."""

    _LONGEST_SIDE = 1024

    def __init__(self, folder: Path, claim: Claim) -> None:
        super().__init__(folder)
        self._claim = claim
        self._catalogue, self._best = Catalogue(), BestCrops()
        self._waiting: dict[Find, bytes] = {}
        self._paths: dict[Find, Path] = {}

    def take(self, result: Result) -> None:
        check_tracked(result, self.path)
        for find in filter(self._best.is_due, self._catalogue.update(result)):
            self._waiting[find] = crop_jpeg(result.frame, find.best["box"], self._LONGEST_SIDE)

    def snapshot(self, *, is_final: bool) -> Callable[[], None]:
        """Until the end, a withdrawn crop stays in memory, since its track may be counted again."""
        names = {find: f"{find.number:06}_{_plain(find.latest['class'])}.jpg" for find in self._catalogue.counted()}
        moved = [find for find, path in self._paths.items() if names.get(find) != path.name]
        for find in moved:
            if find not in self._waiting and self._paths[find].is_file():
                self._waiting[find] = self._paths[find].read_bytes()
        outdated = [self._paths.pop(find) for find in moved]
        fresh = {find: self._waiting.pop(find) for find in list(self._waiting) if find in names}
        self._paths |= {find: self.path / names[find] for find in fresh}

        def save() -> None:
            for path in outdated:
                path.unlink(missing_ok=True)
            for find, jpeg in fresh.items():
                with self._claim.member(path := self.path / names[find]):
                    path.write_bytes(jpeg)

        return save


def _plain(class_name: str) -> str:
    return re.sub(r"[^\w-]+", "-", class_name).strip("-")[:40] or "object"
