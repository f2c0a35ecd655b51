"""The bundled models, their names, and the groups of their classes."""

from pathlib import Path

import numpy as np
import pytest

from fixtures.spots import spot_model
from rsedge import Runtime
from rsedge.errors import InputError
from rsedge.model import load_model
from rsedge.model.catalogue import BUNDLED_CLASSES, WEIGHTS
from rsedge.runtime.settings import class_ids_of
from rsedge.structures.boxes import iou
from rsedge.synthetic import render_scene
from rsedge.synthetic.things import VEHICLE

DRONE = BUNDLED_CLASSES["drone"]


def test_the_catalogue_lists_the_files():
    assert {path.stem for path in WEIGHTS.glob("*.onnx")} == set(BUNDLED_CLASSES)


@pytest.mark.parametrize("name", BUNDLED_CLASSES)
def test_each_is_small_knows_its_sizes_and_has_passed_the_int8_gate(name):
    model = load_model(name)

    assert model.info.class_names == BUNDLED_CLASSES[name]
    assert len(model.content) < 5e6
    assert model.info.object_sizes and model.info.int8_proven


def test_a_name_is_taken_in_any_case_and_a_path_is_always_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("thermal").write_bytes(spot_model().content)

    assert load_model().info.class_names == DRONE
    assert load_model(" Thermal").info.class_names == BUNDLED_CLASSES["thermal"]
    assert load_model(Path("thermal")).info == load_model("./thermal").info == spot_model().info


@pytest.mark.parametrize("name", ["drone", "satellite"])
def test_vehicles_are_found_in_a_scene_that_was_not_trained_on(name):
    image, boxes, class_ids = render_scene(1000, hw=(384, 640))

    with Runtime(name, classes=["vehicle"]) as runtime:
        matches = iou(runtime.detect(image).boxes[:, None], boxes[class_ids == VEHICLE]) > 0.5

    assert matches.any(axis=0).mean() > 0.85 and matches.any(axis=1).mean() > 0.85


def test_a_group_or_a_synonym_stands_for_classes_unless_the_model_has_that_name():
    assert [DRONE[each] for each in class_ids_of([" Vehicle", "van", "pedestrian"], DRONE)] == [
        *("car", "van", "truck", "bus", "person")
    ]
    assert class_ids_of(["vehicle"], ["car", "vehicle"]) == [1]


def test_a_class_of_another_bundled_model_names_it():
    with pytest.raises(InputError, match=r"no class 'storage tank'.*--model satellite"):
        class_ids_of(["storage tank"], DRONE)
    with pytest.raises(InputError, match=r"no class 'cow'.*bus$"):
        class_ids_of(["cow"], DRONE)


@pytest.mark.parametrize("name", BUNDLED_CLASSES)
def test_nothing_is_found_in_a_blank_picture(name):
    with Runtime(name, imgsz=320) as runtime:
        assert not any(len(runtime.detect(np.full((320, 320, 3), level, np.uint8))) for level in (0, 128, 255))
