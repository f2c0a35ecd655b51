"""The objects that a detector should find, as seen from above. Each is one unit long and heads along x."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rsedge.datasets.line_formats import NWPU_CLASSES
from rsedge.synthetic.pen import CIRCLE, Colour, Pen, Points, Transform, mirrored, placement, rectangle, shaded

AIRPLANE, STORAGE_TANK, VEHICLE = (NWPU_CLASSES.index(name) for name in ("airplane", "storage tank", "vehicle"))
CAR_LENGTH = 4.4  # metres

_GLASS = (52.0, 42.0, 34.0)
_CAR = mirrored([(0.5, 0.09), (0.475, 0.165), (0.39, 0.205), (-0.41, 0.205), (-0.48, 0.17), (-0.5, 0.1)])
_FUSELAGE = mirrored([(0.5, 0.008), (0.46, 0.035), (0.39, 0.052), (-0.27, 0.052), (-0.5, 0.012)])
_WINGS = mirrored([(0.17, 0.04), (-0.11, 0.47), (-0.16, 0.47), (-0.06, 0.17), (-0.06, 0.04)])
_TAIL = mirrored([(-0.35, 0.03), (-0.46, 0.18), (-0.5, 0.18), (-0.46, 0.02)])


@dataclass(frozen=True)
class SceneObject:
    class_id: int
    x: float  # metres
    y: float
    heading: float
    length: float
    colour: Colour
    style: float  # 0 to 1: picks among the looks of its kind
    speed: float = 0.0  # metres a second, along its heading

    def placement(self, time: float, offset: tuple[float, float] = (0.0, 0.0)) -> Transform:
        x, y = self.x + offset[0], self.y + offset[1]
        way = self.speed * time
        return placement(x + way * np.cos(self.heading), y + way * np.sin(self.heading), self.heading, self.length)

    @property
    def kind(self) -> "ObjectKind":
        return _KINDS[self.class_id]


@dataclass(frozen=True)
class ObjectKind:
    parts: tuple[Points, ...]  # the silhouette, which gives both the shadow and the true box
    height: float  # in lengths
    draw: Callable[[Pen, SceneObject], None]


def _draw_car(pen: Pen, car: SceneObject) -> None:
    pen.fill(_CAR, shaded(car.colour, 0.78))
    pen.fill(_CAR * (0.94, 0.76), car.colour)
    # A saloon, a hatchback, an estate car or a van: they differ in where the roof starts and ends.
    front, back = ((0.09, -0.21), (0.1, -0.32), (0.11, -0.39), (0.2, -0.45))[int(car.style**1.3 * 4)]
    rear = max(back - 0.12, -0.465)
    pen.fill(mirrored([(front + 0.16, 0.07), (front + 0.125, 0.165), (rear + 0.02, 0.155), (rear, 0.07)]), _GLASS)
    pen.fill(mirrored([(front + 0.01, 0.05), (front, 0.125), (back, 0.12)]), shaded(car.colour, 1.07))
    if car.style * 100 % 5 < 1:
        pen.fill(rectangle(front - 0.14, -0.08, front - 0.05, 0.08), _GLASS)


def _draw_tank(pen: Pen, tank: SceneObject) -> None:
    pen.fill(CIRCLE / 2, shaded(tank.colour, 0.82))
    if tank.style < 0.35:  # a floating roof, which lies in the shadow of the wall
        pen.fill(CIRCLE * 0.47, shaded(tank.colour, 0.35))
        pen.fill(CIRCLE * 0.435 + (0.035, 0), shaded(tank.colour, 0.88))
        pen.line(CIRCLE * 0.36 + (0.035, 0), shaded(tank.colour, 0.76), closed=True)
        pen.line([(0.03, 0), (0.2, 0.44)], shaded(tank.colour, 0.5))
        return
    for step in range(5):
        pen.fill(CIRCLE * (0.475 - 0.07 * step) - (0.045 * step, 0), shaded(tank.colour, 0.92 + 0.025 * step))
    pen.fill(CIRCLE * 0.025, shaded(tank.colour, 0.65))
    pen.line([(0, 0), (-0.1, 0.47)], shaded(tank.colour, 0.78))


def _draw_airplane(pen: Pen, airplane: SceneObject) -> None:
    for side in (-0.16, 0.16):
        pen.fill(rectangle(0.03, side - 0.024, 0.17, side + 0.024), shaded(airplane.colour, 0.8))
    pen.fill(_WINGS, shaded(airplane.colour, 0.8 + 0.15 * airplane.style))
    pen.fill(_TAIL, shaded(airplane.colour, 0.9))
    pen.fill(_FUSELAGE, shaded(airplane.colour, 0.9))
    pen.fill(_FUSELAGE * (0.98, 0.55), airplane.colour)
    pen.line([(0.43, -0.025), (0.445, 0), (0.43, 0.025)], _GLASS)
    pen.line([(-0.33, 0), (-0.49, 0)], (150, 80, 40) if airplane.style < 0.5 else (50, 50, 170))


_KINDS = {
    VEHICLE: ObjectKind((_CAR,), 0.2, _draw_car),
    STORAGE_TANK: ObjectKind((CIRCLE / 2,), 0.3, _draw_tank),
    AIRPLANE: ObjectKind((_FUSELAGE, _WINGS, _TAIL), 0.09, _draw_airplane),
}
