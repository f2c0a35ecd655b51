import math
from datetime import timedelta

import numpy as np
import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from fixtures import flight
from fixtures.flight import START, packed, write_tlog
from rsedge.errors import InputError
from rsedge.geo.pose import Camera
from rsedge.geo.pose_source import NoPoseError
from tests.telemetry.checks import fields_of, pointing_error, worst_error_m

FORMS = (
    "vehicle frame",
    "earth frame",
    "old, locked",
    "old, following",
    "own clock",
    "orientation",
    "absolute",
    "status",
)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "a.TLOG"


def stamp(tick):
    return round((flight.BOOT_S + tick / 20) * 1000)


def test_a_flight_is_placed_within_half_a_metre(blobs, clip, log):
    assert worst_error_m(blobs.stream(clip, telemetry=write_tlog(log, 4), camera=Camera(video_start=START))) < 0.5


@pytest.mark.parametrize("form", FORMS)
def test_every_gimbal_message_and_yaw_frame(log, form):
    fields = fields_of(write_tlog(log, 2, form=form), 1.23, video_start=START)

    assert pointing_error(fields, 1.23) < 0.05
    assert [fields[name] for name in ("height", "altitude", "fov")] == pytest.approx([80, 492, 60])
    assert flight.errors_m([fields["lat"], fields["lon"]], flight.north_east(1.23)[None]) < 0.02


@pytest.mark.parametrize("mount", [(0, -90, 0), (90, -45, 10)])
def test_a_fixed_camera_banks_with_the_aircraft(log, mount):
    fields = fields_of(write_tlog(log, 2, form=None), 1.23, video_start=START, mount=mount)

    assert pointing_error(fields, 1.23, mount) < 0.05


def test_a_level_camera_can_follow_the_nose(log):
    fields = fields_of(write_tlog(log, 2, form=None), 1, video_start=START, pitch=-90, yaw_from_aircraft=True)

    assert fields["yaw"] % 360 == pytest.approx(flight.body(1)[0] % 360, abs=0.01) and "roll" not in fields


def test_the_cameras_delay_is_taken_off(log):
    assert pointing_error(fields_of(write_tlog(log, 2), 1.5, video_start=START, delay=0.5), 1.0) < 0.05


def test_the_satellites_time_is_used_where_the_ground_stations_is_wrong(log):
    def system_time(tick):
        unix_us = round((START.timestamp() + tick / 20) * 1e6) * (tick > 0)
        return [packed(mavlink.MAVLink_system_time_message(unix_us, stamp(tick)))]

    assert pointing_error(fields_of(write_tlog(log, 2, system_time, clock_error_s=7), 1, video_start=START), 1) < 0.05


def test_noise_unknown_values_and_a_gimbals_own_attitude_change_nothing(log):
    def junk(tick):
        later = stamp(tick) + 10 * (tick % 5 > 0)  # none arrives before its time
        return [
            packed(mavlink.MAVLink_attitude_message(later, 1, 1, 1, 0, 0, 0), component=154),
            packed(mavlink.MAVLink_global_position_int_message(later, 0, 0, 0, 0, 0, 0, 0, 0), v1=True),
            packed(mavlink.MAVLink_gimbal_device_attitude_status_message(0, 0, later, 32, [math.nan] * 4, 0, 0, 0, 0)),
            packed(flight.fov_status(later, math.nan)),
            packed(mavlink.MAVLink_attitude_message(later, 1, 1, 1, 0, 0, 0))[:-3] + b"bad" + bytes(tick % 7),
        ]

    clean = fields_of(write_tlog(log, 2), 1.23, video_start=START)

    assert fields_of(write_tlog(log, 2, junk), 1.23, video_start=START) == pytest.approx(clean, abs=1e-3)


@pytest.mark.parametrize("time", [2, 9], ids=["in a silence", "after the end"])
def test_a_stale_pose_is_no_pose(log, time):
    write_tlog(log, 0, ticks=[*range(20), *range(60, 80)])

    with pytest.raises(NoPoseError):
        fields_of(log, time, video_start=START)


