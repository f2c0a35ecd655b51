import json
import logging

import pytest

from fixtures.dataset_writers import FORMATS, OBJECTS, coco, named_boxes, one_image, put
from rsedge.datasets import find_class, load_dataset, match_classes
from rsedge.datasets.line_formats import VISDRONE_CLASSES

DRONE = ["person", "bicycle", "motorcycle", "tricycle", "car", "van", "truck", "bus"]


def test_visdrones_classes_find_their_usual_names_and_the_log_says_so(caplog):
    with caplog.at_level(logging.INFO, "rsedge"):
        matched = match_classes(VISDRONE_CLASSES, DRONE, {})

    assert matched.tolist() == [0, 0, 1, 4, 5, 6, 3, 3, 7, 2]
    assert caplog.messages == [
        "Scoring 'pedestrian' as 'person', 'people' as 'person', 'awning-tricycle' as 'tricycle', "
        "'motor' as 'motorcycle'"
    ]


def test_a_models_own_name_and_a_rename_go_before_a_synonym():
    assert match_classes(["People", "motor"], ["person", "people", *DRONE[1:3]], {"motor": "bicycle"}).tolist() == [
        1,
        2,
    ]
    assert [find_class(name, ["Person", "people"]) for name in ("pedestrian", "people", "motor")] == [0, 1, None]


def test_coco_as_hit_uav_publishes_it(tmp_path):
    for split in ("train", "val"):
        put(tmp_path / split / f"{split}.jpg")
        text = json.dumps(coco([f"{split}.jpg"])).replace("file_name", "filename").replace("annotations", "annotation")
        put(tmp_path / f"annotations/{split}.json", text)

    dataset = load_dataset(tmp_path)

    assert list(dataset.splits) == ["train", "val"]
    assert named_boxes(dataset, dataset.split("val")[0]) == [("car", OBJECTS[0][1]), ("truck", OBJECTS[1][1])]


@pytest.mark.parametrize("form", ["YOLO", "DOTA", "Pascal VOC", "COCO"])
def test_dont_care_is_an_ignored_region(tmp_path, form):
    one_image(tmp_path, form, FORMATS[form][2]().replace("car", "DontCare"))
    if form == "YOLO":
        put(tmp_path / "classes.txt", "DontCare\ntruck\n")

    dataset = load_dataset(tmp_path)

    (sample,) = dataset.split("all")
    assert (dataset.class_names, named_boxes(dataset, sample)) == (("truck",), [("truck", OBJECTS[1][1])])
    assert sample.ignored.round().tolist() == [list(OBJECTS[0][1])]
