"""Attitudes as quaternions (w, x, y, z), in aviation's axes: x forward, y right and z down, from north, east, down.

Plain floats, because numpy takes longer to start on four numbers than this takes to finish.
"""

import math
from collections.abc import Sequence
from typing import TypeAlias

from rsedge.geo.pose import right_way_up

Quaternion: TypeAlias = tuple[float, ...]


def from_angles(yaw: float, pitch: float, roll: float) -> Quaternion:
    """Degrees, turned in that order."""
    (cy, sy), (cp, sp), (cr, sr) = (
        (math.cos(a), math.sin(a)) for a in (math.radians(a) / 2 for a in (yaw, pitch, roll))
    )
    return (
        cy * cp * cr + sy * sp * sr,
        cy * cp * sr - sy * sp * cr,
        cy * sp * cr + sy * cp * sr,
        sy * cp * cr - cy * sp * sr,
    )


def to_angles(q: Sequence[float]) -> tuple[float, float, float]:
    """Yaw, pitch and roll, of a quaternion of any length. Straight down, where two of them are one, the roll is 0."""
    w, x, y, z = q
    # Half the sum and half the difference of yaw and roll stay well defined up to the poles.
    down, up = math.hypot(w - y, z + x), math.hypot(w + y, z - x)
    total, difference = math.atan2(z + x, w - y), math.atan2(z - x, w + y)
    if up < 1e-6 * down:
        difference = total
    angles = total + difference, 2 * math.atan2(up, down) - math.pi / 2, total - difference
    yaw, pitch, roll = (math.remainder(math.degrees(angle), 360) for angle in angles)
    return yaw, pitch, roll


def then(outer: Sequence[float], inner: Sequence[float]) -> Quaternion:
    """The attitude of something that is turned by `inner` on a carrier whose attitude is `outer`."""
    a, b, c, d = outer
    w, x, y, z = inner
    return (
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    )


def camera_angles(q: Sequence[float]) -> dict[str, float]:
    return dict(zip(("yaw", "pitch", "roll"), right_way_up(*to_angles(q)), strict=True))
