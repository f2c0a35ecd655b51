import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fixtures.flight import START, rotation
from rsedge.telemetry.boot_clock import BootClock
from rsedge.telemetry.rotations import from_angles, then, to_angles
from rsedge.telemetry.series import Attitudes, Positions, Series, position_fields
from rsedge.util.times import parse_moment

ANGLES = st.tuples(st.floats(-360, 360), st.floats(-180, 180) | st.sampled_from([-90, 90]), st.floats(-180, 180))


def filled(series, samples):
    for time, values in samples:
        series.add(time, values)
    return series


@given(ANGLES, ANGLES)
@example((30, 0, 0), (0, -90, 0))
def test_quaternions_turn_as_matrices_do(outer, inner):
    angles = to_angles(then(from_angles(*outer), from_angles(*inner)))

    np.testing.assert_allclose(rotation(*angles), rotation(*outer) @ rotation(*inner), atol=1e-5)


def test_straight_down_the_whole_turn_is_yaw():
    assert to_angles(from_angles(30, -90, 15)) == pytest.approx((45, -90, 0))


def test_paths_go_the_short_way_through_north_and_the_date_line():
    attitudes = filled(Attitudes(), [(0, from_angles(350, 0, 0)), (1, from_angles(20, 0, 0))])
    positions = filled(Positions(), [(0, (1, 179.9, 5, math.nan)), (1, (1, -179.7, 7, math.nan))])

    assert to_angles(attitudes.at(0.5))[0] == pytest.approx(5)
    assert position_fields(positions.at(0.5)) == pytest.approx({"lat": 1, "lon": -179.9, "height": 6})


def test_nothing_is_known_outside_the_samples_or_in_a_hole():
    series = filled(Series(), [(time, (time,)) for time in (0, 1, 5, 6, 5.5)])

    assert [series.at(time) for time in (-1, 0.5, 1, 3, 5, 7)] == [None, (0.5,), (1,), None, (5,), None]


def test_only_a_steady_motion_is_continued_and_not_for_long():
    steady, turning = (filled(Series(), [(n / 10, (f(n / 10),)) for n in range(4)]) for f in (abs, lambda t: 9 * t * t))

    assert steady.predicted(0.5) == pytest.approx((0.5,))
    assert steady.predicted(0.7) is None and turning.predicted(0.5) is None


def test_a_live_series_forgets():
    assert len(filled(Series(keep_s=10), ((n, (0,)) for n in range(1000))).times) <= 21


def test_a_clock_that_drifts_is_followed_through_bursts():
    clock, delays = BootClock(), np.random.default_rng(0).uniform(0, 0.5, 36_000)
    for tick, delay in enumerate(delays):
        clock.add(tick / 10, 1000 + tick / 10 * 1.0001 + delay)

    assert [clock.offset_at(time) for time in (1010, 4500)] == pytest.approx([1000, 1000.35], abs=0.01)


@pytest.mark.parametrize("text", ["2026-09-21T14:13:20Z", " 2026-09-21 16:13:20.0+02", "2026/09/21 08:43:20-0530"])
def test_moments(text):
    assert parse_moment(text) == START
