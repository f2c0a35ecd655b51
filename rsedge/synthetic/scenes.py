"""Stills and fly-overs of imaginary towns."""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsedge.structures.pixels import Image
from rsedge.synthetic.pen import placement
from rsedge.synthetic.things import AIRPLANE, STORAGE_TANK, VEHICLE
from rsedge.synthetic.world import Rendering, Shot, make_world

ALL_CLASSES = (VEHICLE, STORAGE_TANK, AIRPLANE)


class Scene(NamedTuple):
    image: Image
    boxes: NDArray[np.float32]  # (N, 4) xyxy; every object is wholly in the image
    class_ids: NDArray[np.int32]  # NWPU VHR-10's


def render_scene(
    seed: int,
    hw: tuple[int, int] = (640, 640),
    *,
    objects: int | None = None,
    car_px: float | None = None,
    classes: Collection[int] = ALL_CLASSES,
) -> Scene:
    """A still with exactly `objects` objects. A car is about `car_px` long, or shorter if they would not fit."""
    rng = np.random.default_rng(seed)
    car_px = car_px or math.exp(rng.uniform(math.log(14), math.log(44)))
    angle = rng.normal(0, 0.05) + rng.integers(4) * math.pi / 2 if rng.random() < 0.5 else rng.uniform(0, 2 * math.pi)
    shot = Shot(0.0, placement(0, 0, angle))
    return Scene(*make_world(rng, [shot], hw, objects, car_px, classes).picture(shot)[:3])


class FlyOver:
    """A flight that pans, turns and climbs over exactly `objects` objects, some of them driving.

    Iterating gives each frame's (image, boxes, class_ids, track_ids). Each second it covers a fifth of a frame's width.
    """

    fps = 30

    def __init__(
        self,
        seed: int = 0,
        *,
        frames: int = 150,
        hw: tuple[int, int] = (720, 1280),
        objects: int | None = None,
        car_px: float = 40,
        classes: Collection[int] = ALL_CLASSES,
    ) -> None:
        rng = np.random.default_rng(seed)
        self.hw = hw
        phase = rng.uniform(0, 2 * math.pi)
        self.shots = [self._shot(index / self.fps, phase) for index in range(frames)]
        self.world = make_world(rng, self.shots, hw, objects, car_px, classes)

    def _shot(self, time: float, phase: float) -> Shot:
        height, width = self.hw
        x, y = 0.2 * width * time, 0.12 * height * math.sin(0.9 * time + phase)
        yaw, zoom = 0.35 * math.sin(0.6 * time + 2 * phase), 1 + 0.06 * math.sin(0.5 * time)
        return Shot(time, placement(width / 2, height / 2, yaw, zoom) @ placement(-x, -y))

    def __len__(self) -> int:
        return len(self.shots)

    def __getitem__(self, index: int) -> Rendering:
        return self.world.picture(self.shots[index])

    def __iter__(self) -> Iterator[Rendering]:
        return map(self.world.picture, self.shots)
