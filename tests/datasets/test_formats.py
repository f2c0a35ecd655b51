import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixtures import dataset_writers as writers
from fixtures.dataset_writers import FORMATS, HEIGHT, OBJECTS, WIDTH, named_boxes, one_image, put
from rsedge.datasets import inspect_dataset, labels, load_dataset, samples
from rsedge.datasets.summary import format_summary, summarise
from rsedge.errors import InputError


def spans(side):
    return st.lists(st.integers(0, side), min_size=2, max_size=2, unique=True).map(sorted)


boxes = st.tuples(spans(WIDTH), spans(HEIGHT)).map(lambda xy: (xy[0][0], xy[1][0], xy[0][1], xy[1][1]))
scenes = st.lists(st.tuples(st.integers(0, 1), boxes), min_size=1, max_size=6, unique=True)


def only_sample(root):
    dataset = load_dataset(root)
    [sample] = dataset.split("all")
    return dataset, sample


def expected(form, objects=OBJECTS):
    return [(FORMATS[form][3][class_id], box) for class_id, box in objects]


@pytest.mark.parametrize("form", FORMATS)
@settings(max_examples=30)
@given(objects=scenes)
def test_what_is_written_is_read_back(tmp_path_factory, form, objects):
    root = tmp_path_factory.mktemp("data")
    one_image(root, form, FORMATS[form][2](objects))

    dataset, sample = only_sample(root)

    assert (dataset.format, dataset.problems) == (form, [])
    assert (sample.width, sample.height) == (WIDTH, HEIGHT)
    assert named_boxes(dataset, sample) == expected(form, objects)


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n \n\n"),
    "stray spaces": lambda text: text.replace("\n", "  \n ").replace(",", " , "),
    "no last newline": str.rstrip,
}


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_files_as_people_save_them(tmp_path, form, saved_as):
    one_image(tmp_path, form, SAVED_AS[saved_as](FORMATS[form][2]()))

    assert named_boxes(*only_sample(tmp_path)) == expected(form)


@pytest.mark.parametrize("form", FORMATS)
def test_upper_case_names_and_accents_in_paths(tmp_path, form):
    root = tmp_path / "Vol d'été [1]"
    image, label_file, text, _ = FORMATS[form]
    put(root / image.upper())
    put(root / label_file.replace(".txt", ".TXT").replace(".xml", ".XML").replace(".json", ".JSON"), text())

    assert named_boxes(*only_sample(root)) == expected(form)


@pytest.mark.parametrize("form", FORMATS)
def test_slight_overshoot_is_clipped_and_counted(tmp_path, form):
    label_file = one_image(tmp_path, form, FORMATS[form][2]([(0, (150, 50, 1.03 * WIDTH, 1.03 * HEIGHT))]))

    dataset, sample = only_sample(tmp_path)

    assert sample.boxes.tolist() == [[150, 50, WIDTH, HEIGHT]]
    [problem] = dataset.problems
    assert (problem.path, problem.fatal) == (label_file, False)
    assert "by 6.0 px, and is clipped" in problem.message


@pytest.mark.parametrize("line", ["0 1.03 0.5 0.2 0.2", "0 0.5 0.5 1.03 0.2", "0 1.03 0.5 0.02 0.2", "0 0.5 0.5 0 0.2"])
def test_one_doubtful_box_never_costs_an_image(tmp_path, line):
    one_image(tmp_path, "YOLO", writers.yolo() + line)

    dataset, sample = only_sample(tmp_path)

    assert named_boxes(dataset, sample)[:2] == expected("YOLO")
    assert [(problem.line, problem.fatal) for problem in dataset.problems] == [(3, False)]


