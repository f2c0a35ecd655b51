"""Painting all of a town that is not to be detected."""

from dataclasses import dataclass

import cv2
import numpy as np

from rsedge.structures.pixels import Image
from rsedge.synthetic.pen import CIRCLE, Colour, Pen, placement, rectangle, shaded
from rsedge.synthetic.town import BAY_LENGTH, BAY_WIDTH, KERB, ROAD_WIDTH, Block, Town

_CONCRETE = (160.0, 166.0, 168.0)
_GRASS = (66.0, 116.0, 92.0)
_LEAVES = (44.0, 84.0, 56.0)
_EARTH = (116.0, 140.0, 154.0)
_ROOFS = ((78.0, 96.0, 158.0), (128.0, 124.0, 122.0), (188.0, 188.0, 184.0), (84.0, 90.0, 104.0), (158.0, 134.0, 108.0))
_GRAINS = ((14.0, 9), (3.0, 6), (0.7, 5), (0.25, 6))  # the size of the blotches in metres, and their strength


def paint_ground(
    rng: np.random.Generator, town: Town, hw: tuple[int, int], pixels_per_metre: float, shadow: tuple[float, float]
) -> Image:
    """`shadow` is where the shadow of a point one metre up falls."""
    asphalt = shaded((100, 98, 96), rng.uniform(0.8, 1.35))
    image = np.empty((*hw, 3), np.uint8)
    cv2.rectangle(image, (0, 0), hw[::-1], asphalt, cv2.FILLED)
    painter = _Painter(rng, Pen(image, placement(0, 0, scale=pixels_per_metre)), asphalt, shadow)
    for block in town.blocks:
        painter.paint(block)
    grain = np.zeros((1, 1), np.float32)
    for size, strength in _GRAINS:
        cells = [int(side / max(1.5, size * pixels_per_metre)) + 2 for side in hw]
        grain = cv2.resize(grain, cells[::-1]) + (rng.random(cells, np.float32) * 2 - 1) * strength
    levels = cv2.resize(cv2.convertScaleAbs(grain, beta=128), hw[::-1])
    return np.asarray(cv2.multiply(image, cv2.merge([levels] * 3), scale=1 / 128))


@dataclass(frozen=True)
class _Painter:
    rng: np.random.Generator
    pen: Pen
    asphalt: Colour
    shadow: tuple[float, float]

    def paint(self, block: Block) -> None:
        self._centre_lines(block)
        self.pen.fill(rectangle(block.x1, block.y1, block.x2, block.y2), _CONCRETE)
        surface, furnish = {
            "car park": (self.asphalt, self._bays),
            "tank farm": (_EARTH, self._pipes),
            "apron": (_CONCRETE, self._slabs),
            "buildings": (_GRASS if self.rng.random() < 0.6 else _EARTH, self._buildings),
            "park": (_GRASS, self._trees),
        }[block.use]
        surface = shaded(surface, self.rng.uniform(0.88, 1.15))
        self.pen.fill(rectangle(block.x1 + KERB, block.y1 + KERB, block.x2 - KERB, block.y2 - KERB), surface)
        furnish(block, surface)

    def _centre_lines(self, block: Block) -> None:
        left, top, paint = block.x1 - ROAD_WIDTH / 2, block.y1 - ROAD_WIDTH / 2, shaded(self.asphalt, 1.8)
        for x in np.arange(block.x1 + 1, block.x2 - 3, 6):
            self.pen.line([(x, top), (x + 3, top)], paint)
        for y in np.arange(block.y1 + 1, block.y2 - 3, 6):
            self.pen.line([(left, y), (left, y + 3)], paint)

    def _bays(self, block: Block, surface: Colour) -> None:
        paint, columns = shaded(surface, self.rng.uniform(1.15, 1.7)), block.bay_columns()
        for y in block.bay_rows():
            for x in (columns[0] - BAY_WIDTH, *columns):
                self.pen.line([(x + BAY_WIDTH / 2, y - BAY_LENGTH / 2), (x + BAY_WIDTH / 2, y + BAY_LENGTH / 2)], paint)

    def _pipes(self, block: Block, surface: Colour) -> None:
        for y in self.rng.uniform(block.y1 + KERB, block.y2 - KERB, 4):
            self.pen.line([(block.x1 + KERB, y), (block.x2 - KERB, y)], shaded(surface, self.rng.uniform(0.7, 1.3)))

    def _slabs(self, block: Block, surface: Colour) -> None:
        for x, y in block.plots(6):
            self.pen.fill(rectangle(x - 3, y - 3, x + 3, y + 3), shaded(surface, self.rng.uniform(0.9, 1.0)))

    def _buildings(self, block: Block, surface: Colour) -> None:
        side = self.rng.uniform(13, 24)
        for x, y in block.plots(side):
            if self.rng.random() < 0.15:
                self._tree(x, y, surface)
                continue
            a, b = side * self.rng.uniform(0.27, 0.42, 2)
            walls, roof = rectangle(x - a, y - b, x + a, y + b), _ROOFS[self.rng.integers(len(_ROOFS))]
            for height in (1, 2):
                self.pen.fill(walls + np.multiply(self.shadow, height), shaded(surface, 0.5))
            self.pen.fill(walls, shaded(roof, 0.82))
            if self.rng.random() < 0.6:
                self.pen.fill([(x - a, y - b), (x + a, y - b), (x + a / 2, y), (x - a / 2, y)], shaded(roof, 1.1))
                self.pen.fill([(x - a, y - b), (x - a / 2, y), (x - a, y + b)], roof)
                continue
            self.pen.fill(rectangle(x - a + 0.5, y - b + 0.5, x + a - 0.5, y + b - 0.5), roof)
            for u, v in self.rng.uniform(-0.6, 0.5, (3, 2)) * (a, b) + (x, y):
                self.pen.fill(rectangle(u, v, u + 1.2, v + 1.0), shaded(roof, self.rng.uniform(0.5, 1.3)))

    def _trees(self, block: Block, surface: Colour) -> None:
        density = self.rng.uniform(0.2, 0.8)
        for x, y in block.plots(6.5):
            if self.rng.random() < density:
                self._tree(x + self.rng.uniform(-2, 2), y + self.rng.uniform(-2, 2), surface)

    def _tree(self, x: float, y: float, surface: Colour) -> None:
        radius, leaves = self.rng.uniform(1.6, 3.2), shaded(_LEAVES, self.rng.uniform(0.8, 1.25))
        crown = CIRCLE[::2] * self.rng.uniform(0.8, 1.05, (len(CIRCLE) // 2, 1)) * radius
        self.pen.fill(crown + np.add((x, y), np.multiply(self.shadow, 1.5)), shaded(surface, 0.5))
        self.pen.fill(np.add(crown, (x, y)), shaded(leaves, 0.8))
        for offset in self.rng.uniform(-0.5, 0.5, (7, 2)) * radius:
            self.pen.fill(crown * 0.33 + (x, y) + offset, shaded(leaves, self.rng.uniform(0.85, 1.35)))
