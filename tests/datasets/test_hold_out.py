from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from rsedge.datasets import Sample
from rsedge.datasets.hold_out import hold_out


def sample(path, class_id=0, width=200):
    boxes, class_ids = np.array([[0, 0, 9, 9]], np.float32), np.array([class_id], np.int32)
    return Sample(Path(f"{path}.jpg"), width, 100, boxes, class_ids, np.zeros(1, bool), boxes[:0])


@pytest.mark.parametrize(
    "name",
    [
        "frame_{0:06}",
        "{0}",
        "DJI_2026010112{0:04}_{0:04}_D",
        "clip_mp4-{0}_jpg.rf.{1:032x}",
        "a{1:07x}-frame{0}",
    ],
)
def test_one_video_gives_one_unbroken_run(name):
    frames = [sample(name.format(index, index * 2654435761 % 2**28)) for index in range(100)]

    train, val = hold_out(sorted(frames, key=lambda frame: str(frame.path)))

    assert (len(train), len(val)) == (80, 20)
    assert sum((a in val) != (b in val) for a, b in pairwise(frames)) <= 2


@pytest.mark.parametrize("name", ["flight{}/DJI_{:04}", "{:07}_{:05}_d", "{}x/{}", "P{}__1__{}"])
def test_whole_flights_are_held_out(name):
    flights = [[sample(name.format(flight, index)) for index in range(8 + flight)] for flight in range(10)]

    _, val = hold_out([frame for flight in flights for frame in flight])

    assert all(len({frame in val for frame in flight}) == 1 for flight in flights)
    assert 0.12 < len(val) / 125 < 0.28


def test_numbered_pictures_of_many_sizes_are_drawn_singly():
    _, val = hold_out([sample(f"{index:03}", index // 25, width=200 + index) for index in range(100)])

    assert (len(val), {int(each.class_ids[0]) for each in val}) == (20, {0, 1, 2, 3})


@pytest.mark.parametrize("rare", range(5))
def test_the_only_flight_with_a_class_stays_in_train(rare):
    train, _ = hold_out([sample(f"{flight}/{index}", flight == rare) for flight in range(5) for index in range(4)])

    assert {int(each.class_ids[0]) for each in train} == {0, 1}