@pytest.mark.parametrize(
    ("form", "line", "cause"),
    [
        ("YOLO", "0 30 40 40 40", "far outside"),
        ("YOLO", "0 0.5 0.5 0.2", "expected class x y"),
        ("YOLO", "0 0.5 0.5 0.2 0.2 0.9", "expected class x y"),
        ("YOLO", "0 0,5 0,5 0,2 0,2", "expected a number"),
        ("YOLO", "0 nan 0.5 0.2 0.2", "expected a number"),
        ("YOLO", "0 1e308 0.5 1e308 0.2", "far outside"),
        ("YOLO", "car 0.5 0.5 0.2 0.2", "expected a number"),
        ("YOLO", "-1 0.5 0.5 0.2 0.2", "whole number"),
        ("YOLO", "99999999 0.5 0.5 0.2 0.2", "from 0 to 9999"),
        ("YOLO", "0 0.5 0.5 -0.2 0.2", "negative"),
        ("NWPU VHR-10", "(1,2),(3,4),11", "from 1 to 10"),
        ("NWPU VHR-10", "(1,2),(3,4)", "expected (x1,y1)"),
        ("VisDrone", "#N/A,2,3,4,1,1,0,0", "found '#N/A'"),
        ("VisDrone", "1,2,3,4,1,12,0,0", "from 0 to 11"),
        ("VisDrone", "1,1,2,3,4,5,1,4,0,0", "expected left,top"),
        ("DOTA", "1 2 3 4 5 6 car 0", "expected x1 y1"),
        ("DOTA", "1 2 3 4 5 6 7 8 0.9 car", "expected x1 y1"),
    ],
)
def test_a_real_error_names_file_and_line(tmp_path, form, line, cause):
    good = FORMATS[form][2]()
    label_file = one_image(tmp_path, form, f"{good}\n{line}\n")
    number = good.count("\n") + 2

    with pytest.raises(InputError, match=re.escape(f"{label_file}:{number}: ") + ".*" + re.escape(cause)):
        load_dataset(tmp_path)
    assert summarise(inspect_dataset(tmp_path))["boxes"] == len(OBJECTS)


@pytest.mark.parametrize("form", ["NWPU VHR-10", "VisDrone"])
@pytest.mark.parametrize("separator", ",;\t")
def test_comma_separated_labels_after_a_spreadsheet(tmp_path, form, separator):
    one_image(tmp_path, form, FORMATS[form][2]().replace("\n", ",\n,,,\n").replace(",", separator))

    assert named_boxes(*only_sample(tmp_path)) == expected(form)


def test_yolo_polygons_become_boxes(tmp_path):
    one_image(tmp_path, "YOLO", "0 0.1 0.2 0.3 0.1 0.2 0.5\n1 0.5 0.5 0.6 0.4 0.7 0.5 0.6 0.9\n")

    assert named_boxes(*only_sample(tmp_path)) == [("0", (20, 10, 60, 50)), ("1", (100, 40, 140, 90))]


def test_visdrone_regions_and_others_are_ignored_and_not_counted(tmp_path):
    one_image(tmp_path, "VisDrone", "0,0,50,50,0,0,0,0\n60,0,10,10,0,11,0,0,\n" + writers.visdrone())

    dataset, sample = only_sample(tmp_path)

    assert sample.ignored.tolist() == [[0, 0, 50, 50], [60, 0, 70, 10]]
    assert summarise(dataset)["boxes"] == 2


def test_dota_keeps_difficult_objects_and_merges_spellings(tmp_path):
    one_image(tmp_path, "DOTA", "20 0 40 20 20 40 0 20 small-vehicle 1\n1 1 9 1 9 9 1 9 Small Vehicle\n")

    dataset, sample = only_sample(tmp_path)

    assert named_boxes(dataset, sample) == [("small-vehicle", (0, 0, 40, 40)), ("small-vehicle", (1, 1, 9, 9))]
    assert sample.difficult.tolist() == [True, False]
    assert summarise(dataset)["boxes"] == 2


def test_voc_reads_difficult_and_passes_over_parts(tmp_path):
    part = "<part><name>wheel</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
    one_image(tmp_path, "Pascal VOC", writers.voc().replace("<difficult>0", part + "<difficult>1", 1))

    dataset, sample = only_sample(tmp_path)

    assert named_boxes(dataset, sample) == expected("Pascal VOC")
    assert sample.difficult.tolist() == [True, False]


