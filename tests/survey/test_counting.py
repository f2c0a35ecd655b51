"""Zones, lines and speeds, from the true boxes of rendered flights with a detector's faults added."""

from dataclasses import replace

import numpy as np
import pytest

from fixtures import surveys as flights
from fixtures.scoring_cases import found
from fixtures.tracks import frame_of, imperfect
from rsedge import Pose
from rsedge.errors import InputError
from rsedge.geo.view import CameraView
from rsedge.structures.detections import Detections
from rsedge.survey import Line, Survey, Zone
from rsedge.survey.surveyor import Surveyor
from rsedge.synthetic import render_scene
from rsedge.synthetic.pen import moved
from rsedge.tracking import Tracker

HW = (360, 640)
WATER = np.full((*HW, 3), 90, np.uint8)
ZONE, LINE = [(80, 40), (500, 30), (520, 320), (90, 330)], [(330, 0), (310, 360)]
SQUARE = Zone("square", [(200, 50), (300, 50), (300, 150), (200, 150)])
GATE = Line("gate", [(250, 50), (250, 150)])
NAMES = ("car", "van", "truck", *"3456789")
ABOVE = CameraView(Pose(lat=0, lon=0, height=64, yaw=90, pitch=-90, fov=90), HW)  # a pixel is 0.2 m


def car(x, y=100):
    return x - 10, y - 4, x + 10, y + 4


def over_water(frames, *marks, view=None, **survey):
    surveyor = Surveyor(Survey(zones=marks, **survey), Tracker(), NAMES)
    return [surveyor.follow(frame_of(WATER, index), each, view) for index, each in enumerate(frames)]


@pytest.fixture(scope="module")
def traffic():
    flight = flights.traffic(5, HW, car_px=16, seconds=8, fps=15)
    return flight, [flight.world.picture(shot) for shot in flight.shots]


@pytest.mark.parametrize("on_map", [False, True])
def test_counts_and_speeds_under_a_camera_that_pans_turns_and_climbs(traffic, on_map):
    (flight, pictures), rng = traffic, np.random.default_rng(0)
    to_world = np.linalg.inv(flight.view(flight.shots[0]))
    zone, line = (flights.lat_lon_of(moved(each, to_world))[:, ::-1] if on_map else each for each in (ZONE, LINE))
    surveyor = Surveyor(Survey(zones=[Zone("a", zone, on_map), Line("b", line, on_map)]), Tracker(), NAMES)
    speeds = []
    for index, (shot, picture) in enumerate(zip(flight.shots, pictures, strict=True)):
        view = CameraView(Pose(**flight.pose(shot, rng.normal(0, 0.3, 3)), fov=flights.FOV), HW)
        detections, things = imperfect(picture, rng)
        detections, tally, _ = surveyor.follow(frame_of(picture.image, 2 * index), detections, view)
        known = (things >= 0) & np.isfinite(detections.speed)
        speeds += zip(
            [flight.world.things[thing].speed for thing in things[known]], detections.speed[known], strict=True
        )

    (_, _, inside), (_, *crossings) = tally.totals()
    true_inside, *true_crossings = flight.true_counts(ZONE, LINE)
    true, measured = np.array(speeds).T
    assert true_inside > 50 and inside == pytest.approx(true_inside, rel=0.03)
    assert min(true_crossings) > 0 and crossings == true_crossings
    assert np.percentile(np.abs(measured[true > 0] / true[true > 0] - 1), 90) < 0.05
    assert (measured[true == 0] == 0).mean() > 0.98


def test_a_car_parked_on_a_line_never_crosses_it_and_one_on_a_border_is_on_its_usual_side():
    rng = np.random.default_rng(0)
    frames = (found(np.array([car(250), car(199, 70), car(201, 130)]) + rng.normal(0, 1.2, (3, 4))) for _ in range(300))

    tally = over_water(frames, SQUARE, GATE)[-1].tally

    assert tally.lines == {"gate": {"forward": {}, "backward": {}}}
    assert tally.zones["square"]["distinct"] == {"car": 2}


