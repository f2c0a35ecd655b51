"""The plan of an imaginary town: blocks between roads, and the places in them where an object could stand."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from rsedge.synthetic.pen import Colour, shaded
from rsedge.synthetic.things import AIRPLANE, CAR_LENGTH, STORAGE_TANK, VEHICLE, SceneObject

ROAD_WIDTH = 8.0  # metres, like every length here
KERB = 1.5
BAY_WIDTH, BAY_LENGTH, AISLE = 2.55, 5.2, 6.0

_USES = {VEHICLE: ("car park", 0.44), STORAGE_TANK: ("tank farm", 0.12), AIRPLANE: ("apron", 0.08)}
_SCENERY = (("buildings", 0.2), ("park", 0.16))
_PAINTS: list[Colour] = [
    *[(236, 236, 234)] * 4,
    *[(184, 180, 176)] * 3,
    *[(112, 106, 102)] * 2,
    *[(44, 40, 38)] * 3,
    *[(44, 42, 172), (46, 38, 116), (150, 88, 44), (92, 54, 36), (190, 160, 120), (150, 176, 190), (60, 186, 220)],
]


@dataclass(frozen=True)
class Block:
    use: str
    x1: float
    y1: float
    x2: float
    y2: float

    def bay_rows(self) -> list[float]:
        """The middles of the rows of parking bays, which come back to back between aisles."""
        pairs = np.arange(self.y1 + KERB + BAY_LENGTH / 2, self.y2, 2 * BAY_LENGTH + AISLE)
        rows = (y for first in pairs for y in (first, first + BAY_LENGTH + AISLE))
        return [float(y) for y in rows if y + BAY_LENGTH / 2 + KERB <= self.y2]

    def bay_columns(self) -> list[float]:
        return [float(x) for x in np.arange(self.x1 + KERB + BAY_WIDTH, self.x2 - KERB - BAY_WIDTH / 2, BAY_WIDTH)]

    def plots(self, side: float) -> list[tuple[float, float]]:
        """The middles of as many squares as fit."""
        columns, rows = (
            (low + high) / 2 + (np.arange(count := int((high - low - 2 * KERB) / side)) - (count - 1) / 2) * side
            for low, high in ((self.x1, self.x2), (self.y1, self.y2))
        )
        return list(product(columns.tolist(), rows.tolist()))


@dataclass(frozen=True)
class Town:
    roads_x: list[float]  # the middles of the roads that run along y
    roads_y: list[float]
    blocks: list[Block]
    things: list[SceneObject]  # one in every place; none touches another


def plan_town(rng: np.random.Generator, width: float, height: float, classes: Collection[int]) -> Town:
    roads_x, roads_y = _roads(rng, width), _roads(rng, height)
    uses, shares = zip(*[_USES[class_id] for class_id in classes], *_SCENERY, strict=True)
    half = ROAD_WIDTH / 2
    blocks = [
        Block(str(rng.choice(uses, p=np.divide(shares, sum(shares)))), x1 + half, y1 + half, x2 - half, y2 - half)
        for (x1, x2), (y1, y2) in product(pairwise(roads_x), pairwise(roads_y))
    ]
    fillers = {"car park": _parked_cars, "tank farm": _tanks, "apron": _airplanes}
    things = [thing for block in blocks if block.use in fillers for thing in fillers[block.use](rng, block)]
    if VEHICLE in classes:
        things += _traffic(rng, roads_y, width)
    return Town(roads_x, roads_y, blocks, things)


def _roads(rng: np.random.Generator, extent: float) -> list[float]:
    roads = [-rng.uniform(0, 35)]
    while roads[-1] < extent:
        roads.append(roads[-1] + rng.uniform(42, 64))
    return roads


def _car(rng: np.random.Generator, x: float, y: float, heading: float, speed: float = 0.0) -> SceneObject:
    paint = shaded(_PAINTS[rng.integers(len(_PAINTS))], rng.uniform(0.88, 1.06))
    return SceneObject(VEHICLE, x, y, heading, CAR_LENGTH * rng.uniform(0.88, 1.08), paint, rng.random(), speed)


def _parked_cars(rng: np.random.Generator, block: Block) -> Iterator[SceneObject]:
    for y, x in product(block.bay_rows(), block.bay_columns()):
        heading = math.copysign(math.pi / 2, rng.random() - 0.5) + rng.uniform(-0.04, 0.04)
        yield _car(rng, x + rng.uniform(-0.15, 0.15), y + rng.uniform(-0.2, 0.2), heading)


def _traffic(rng: np.random.Generator, roads_y: list[float], width: float) -> Iterator[SceneObject]:
    """Traffic keeps to the roads along x, and each lane to one speed, so that no two cars ever meet."""
    for y, direction in product(roads_y, (1, -1)):
        x, speed = rng.uniform(0, 20), rng.uniform(4, 9)
        while x < width:
            yield _car(rng, x, y + direction * ROAD_WIDTH / 4, 0 if direction > 0 else math.pi, speed)
            x += 7 + rng.exponential(22)


def _tanks(rng: np.random.Generator, block: Block) -> Iterator[SceneObject]:
    side, style, heading = rng.uniform(8, 17), rng.random(), rng.uniform(0, 2 * math.pi)
    for x, y in block.plots(side):
        paint = shaded((226, 230, 232), rng.uniform(0.8, 1.05))
        yield SceneObject(STORAGE_TANK, x, y, heading, side * rng.uniform(0.72, 0.84), paint, style)


def _airplanes(rng: np.random.Generator, block: Block) -> Iterator[SceneObject]:
    side, heading = rng.uniform(15, 24), rng.uniform(0, 2 * math.pi)
    for x, y in block.plots(side):
        paint = shaded((244, 243, 240), rng.uniform(0.92, 1.04))
        yield SceneObject(
            AIRPLANE, x, y, heading + rng.normal(0, 0.15), side * rng.uniform(0.75, 0.88), paint, rng.random()
        )
