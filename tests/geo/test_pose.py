import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixtures.geotags import HOVER, expected_lat_lon, metres_between
from rsedge import Pose
from rsedge.errors import InputError
from rsedge.geo.pose import Camera

HW = (1080, 1920)


@pytest.mark.parametrize("pitch", [-90, -45])
@pytest.mark.parametrize(
    ("lat", "lon"), [(53.9, 27.6), (48.1, -121.7), (-20.3, 149), (-34.2, -58.9), (0, 0), (-16.8, 180), (89.9995, 10)]
)
@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    point=st.tuples(st.floats(0, HW[1]), st.floats(0, HW[0])),
    height=st.floats(1, 500),
    yaw=st.floats(-180, 360),
    roll=st.floats(-15, 15),
    fov=st.floats(5, 84),
)
def test_positions_match_an_independent_calculation(lat, lon, pitch, point, height, yaw, roll, fov):
    fields = {"lat": lat, "lon": lon, "height": height, "yaw": yaw, "pitch": pitch, "roll": roll, "fov": fov}

    found = Pose(**fields).lat_lon([point], HW)[0]

    assert metres_between(found, expected_lat_lon(point, HW, **fields)) < 0.01


def test_looking_down_and_heading_east_puts_east_at_the_top_and_south_at_the_right():
    pose = Pose(lat=0, lon=0, height=100, yaw=90, pitch=-90, fov=90)

    top, right = pose.lat_lon([(500, 0), (1000, 500)], (1000, 1000))

    assert top == pytest.approx((0, 100 / 111_319.5), abs=1e-8)
    assert right == pytest.approx((-100 / 110_574.3, 0), abs=1e-8)


@pytest.mark.filterwarnings("error")
def test_a_ray_at_or_above_the_horizon_has_no_position():
    pose = Pose(**HOVER | {"pitch": 0}, fov=80)

    found = pose.lat_lon([(960, 0), (960, 540), (960, 545), (960, 600)], HW)

    assert np.isnan(found[:3]).all() and np.isfinite(found[3]).all()
    assert pose.lat_lon([], HW).shape == (0, 2)


@pytest.mark.parametrize(("name", "value"), [("lat", 149), ("height", 0), ("yaw", math.nan), ("fov", 180)])
def test_an_impossible_pose_is_refused(name, value):
    with pytest.raises(InputError, match=f"{name} is {value}"):
        Pose(**HOVER | {"fov": 80, name: value})


@pytest.mark.parametrize("options", [{"height": -3}, {"fov": math.inf}, {"gps_order": "xy"}])
def test_impossible_camera_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Camera(**options)