def test_a_log_goes_on_after_a_reboot(log, monkeypatch):
    before = write_tlog(log, 0, ticks=range(-60, -20)).read_bytes()
    monkeypatch.setattr(flight, "BOOT_S", 5.0)
    log.write_bytes(before + write_tlog(log, 2).read_bytes())

    assert pointing_error(fields_of(log, 1, video_start=START), 1) < 0.05
    assert pointing_error(fields_of(log, 0, video_start=START - timedelta(seconds=2)), -2) < 0.05


def test_zoom_is_followed_where_it_is_reported_and_otherwise_ends_the_positions(log):
    write_tlog(
        log, 4, lambda tick: [packed(flight.fov_status(stamp(tick), 60 if tick < 20 else 20), 100)], with_fov=False
    )
    assert [fields_of(log, time, video_start=START)["fov"] for time in (0.5, 3)] == [60, 20]
    with pytest.raises(NoPoseError, match="leave --fov out"):
        fields_of(log, 3, video_start=START, fov=60)

    def level(tick):
        return [packed(mavlink.MAVLink_camera_settings_message(stamp(tick), 0, 50 * (tick > 20), math.nan), 100)]

    write_tlog(log, 4, level, with_fov=False)
    assert fields_of(log, 0.5, video_start=START, fov=55)["fov"] == 55
    with pytest.raises(NoPoseError, match="has zoomed"):
        fields_of(log, 3, video_start=START, fov=55)


def test_a_field_of_view_that_stays_while_the_lens_zooms_is_not_believed(log):
    def as_ardupilot(tick):
        level = mavlink.MAVLink_camera_settings_message(stamp(tick), 0, 50 * (20 < tick < 50), math.nan)
        return [packed(level)]

    write_tlog(log, 4, as_ardupilot)

    assert [fields_of(log, time, video_start=START)["fov"] for time in (0.5, 3.5)] == pytest.approx([flight.FOV] * 2)
    with pytest.raises(NoPoseError, match="has not followed"):
        fields_of(log, 2, video_start=START)


def test_of_two_gimbals_or_two_aircraft_none_is_guessed(log):
    write_tlog(log, 2, lambda tick: [packed(flight.gimbal_status(stamp(tick), 5, -30, 0, 64, device=2))])
    with pytest.raises(NoPoseError, match="--gimbal"):
        fields_of(log, 1, video_start=START)
    assert fields_of(log, 1, video_start=START, gimbal=2, fov=20)["pitch"] == pytest.approx(-30)

    write_tlog(log, 2, lambda tick: flight.messages_at(tick + 100, system=2))
    with pytest.raises(InputError, match=r"system 1 and 2\. Choose one with --aircraft"):
        fields_of(log, 1, video_start=START)
    assert pointing_error(fields_of(log, 1, video_start=START, aircraft=2), 6) < 0.05


@pytest.mark.parametrize(
    ("options", "camera", "message"),
    [
        ({}, {}, "runs from 2026-09-21T14:13:19Z to 2026-09-21T14:13:22Z. Give .* --video-start"),
        ({}, {"video_start": START + timedelta(hours=2)}, "Check its time zone"),
        ({"form": None}, {"video_start": START}, "Supply --mount"),
        ({"with_fov": False}, {"video_start": START}, "Supply --fov"),
    ],
)
def test_what_is_missing_is_named_at_once(log, options, camera, message):
    with pytest.raises(InputError, match=message):
        fields_of(write_tlog(log, 1, **options), 0, **camera)


@pytest.mark.parametrize("content", [b"", np.random.default_rng(0).bytes(50_000)], ids=["empty", "noise"])
def test_another_kind_of_file_is_refused(log, content):
    log.write_bytes(content)

    with pytest.raises(InputError, match=r"a\.TLOG"):
        fields_of(log, 0, video_start=START)
