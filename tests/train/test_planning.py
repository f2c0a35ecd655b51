"""What `rsedge train` chooses when it is given only data."""

from dataclasses import replace

import cv2
import pytest
import torch

from rsedge.datasets import load_dataset
from rsedge.model.catalogue import BUNDLED_CLASSES
from rsedge_train.planning import best_start, suited
from rsedge_train.recipes import Recipe
from rsedge_train.training import plan

CPU = torch.device("cpu")


def with_samples(dataset, change):
    return replace(dataset, splits={"train": [change(sample) for sample in dataset.split("train")]})


def test_the_start_is_the_model_that_knows_the_classes_and_then_the_pictures(tiny_data, tmp_path):
    dataset = load_dataset(tiny_data)

    def greyed(sample):
        cv2.imwrite(str(path := tmp_path / sample.path.name), cv2.imread(str(sample.path), cv2.IMREAD_GRAYSCALE))
        return replace(sample, path=path)

    people = replace(dataset, class_names=("pedestrian",) * len(dataset.class_names))

    assert best_start(dataset, None) == "satellite"
    assert best_start(people, None) == "drone"
    assert best_start(with_samples(people, greyed), None) == "thermal"


def test_small_objects_get_a_larger_size_and_more_pictures_fewer_epochs(tiny_data):
    def sized(side, copies):
        dataset = with_samples(load_dataset(tiny_data), lambda sample: replace(sample, width=side, height=side))
        return suited(replace(dataset, splits={"train": dataset.split("train") * copies}), Recipe(), CPU, {})

    near, far, many = sized(400, 1), sized(4000, 1), sized(4000, 500)

    assert near["imgsz"] <= 608 and far["imgsz"] == 1920
    assert many["epochs"] < near["epochs"] == Recipe().epochs


def test_what_was_given_stays(tiny_data):
    assert suited(load_dataset(tiny_data), Recipe(), CPU, {"imgsz": 96, "minutes": 1}) == {}


@pytest.mark.parametrize(
    ("recipe", "changes", "init", "arch", "pretrained"),
    [
        ("default", {}, None, "aerial-n", True),
        ("default", {}, "none", "aerial-n", False),
        ("default", {"arch": "yolov5n"}, None, "yolov5n", False),
        ("default", {"attention": False}, None, "yolov5s-rca", False),
        ("rca", {}, None, "yolov5s-rca", False),
    ],
)
def test_only_a_plain_run_starts_from_a_bundled_model(tiny_data, recipe, changes, init, arch, pretrained):
    _, chosen, start = plan(tiny_data, recipe, changes, (), init, "cpu")

    assert chosen.arch == arch
    assert (start and start.class_names) == (BUNDLED_CLASSES["satellite"] if pretrained else None)
