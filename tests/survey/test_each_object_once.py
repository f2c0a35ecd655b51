import cv2
import numpy as np
import pytest

from fixtures import surveys as flights
from fixtures.scoring_cases import found
from fixtures.tracks import frame_of, imperfect
from rsedge import Pose
from rsedge.geo.view import CameraView
from rsedge.survey import Survey
from rsedge.survey.surveyor import Surveyor
from rsedge.tracking import Tracker

NAMES = tuple("0123456789")


def surveyed(flight, errors, *, still, spoil=lambda index, image: image):
    """The last tally, and the true objects that each counted id was given to."""
    surveyor, rng, things = Surveyor(Survey(), Tracker(), NAMES), np.random.default_rng(0), {}
    for index, shot in enumerate(flight.shots):
        picture = flight.world.picture(shot)
        view = (
            None if errors is None else CameraView(Pose(**flight.pose(shot, errors[index]), fov=flights.FOV), flight.hw)
        )
        frame = frame_of(spoil(index, picture.image), index, f"{index}.jpg" if still else "a.mp4", still)
        detections, true_ids = imperfect(picture, rng)
        real = true_ids >= 0
        detections, tally, withdrawn = surveyor.follow(frame, detections[real], view)
        for track in withdrawn:
            things.pop(track, None)
        for track, thing in zip(detections.track_ids.tolist(), true_ids[real].tolist(), strict=True):
            things.setdefault(track, set()).add(thing)
    things.pop(-1, None)
    return tally, things


@pytest.fixture(scope="module")
def photos():
    return flights.photo_survey(3, (300, 400), car_px=18, legs=3, photos=3)


@pytest.mark.parametrize("has_poses", [True, False])
def test_photos_with_75_percent_overlap_and_3_metres_of_error(photos, has_poses):
    errors = np.random.default_rng(0).normal(0, (3, 3, 2), (9, 3)) if has_poses else None

    tally, things = surveyed(photos, errors, still=True)

    assert len(photos.world.things) > 100 and not tally.unregistered
    assert tally.distinct["9"] == len(things) == pytest.approx(len(photos.world.things), rel=0.02)
    assert all(len(each) == 1 for each in things.values())


def test_a_photo_that_cannot_be_registered_is_named(photos, caplog):
    two = replace_shots(photos, photos.shots[:2])

    tally, _ = surveyed(two, np.zeros((2, 3)), still=True, spoil=lambda index, image: image * (1 - index))

    assert "Could not register 1.jpg with 0.jpg" in caplog.text
    assert tally.unregistered == 1 and "counted twice" in tally.warnings()[0]


def test_one_spoilt_photo_does_not_part_its_neighbours(photos):
    three = replace_shots(photos, photos.shots[:3])

    _, things = surveyed(three, None, still=True, spoil=lambda index, image: image * (index != 1))

    assert len(things) - len(set.union(*things.values())) <= len(photos.world.picture(photos.shots[1]).boxes)


def replace_shots(flight, shots):
    other = object.__new__(flights.Flight)
    vars(other).update(vars(flight), shots=shots)
    return other


def test_two_places_that_look_alike_are_not_merged(photos):
    tally, _ = surveyed(replace_shots(photos, photos.shots[:1]), np.zeros((1, 3)), still=True)

    twice, _ = surveyed(replace_shots(photos, photos.shots[:1] * 2), np.array([(0, 0, 0), (500, 0, 0)]), still=True)

    assert twice.distinct["9"] > 1.8 * tally.distinct["9"] and not twice.unregistered


def test_objects_on_a_hill_are_merged_although_no_homography_fits(photos):
    picture = photos.world.picture(photos.shots[4])
    y, x = np.mgrid[:300, :400].astype(np.float32)

    def parallax(x, y):
        return 9 * np.exp(-((x - 200) ** 2 + (y - 150) ** 2) / 70**2)

    warped = cv2.remap(picture.image, x - parallax(x, y), y - parallax(x, y) / 2, cv2.INTER_LINEAR)
    shifts = parallax(*((picture.boxes[:, :2] + picture.boxes[:, 2:]) / 2).T)[:, None] * (1, 0.5, 1, 0.5)
    tracker = Tracker()
    first = tracker.update(frame_of(picture.image, 0, still=True), found(picture.boxes))
    second = tracker.update(frame_of(warped, 1, still=True), found(picture.boxes + shifts))

    assert shifts.max() > 7 and second.track_ids.tolist() == first.track_ids.tolist()


def test_a_weak_box_that_the_other_photos_contradict_is_withdrawn_and_a_sure_one_is_kept(photos):
    picture, tracker = photos.world.picture(photos.shots[0]), Tracker()
    extras = found([(20, 20, 30, 30), (100, 100, 110, 110)], [0.9, 0.3])

    for index in range(3):
        tracker.update(frame_of(picture.image, index, still=True), extras[: 2 * (index == 0)])

    assert tracker.counts == {0: 1}


def test_the_legs_of_a_video_survey():
    flight = flights.video_survey(1, (180, 320), car_px=14, legs=2, length=3.2, step=0.05)
    errors = np.sin(np.arange(len(flight.shots))[:, None] / (20, 30, 40)) * (3, 3, 2)

    tally, things = surveyed(flight, errors, still=False)

    given_ids = sorted(thing for each in things.values() for thing in each)
    assert tally.distinct["9"] == len(things) == len(given_ids) == len(set(given_ids))
    assert len(things) > 0.95 * len(flight.world.things) > 300 and not tally.unregistered
