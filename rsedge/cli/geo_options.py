"""The options that supply what a position needs."""

import functools
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from rsedge.cli.options import with_options
from rsedge.util.times import parse_moment

if TYPE_CHECKING:
    from rsedge.geo.pose import Camera

_AIRCRAFT = "aircraft"
_CAMERA_OPTIONS = {
    "height": ("METRES", "The camera's height above the ground."),
    "yaw": ("DEGREES", "Where the camera points, clockwise from true north; or `aircraft`, for where its nose does."),
    "pitch": ("DEGREES", "The camera's tilt: 0 is level, -90 is straight down."),
    "roll": ("DEGREES", "The camera's roll, right side down. A gimbal holds it at 0."),
    "fov": ("DEGREES", "The field of view across the picture's width."),
}
_OF_EACH_CAMERA = (*_CAMERA_OPTIONS, "video_start", "mount", "delay", "gimbal", "aircraft")
_OF_ALL_CAMERAS = ("gps_order", "trust_tags", "takeoff")


class _Yaw(click.ParamType):
    name = "yaw"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return _AIRCRAFT if str(value).strip().lower() == _AIRCRAFT else click.FLOAT.convert(value, param, ctx)


_LOG_OPTIONS = (
    click.option(
        "--telemetry",
        multiple=True,
        metavar="FILE|ADDRESS",
        callback=lambda context, option, names: tuple(_telemetry(name) for name in names),
        help="Where poses come from: DJI subtitles, a .tlog or .csv log, or an autopilot at udpin:HOST:PORT or "
        "/dev/ttyTHS1.  [default: the .srt file of the same name, or the video's own subtitles or KLV]",
    ),
    click.option(
        "--video-start",
        multiple=True,
        metavar="TIME",
        callback=lambda context, option, texts: tuple(map(_moment, texts)),
        help="When the video's first frame was taken, as in 2026-09-21T14:13:20Z. It places the video in a log.",
    ),
    click.option(
        "--mount",
        multiple=True,
        metavar="YAW,PITCH,ROLL",
        callback=lambda context, option, texts: tuple(map(_mount, texts)),
        help="A fixed camera's angles from the airframe's nose: 0,-90,0 looks down. `none` is for one on a gimbal.",
    ),
    click.option(
        "--camera-delay",
        "delay",
        type=float,
        multiple=True,
        metavar="SECONDS",
        help="How long a frame takes from its exposure to this machine.",
    ),
    click.option(
        "--gimbal", type=click.IntRange(1, 6), metavar="N", multiple=True, help="Which of several MAVLink gimbals."
    ),
    click.option(
        "--aircraft", type=click.IntRange(1, 255), metavar="N", multiple=True, help="Which of several MAVLink systems."
    ),
)
_OPTIONS = (
    *(
        click.option(f"--{name}", type=_Yaw() if name == "yaw" else float, multiple=True, metavar=unit, help=text)
        for name, (unit, text) in _CAMERA_OPTIONS.items()
    ),
    click.option(
        "--gps-order",
        type=click.Choice(["lat-lon", "lon-lat"], case_sensitive=False),
        help="The order in the subtitles' GPS(a, b), where they do not show it.",
    ),
    click.option(
        "--takeoff",
        metavar="METRES|LAT,LON",
        callback=lambda context, option, text: _takeoff(text),
        help="For --dem: the take-off point's elevation, or its position.",
    ),
    click.option("--trust-tags", is_flag=True, help="Use the recorded angles, though other tags cast doubt on them."),
)


def geo_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a command, which receives `telemetry` and `cameras`: lists, with an item for each source."""

    @functools.wraps(command)
    def with_camera(**options: Any) -> None:
        count = len(options.get("source_names", [None]))
        shared = {name: options.pop(name) for name in _OF_ALL_CAMERAS}
        own = {name: for_each_source(name, options.pop(name), count) for name in ("telemetry", *_OF_EACH_CAMERA)}
        cameras = [_camera(shared | {name: own[name][index] for name in _OF_EACH_CAMERA}) for index in range(count)]
        command(cameras=cameras, telemetry=own["telemetry"], **options)

    return with_options(with_camera, *_LOG_OPTIONS, *_OPTIONS)


def camera_options(command: Callable[..., None]) -> Callable[..., None]:
    """Only the options that can hold for many flights. The command receives `camera`."""

    @functools.wraps(command)
    def with_camera(**options: Any) -> None:
        own = {name: for_each_source(name, options.pop(name), 1)[0] for name in _CAMERA_OPTIONS}
        command(camera=_camera(own | {name: options.pop(name) for name in _OF_ALL_CAMERAS}), **options)

    return with_options(with_camera, *_OPTIONS)


def for_each_source(name: str, values: tuple[Any, ...], count: int) -> list[Any]:
    """An option that is given once holds for every source."""
    if len(values) not in (0, 1, count):
        option = f"--{name.replace('_', '-').replace('delay', 'camera-delay')}"
        raise click.UsageError(f"{option} is given {len(values)} times. Give it once, or once for each --source.")
    return list(values) if len(values) == count else [values[0] if values else None] * count


def _telemetry(name: str) -> str:
    from rsedge.telemetry import is_link

    if not is_link(name):
        click.Path(exists=True, dir_okay=False).convert(name, None, None)
    return name


def _moment(text: str) -> datetime:
    if (moment := parse_moment(text)) is None or moment.tzinfo is None:
        raise click.BadParameter(
            "Give a date and a time with its zone, as in 2026-09-21T14:13:20.5Z or ...T16:13:20+02:00."
        )
    return moment


def _mount(text: str) -> tuple[float, ...] | None:
    return None if text.strip().lower() == "none" else tuple(map(click.FLOAT, text.split(",")))


def _takeoff(text: str | None) -> float | tuple[float, ...] | None:
    if text is None:
        return None
    numbers = tuple(map(click.FLOAT, text.split(",")))
    if len(numbers) > 2:
        raise click.BadParameter("Give one number of metres, or a latitude and a longitude.")
    return numbers if len(numbers) == 2 else numbers[0]


def _camera(known: dict[str, Any]) -> "Camera":
    from rsedge.geo.pose import Camera

    if known["yaw"] == _AIRCRAFT:
        known |= {"yaw": None, "yaw_from_aircraft": True}
    return Camera(**known)
