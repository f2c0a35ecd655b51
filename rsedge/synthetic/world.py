"""A town with its objects, and pictures of it with their exact boxes."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from rsedge.errors import InputError
from rsedge.structures.boxes import areas
from rsedge.structures.pixels import Image
from rsedge.synthetic.ground import paint_ground
from rsedge.synthetic.pen import Pen, Transform, moved, placement, rectangle
from rsedge.synthetic.things import CAR_LENGTH, SceneObject
from rsedge.synthetic.town import plan_town

_MIN_CAR_PX = 4.0
_PLANS_PER_SCALE = 4
_MOMENTS_CHECKED = 24
_SHADOW_LIGHT = 130  # of 255


class Shot(NamedTuple):
    """Where the camera is at one moment."""

    time: float  # seconds
    view: Transform  # from the pixels of a map, in which the flight is laid out, to those of the picture


class Rendering(NamedTuple):
    image: Image
    boxes: NDArray[np.float32]  # xyxy, clipped, of the objects that are at least half in view
    class_ids: NDArray[np.int32]
    track_ids: NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class World:
    hw: tuple[int, int]  # of its pictures
    ground: Image
    origin: Transform  # from the ground's pixels to the map's
    pixels_per_metre: float
    things: list[SceneObject]
    shadow: tuple[float, float]

    def picture(self, shot: Shot) -> Rendering:
        from_ground = shot.view @ self.origin
        between_centres = placement(-0.5, -0.5) @ from_ground @ placement(0.5, 0.5)
        image = np.asarray(cv2.warpAffine(self.ground, between_centres[:2], self.hw[::-1]), np.uint8)
        view = from_ground @ placement(0, 0, scale=self.pixels_per_metre)
        boxes = _boxes(self.things, shot.time, view)
        clipped = np.clip(boxes, 0, self.hw[::-1] * 2)
        in_view = areas(clipped) / areas(boxes)
        self._draw([self.things[i] for i in np.flatnonzero(in_view)], shot.time, Pen(image, view))
        ids = np.flatnonzero(in_view >= 0.5)
        class_ids = np.array([self.things[i].class_id for i in ids], np.int32)
        return Rendering(
            np.asarray(cv2.GaussianBlur(image, (3, 3), 0.55)), clipped[ids].astype(np.float32), class_ids, ids
        )

    def _draw(self, things: list[SceneObject], time: float, pen: Pen) -> None:
        light = Pen(np.full_like(pen.image, 255), pen.transform)
        for thing in things:
            height = thing.kind.height * thing.length
            shade = light.at(thing.placement(time, (self.shadow[0] * height, self.shadow[1] * height)))
            for part in thing.kind.parts:
                shade.fill(part, (_SHADOW_LIGHT + 12, _SHADOW_LIGHT + 4, _SHADOW_LIGHT))
        cv2.multiply(pen.image, light.image, pen.image, scale=1 / 255)
        for thing in things:
            thing.kind.draw(pen.at(thing.placement(time)), thing)


def make_world(
    rng: np.random.Generator,
    shots: Sequence[Shot],
    hw: tuple[int, int],
    objects: int | None,
    car_px: float,
    classes: Collection[int],
) -> World:
    """A world whose every object is wholly in view in one of the shots. Cars shrink until `objects` objects fit."""
    corners = np.concatenate([moved(rectangle(0, 0, hw[1], hw[0]), np.linalg.inv(shot.view)) for shot in shots])
    left, top = np.floor(corners.min(axis=0)) - 2
    width, height = np.ceil(corners.max(axis=0) - (left, top)).astype(int) + 2
    origin = placement(left, top)
    checked = shots[:: max(1, len(shots) // _MOMENTS_CHECKED)]
    while car_px >= _MIN_CAR_PX:
        scale = car_px / CAR_LENGTH
        for _ in range(_PLANS_PER_SCALE):
            town = plan_town(rng, width / scale, height / scale, classes)
            places = _wholly_seen(town.things, checked, origin @ placement(0, 0, scale=scale), hw)
            count = max(1, round(len(places) * rng.uniform(0.35, 0.95))) if objects is None else objects
            if count <= len(places):
                things = [places[i] for i in np.sort(rng.choice(len(places), count, replace=False))]
                sun, reach = rng.uniform(0, 2 * math.pi), rng.uniform(0.25, 0.8)
                shadow = reach * math.cos(sun), reach * math.sin(sun)
                return World(hw, paint_ground(rng, town, (height, width), scale, shadow), origin, scale, things, shadow)
        car_px *= 0.88
    raise InputError(
        f"{objects or 1} objects do not fit into {hw[1]}x{hw[0]} pixels. Ask for fewer, or a larger picture"
    )


def _wholly_seen(
    things: list[SceneObject], shots: Sequence[Shot], to_map: Transform, hw: tuple[int, int]
) -> list[SceneObject]:
    seen = np.zeros(len(things), np.bool_)
    for shot in shots:
        boxes = _boxes(things, shot.time, shot.view @ to_map)
        seen |= (boxes[:, :2] >= 0).all(axis=1) & (boxes[:, 2:] <= hw[::-1]).all(axis=1)
    return [things[i] for i in np.flatnonzero(seen)]


def _boxes(things: list[SceneObject], time: float, view: Transform) -> NDArray[np.float64]:
    boxes = np.empty((len(things), 4))
    for class_id in {thing.class_id for thing in things}:
        members = [i for i, thing in enumerate(things) if thing.class_id == class_id]
        transforms = view @ np.array([things[i].placement(time) for i in members])
        outlines = transforms[:, :2, :2] @ np.concatenate(things[members[0]].kind.parts).T + transforms[:, :2, 2:]
        boxes[members] = np.hstack([outlines.min(axis=2), outlines.max(axis=2)])
    return boxes
