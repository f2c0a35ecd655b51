"""Where one recorded value casts doubt on another, and which option settles it."""

from collections.abc import Iterable
from dataclasses import dataclass

from rsedge.errors import InputError
from rsedge.geo.pose import Camera

MAX_YAW_FROM_NOSE = 20  # degrees, for a gimbal whose yaw reads exactly 0
_NADIR_TOLERANCE = 10


@dataclass(frozen=True)
class Doubt:
    reason: str  # a sentence
    advice: str  # what the user can give, as a sentence without its full stop
    settled_by: tuple[str, ...] = ()  # any one of these fields of `Camera`
    may_be_right: bool = True  # so that --trust-tags settles it too


UNRECORDED_GIMBAL = Doubt(
    "All its gimbal angles are 0, which some aircraft write however the camera points.",
    "Supply --pitch, which is -90 for straight down",
    ("pitch",),
)
UNRECORDED_YAW = Doubt(
    "Its gimbal's yaw is exactly 0 while the aircraft points elsewhere, so it may not have been recorded.",
    "Supply --yaw aircraft, or --yaw with an angle",
    ("yaw", "yaw_from_aircraft"),
)


def may_be_turned(reason: str, pitch: float) -> Doubt:
    """Seen from straight above, a turn of the picture is a change of yaw. Otherwise it is one of roll."""
    if abs(pitch + 90) <= _NADIR_TOLERANCE:
        return Doubt(reason, "Supply --yaw, the direction of the picture's top", ("yaw", "roll"))
    return Doubt(reason, "Supply --roll, which is 0 if the sky is towards the picture's top", ("roll",))


def settle(doubts: Iterable[Doubt], camera: Camera) -> None:
    """Raise for the first doubt that the user has not settled."""
    given = {name for name, value in vars(camera).items() if value is not None and value is not False}
    for doubt in doubts:
        if not (camera.trust_tags and doubt.may_be_right) and given.isdisjoint(doubt.settled_by):
            trust = ", or --trust-tags if the tags still hold" if doubt.may_be_right else ""
            raise InputError(f"{doubt.reason} {doubt.advice}{trust}.")