def test_there_and_back_is_one_object_with_two_stays_and_two_crossings():
    xs = [*range(150, 350, 2), *range(350, 150, -2)]

    results = over_water((found([car(x), car(x, 200)]) for x in xs), SQUARE, GATE)

    assert results[60].tally.lines["gate"] == {"forward": {"car": 1}, "backward": {}}
    assert results[60].tally.zones["square"]["inside"] == {"car": 1}
    assert results[60].detections.dwell_s == pytest.approx([35 / 30, np.nan], abs=0.05, nan_ok=True)
    assert results[-1].tally.lines["gate"] == {"forward": {"car": 1}, "backward": {"car": 1}}
    dwell_s = pytest.approx({"mean": 100 / 30, "max": 100 / 30}, abs=0.1)
    assert results[-1].tally.zones["square"] == {"distinct": {"car": 1}, "inside": {}, "dwell_s": dwell_s}


def test_a_crawl_over_a_line_is_a_crossing():
    tally = over_water((found(car(235 + index / 10)) for index in range(350)), GATE)[-1].tally

    assert tally.lines["gate"]["forward"] == {"car": 1}


def test_an_object_counts_under_its_likeliest_class_everywhere_even_after_it_has_gone():
    classes = [0] * 40 + [1, 2, 1] * 40
    frames = [found(car(210 + 2 * index), class_ids=each) for index, each in enumerate(classes)]

    tally = over_water(frames + [Detections.empty()] * 400, SQUARE, GATE)[-1].tally

    assert tally.distinct == tally.zones["square"]["distinct"] == tally.lines["gate"]["forward"] == {"van": 1}


def test_a_withdrawn_track_leaves_its_zone():
    results = over_water([found(car(250), 0.3)] * 10 + [Detections.empty()] * 30, SQUARE)

    assert results[9].tally.zones["square"]["distinct"] == {"car": 1}
    assert [each.withdrawn for each in results if each.withdrawn] == [(1,)]
    assert results[-1].tally.zones["square"]["distinct"] == results[-1].tally.distinct == {}


def test_size_speed_and_heading_are_in_metres_and_from_north():
    results = over_water((found([car(100 + 2 * index), car(400, 300)]) for index in range(60)), view=ABOVE)

    last = results[-1].detections
    assert np.isnan(results[5].detections.speed).all()
    assert last.size_m == pytest.approx(np.array([(4, 1.6)] * 2))
    assert last.speed == pytest.approx([12, 0], abs=0.01)
    assert last.heading == pytest.approx([180, np.nan], abs=0.1, nan_ok=True)


def test_objects_are_filtered_by_size_or_that_is_refused():
    frames = [found([car(100), (300, 300, 302, 303), (400, 100, 480, 120)])]

    assert over_water(frames, view=ABOVE, min_size_m=2, max_size_m=8)[0].detections.boxes.tolist() == [list(car(100))]
    with pytest.raises(InputError, match=r"scale .* is not known"):
        over_water(frames, min_size_m=2)


def test_zones_wait_during_a_cut_and_are_found_again(caplog):
    here, elsewhere = (render_scene(seed, HW, objects=150, car_px=20) for seed in (1, 2))
    back = here._replace(image=np.roll(here.image, 30, axis=1), boxes=here.boxes + np.array((30, 0, 30, 0)))
    surveyor = Surveyor(Survey(zones=[Zone("a", ZONE)]), Tracker(), NAMES)

    scenes = [here] * 5 + [elsewhere] * 20 + [back] * 20
    tallies = [surveyor.follow(frame_of(each.image, i), found(each.boxes), None).tally for i, each in enumerate(scenes)]

    first, during, last = (tallies[index].zones["a"] for index in (4, 24, -1))
    assert during == first | {"inside": {}} and "count nothing" in caplog.text
    assert last["inside"]["car"] == pytest.approx(first["inside"]["car"], abs=1)
    assert tallies[-1].frames_without_zones == 30


def test_a_maps_zones_need_positions():
    with pytest.raises(InputError, match="has no positions"):
        over_water([found(car(100))], replace(SQUARE, on_map=True))
