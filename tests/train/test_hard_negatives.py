from dataclasses import replace

import cv2
import numpy as np

from rsedge.datasets import Sample
from rsedge.structures.detections import Detections
from rsedge.synthetic import render_scene
from rsedge_train.data import hard_negatives
from rsedge_train.data.hard_negatives import false_boxes, mine_hard_negatives


def sample_of(path, hw, boxes, ignored=()):
    boxes, ignored = (np.array(each, np.float32).reshape(-1, 4) for each in (boxes, ignored))
    return Sample(path, hw[1], hw[0], boxes, np.zeros(len(boxes), np.int32), np.zeros(len(boxes), bool), ignored)


def test_only_a_box_that_is_unlikely_to_be_a_vehicle_is_false():
    sample = sample_of(None, (400, 600), [(100, 100, 140, 120)], ignored=[(300, 100, 400, 200)])
    found = {
        "sure": ((20, 300, 60, 320), 0.9),
        "false": ((200, 300, 240, 320), 0.4),
        "beside an object": ((135, 100, 175, 120), 0.4),
        "in an ignored region": ((320, 120, 360, 140), 0.4),
        "cut by the edge": ((560, 300, 600, 320), 0.4),
        "a speck": ((300, 300, 310, 310), 0.4),
    }
    boxes, scores = (np.array(each, np.float32) for each in zip(*found.values(), strict=True))

    assert false_boxes(Detections(boxes, scores, np.zeros(6, np.int32)), sample).tolist() == [[200, 300, 240, 320]]


def test_a_mined_square_has_no_objects_and_ignores_those_that_it_shows(tmp_path, monkeypatch):
    monkeypatch.setattr(hard_negatives, "_SCORES", (0.3, 1.0))  # cars without labels stand in for false detections
    image = render_scene(seed=0, hw=(540, 960)).image
    marks = [(x, y, x + 12, y + 12) for x in range(30, 960, 150) for y in range(30, 540, 150)]
    for left, top, right, bottom in marks:
        image[top:bottom, left:right] = (255, 0, 255)
    cv2.imwrite(str(path := tmp_path / "scene.png"), image)
    sample = sample_of(path, (540, 960), marks)

    mined = mine_hard_negatives([sample], "drone", 1280, tmp_path / "mined")

    assert len(mined) == 3
    for each in mined:
        marked = (cv2.imread(str(each.path)) == (255, 0, 255)).all(axis=2)
        assert marked.any() and len(each.boxes) == 0
        for left, top, right, bottom in each.ignored.round().astype(int):
            marked[top:bottom, left:right] = False
        assert not marked.any()
    all_ignored = replace(sample, ignored=np.array([[0, 0, 960, 540]], np.float32))
    assert mine_hard_negatives([all_ignored], "drone", 1280, tmp_path / "none") == []