def test_voc_errors_name_the_line(tmp_path):
    one_image(tmp_path, "Pascal VOC", writers.voc().replace("<xmax>200</xmax>", ""))

    with pytest.raises(InputError, match=r"a\.xml:4: an <object> needs"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("entity", ['"word"', 'SYSTEM "classes.txt"'])
def test_xml_entities_are_refused(tmp_path, entity):
    one_image(tmp_path, "Pascal VOC", f"<!DOCTYPE a [<!ENTITY e {entity}>]>" + writers.voc().replace("car", "&e;"))

    with pytest.raises(InputError, match="entities are not allowed"):
        load_dataset(tmp_path)


def test_labels_for_an_image_of_another_size_are_refused(tmp_path):
    one_image(tmp_path, "Pascal VOC", writers.voc(size=(400, 200)))

    with pytest.raises(InputError, match="as 400x200, but it is 200x100"):
        load_dataset(tmp_path)


def test_coco_crowds_are_regions_and_errors_name_the_annotation(tmp_path):
    document = writers.coco(["a.jpg"])
    document["annotations"][0]["iscrowd"] = 1
    one_image(tmp_path, "COCO", json.dumps(document))
    _, sample = only_sample(tmp_path)
    assert (sample.ignored.tolist(), len(sample.boxes)) == ([[10, 20, 50, 60]], 1)

    document["annotations"][1]["category_id"] = 99
    one_image(tmp_path, "COCO", json.dumps(document))
    with pytest.raises(InputError, match=r"a\.json: annotations\[1\]: no category has the id '99'"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("form", ["YOLO", "COCO"])
def test_another_encoding_is_named(tmp_path, form):
    one_image(tmp_path, form, FORMATS[form][2]().encode("utf-16"))

    with pytest.raises(InputError, match="save it as UTF-8"):
        load_dataset(tmp_path)


def test_a_label_file_past_the_limit_is_refused_unread(tmp_path):
    with one_image(tmp_path, "YOLO").open("ab") as file:
        file.truncate(labels.MAX_LABEL_FILE_BYTES + 1)

    with pytest.raises(InputError, match="over the limit of 64 MB"):
        load_dataset(tmp_path)


def test_too_many_classes_are_refused(tmp_path):
    one_image(tmp_path, "DOTA", "".join(f"1 1 9 1 9 9 1 9 c{i} 0\n" for i in range(samples.MAX_CLASSES + 1)))

    with pytest.raises(InputError, match="10,001 classes"):
        load_dataset(tmp_path)


def test_a_file_of_nonsense_is_given_up_on(tmp_path):
    one_image(tmp_path, "YOLO", "what\n" * 10_000)

    assert len(inspect_dataset(tmp_path).problems) <= labels.MAX_ERRORS_IN_A_FILE + 1


FRAGMENTS = [
    *'-.,:;()[]{}<>"&*!#\0\n\t 09e',
    "nan",
    "1e999",
    "null",
    "true",
    "\ufeff",
    "\\ud800",
    "\x1b",
    "é",
    "9" * 5000,
]
edits = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(["", *FRAGMENTS])), min_size=1, max_size=4
)
DESCRIPTION = "path: .\ntrain: images\nval: [list.txt]\nnc: 2\nnames:\n  0: car\n  1: truck\n"


@pytest.mark.parametrize("target", [*FORMATS, "data.yaml", "list.txt"])
@settings(max_examples=80)
@given(edits=edits)
def test_damaged_files_give_sound_boxes_or_one_clear_line(tmp_path_factory, target, edits):
    root = tmp_path_factory.getbasetemp() / f"damaged {target}"
    file = one_image(root, target if target in FORMATS else "YOLO")
    if target not in FORMATS:
        put(root / "data.yaml", DESCRIPTION)
        put(root / "list.txt", "./images/a.jpg\n")
        file = root / target
    text = file.read_text()
    for where, length, fragment in edits:
        at = int(where * len(text))
        text = text[:at] + fragment + text[at + length :]
    put(file, text)

    try:
        dataset = inspect_dataset(root)
    except InputError as error:
        assert str(error).isprintable()
        return
    assert format_summary(dataset).replace("\n", "").isprintable()
    for sample in dataset.split("all"):
        assert all(0 <= x1 < x2 <= WIDTH and 0 <= y1 < y2 <= HEIGHT for x1, y1, x2, y2 in sample.boxes)
        assert all(0 <= class_id < len(dataset.class_names) for class_id in sample.class_ids)


@pytest.mark.parametrize(
    ("folder", "form", "images", "box_count"),
    [
        ("nwpu", "NWPU VHR-10", 520, 3188),
        ("simd", "YOLO", 446, 2927),
        ("scenes", "YOLO", 3, 315),
        ("formats/roboflow", "YOLO", 40, 1156),
        ("formats/coco", "COCO", 5, 32),
        ("formats/voc", "Pascal VOC", 5, 21),
        ("formats/dota", "DOTA", 2, 194),
        ("formats/visdrone", "VisDrone", 4, 432),
    ],
)
def test_published_samples(real_data, folder, form, images, box_count):
    figures = summarise(load_dataset(real_data / folder))

    assert (figures["format"], figures["images"], figures["boxes"]) == (form, images, box_count)
