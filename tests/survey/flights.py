"""Rendered traffic and surveys, with each picture's true pose, and true counts that share nothing with rsedge's."""

import math

import numpy as np
import shapely

from rsedge.synthetic import VEHICLE
from rsedge.synthetic.pen import moved, placement
from rsedge.synthetic.world import Shot, make_world
from tests.geo.flights import WGS84

ORIGIN, FOV = (52.5, 13.4), 70.0


class Flight:
    """A world, whose x is east and whose y is south, and the shots of it."""

    def __init__(self, seed, shots, hw, car_px, objects=None):
        self.shots, self.hw = shots, hw
        self.world = make_world(np.random.default_rng(seed), shots, hw, objects, car_px, [VEHICLE])

    def view(self, shot):
        """From the world's metres to a picture's pixels."""
        return shot.view @ self.world.origin @ placement(0, 0, scale=self.world.pixels_per_metre)

    def places(self, time):
        return np.array([thing.placement(time)[:2, 2] for thing in self.world.things])

    def pose(self, shot, error=(0, 0, 0)):
        """`error` is in metres east and south, and degrees of yaw."""
        height, width = self.hw
        below, top = moved([(width / 2, height / 2), (width / 2, height / 2 - 1)], np.linalg.inv(self.view(shot)))
        lat, lon = lat_lon_of(below + error[:2])[0].tolist()
        return {
            "lat": lat,
            "lon": lon,
            "height": math.dist(below, top) * width / 2 / math.tan(math.radians(FOV / 2)),
            "yaw": math.degrees(math.atan2(top[0] - below[0], below[1] - top[1])) + error[2],
            "pitch": -90.0,
            "roll": 0.0,
        }

    def true_counts(self, zone, line):
        """The objects seen in a polygon, and those seen to cross a line each way. Both are in the first's pixels."""
        first, polygon = self.view(self.shots[0]), shapely.Polygon(zone)
        (x1, y1), (x2, y2) = line
        inside, crossings, before = set(), [0, 0], {}
        for shot in self.shots:
            places = self.places(shot.time)
            shown = moved(places, self.view(shot))
            for thing in np.flatnonzero(((shown > 0) & (shown < self.hw[::-1])).all(axis=1)):
                x, y = now = moved(places[thing], first)
                if shapely.contains_xy(polygon, x, y):
                    inside.add(thing)
                way = [before.get(thing, now), now]
                if math.dist(*way) and shapely.LineString(way).intersects(shapely.LineString(line)):
                    crossings[int((x2 - x1) * (y - y1) - (y2 - y1) * (x - x1) > 0)] += 1
                before[thing] = now
        return len(inside), *crossings


def lat_lon_of(places):
    east, south = np.reshape(places, (-1, 2)).T
    start = [np.full(len(east), degrees) for degrees in ORIGIN[::-1]]
    lon, lat, _ = WGS84.fwd(*map(list, (*start, np.degrees(np.arctan2(east, -south)), np.hypot(east, south))))
    return np.column_stack([lat, lon])


def _shot(time, hw, x, y, turn, zoom=1.0):
    return Shot(time, placement(hw[1] / 2, hw[0] / 2, turn, zoom) @ placement(-x, -y))


def traffic(seed, hw=(720, 1280), car_px=36, seconds=10, fps=30):
    """The camera swings by a fifth of the picture, turns by up to 25 degrees, and climbs by a fifth."""
    shots = [
        _shot(
            t,
            hw,
            0.2 * hw[1] * math.sin(0.5 * t),
            0.1 * hw[0] * math.sin(0.8 * t),
            0.44 * math.sin(0.35 * t),
            1 / (1 + 0.02 * t),
        )
        for t in np.arange(seconds * fps) / fps
    ]
    return Flight(seed, shots, hw, car_px)


def photo_survey(seed, hw=(720, 960), car_px=32, legs=4, photos=6):
    """Back and forth, with 75% overlap both ways. Nothing moves."""
    rng = np.random.default_rng(seed)
    shots = [
        _shot(
            0.0, hw, leg * hw[1] / 4, step * hw[0] / 4, math.pi * (leg % 2) + rng.normal(0, 0.03), rng.normal(1, 0.01)
        )
        for leg in range(legs)
        for step in range(photos)[:: 1 if leg % 2 else -1]
    ]
    return Flight(seed, shots, hw, car_px)


def video_survey(seed, hw=(360, 640), car_px=24, legs=3, length=4.0, step=0.04):
    """Back and forth with half the width in common, turning at each end. `length` and `step` are in picture heights."""
    poses = []
    for leg in range(legs):
        ys = np.arange(0, length, step)[:: 1 if leg % 2 else -1] * hw[0]
        poses += [(leg * hw[1] / 2, y, math.pi * leg) for y in ys]
        turning = np.linspace(0, 1, 30)[1:-1] if leg + 1 < legs else ()
        poses += [((leg + share) * hw[1] / 2, ys[-1], math.pi * (leg + share)) for share in turning]
    return Flight(seed, [_shot(0.0, hw, *pose) for pose in poses], hw, car_px)


def write_log(path, poses, fps):
    """DJI subtitles, with an entry for each frame."""

    def timecode(index):
        return f"00:{int(index / fps // 60):02}:{index / fps % 60:06.3f}".replace(".", ",")

    entry = (
        "[latitude: {lat:.7f}] [longitude: {lon:.7f}] [rel_alt: {height:.2f} abs_alt: 900.0] "
        "[gb_yaw: {yaw:.1f} gb_pitch: {pitch:.1f} gb_roll: {roll:.1f}]"
    )
    entries = (
        f"{i + 1}\n{timecode(i)} --> {timecode(i + 1)}\n{entry.format(**pose)}\n" for i, pose in enumerate(poses)
    )
    path.write_text("\n".join(entries))
