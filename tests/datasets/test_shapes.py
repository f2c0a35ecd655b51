"""Turned boxes, circles and extra columns: whatever changes where a box lies is used, or refused."""

import json

import pytest

from fixtures import dataset_writers as writers
from fixtures.dataset_writers import named_boxes, one_image, put
from rsedge.datasets import load_dataset
from rsedge.errors import InputError

TURNED = {90: (90, 10, 110, 90), 45: (64.64, 14.64, 135.36, 85.36)}  # of (60, 40, 140, 60)


def boxes_in(root):
    dataset = load_dataset(root)
    return [box for _, box in named_boxes(dataset, dataset.split("all")[0])]


def coco(**fields):
    document = writers.coco(["a.jpg"], [(0, (60, 40, 140, 60))])
    document["annotations"][0] |= fields
    return json.dumps(document)


def voc(more):
    return writers.voc([(0, (60, 40, 140, 60))]).replace("</object>", f"{more}</object>")


def cvat(shapes):
    return f'<annotations><image name="a.jpg" width="200" height="100">{shapes}</image></annotations>'


def labelme(*shapes):
    return json.dumps({"shapes": [{"label": "car", **shape} for shape in shapes]})


@pytest.mark.parametrize("degrees", TURNED)
def test_turned_boxes(tmp_path, degrees):
    centre = "<cx>100</cx><cy>50</cy><w>80</w><h>20</h>"
    for index, (form, text) in enumerate(
        [
            ("COCO", coco(attributes={"rotation": degrees})),
            ("COCO", coco(rotation=-degrees)),
            (
                "Pascal VOC",
                voc(f"<attributes><attribute><name>rotation</name><value>{degrees}</value></attribute></attributes>"),
            ),
            ("Pascal VOC", voc(f"<robndbox>{centre}<angle>{degrees / 57.29578}</angle></robndbox>")),
            ("CVAT", cvat(f'<box label="car" xtl="60" ytl="40" xbr="140" ybr="60" rotation="{degrees}"/>')),
        ]
    ):
        one_image(tmp_path / str(index), form, text)
        assert boxes_in(tmp_path / str(index)) == [TURNED[degrees]]


@pytest.mark.parametrize(
    ("form", "text", "box"),
    [
        ("COCO", coco(bbox=[60, 40, 90, 60], bbox_mode=0), (60, 40, 90, 60)),
        ("CVAT", cvat('<ellipse label="car" cx="100" cy="50" rx="40" ry="10" rotation="90"/>'), TURNED[90]),
        ("CVAT", cvat('<polygon label="car" points="1,5;9,2;4,8"/><points label="car" points="1,1"/>'), (1, 2, 9, 8)),
        ("CVAT", cvat('<mask label="car" rle="1" left="3" top="4" width="5" height="6"/>'), (3, 4, 8, 10)),
        ("LabelMe", labelme({"shape_type": "circle", "points": [[50, 50], [53, 54]]}), (45, 45, 55, 55)),
        (
            "LabelMe",
            labelme(*({"group_id": 1, "points": [[x, 1], [x + 5, 1], [x, 9]]} for x in (1, 20))),
            (1, 1, 25, 9),
        ),
        ("YOLO", "0 0.5 0.5 0.6 0.5 0.6 0.6 0.5 0.6", (100, 50, 120, 60)),
        ("YOLO", "0 0.1 0.2 0.3 0.1 0.2 0.5", (20, 10, 60, 50)),
        ("YOLO", "0 0 0 1 0 1 1 0.5 1 0 0.5", (0, 0, 200, 100)),
    ],
    ids=range(9),
)
def test_other_shapes(tmp_path, form, text, box):
    one_image(tmp_path, form, text)

    assert boxes_in(tmp_path) == [box]


@pytest.mark.parametrize(
    ("form", "text", "cause"),
    [
        ("YOLO", "0 0.5 0.5 0.2 0.1 0.45 0.5 0.55 0.5", "first five columns"),
        ("YOLO", "0 0.5 0.5 0.2 0.1 0.91 1", "first five columns"),
        ("YOLO", "0 0.5 0.5 0.2 0.1 0.45 0.5 2 0 0 0", "first five columns"),
        ("YOLO", "0 0.5 0.5 0.2 0.1 0.45 0.5 0.9 0.55 0.5 0.8", "first five columns"),
        ("YOLO", "0 0.5 0.5 0.2 0.1 0.45 0.5 0.55 0.5 0.91 1", "first five columns"),
        ("YOLO", "0 0.5 0.5 0.2 0.1 0.3 0.9\n" * 3, "first five columns"),
        ("COCO", coco(angle=0.7), "degrees or radians"),
        ("COCO", coco(bbox=[0.1, 0.2, 0.3, 0.4]), "must be pixels"),
        ("Pascal VOC", voc("<angle>0.7</angle>"), "degrees or radians"),
        ("Pascal VOC", writers.voc([(0, (10, 90, 50, 105))], size=(100, 200)), "resized or turned"),
        ("DOTA", "0.1 0.1 0.2 0.1 0.2 0.2 0.1 0.2 car 0", "must be pixels"),
    ],
    ids=range(11),
)
def test_what_is_ambiguous_is_refused(tmp_path, form, text, cause):
    one_image(tmp_path, form, text)

    with pytest.raises(InputError, match=cause):
        load_dataset(tmp_path)


def test_cvats_tracks_label_the_frames_in_which_they_are_seen(tmp_path):
    box = '<box frame="{}" outside="{}" xtl="1" ytl="1" xbr="9" ybr="9"/>'
    meta = "<meta><task><size>3</size><start_frame>0</start_frame><stop_frame>2</stop_frame></task></meta>"
    track = f'<track label="car">{box.format(0, 0)}{box.format(1, 1)}</track>'
    file = put(tmp_path / "annotations.xml", f"<annotations>{meta}{track}</annotations>")
    for frame in range(3):
        put(tmp_path / f"images/frame_{frame:06}.PNG")

    counts = {sample.path.stem: len(sample.boxes) for sample in load_dataset(file).split("all")}
    assert counts == {"frame_000000": 1, "frame_000001": 0, "frame_000002": 0}


@pytest.mark.parametrize("text", ["0 car\n1 truck", "1: truck\n0: car", '"car",\n"truck",', "# ours\ncar;\ntruck;"])
def test_class_lists_as_people_write_them(tmp_path, text):
    one_image(tmp_path, "YOLO")
    put(tmp_path / "classes.txt", text)

    assert load_dataset(tmp_path).class_names == ("car", "truck")
