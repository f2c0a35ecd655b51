"""Other data never stands in, unannounced, for data that is missing."""

import json

import pytest

from fixtures import dataset_writers as writers
from fixtures.dataset_writers import OBJECTS, put
from rsedge.datasets import load_dataset
from rsedge.errors import InputError

PHOTO = "DJI_0001.JPG"


def labelled(root, *images):
    for image in images:
        put(root / image)
        put((root / image.replace("images", "labels")).with_suffix(".txt"), writers.yolo())


def paths(dataset):
    return {name: [str(s.path.relative_to(dataset.root)) for s in split] for name, split in dataset.splits.items()}


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ("train: images\nval: /mnt/holdout/images", "holds the images of another entry"),
        ("train: [images, /mnt/flight2/images]", "holds the images of another entry"),
        ("train: [images, flight2/images]", "holds the images of another entry"),
        ("train: other\nval: /mnt/val/images", "val: '/mnt/val/images' does not exist"),
        ("train: [images, empty]", "train: 'empty' holds no images"),
        ("train: images\ntrain: other", "'train' is given twice"),
    ],
)
def test_a_missing_entry_of_a_description_is_an_error(tmp_path, description, cause):
    labelled(tmp_path, "images/a.jpg", "other/b.jpg")
    (tmp_path / "empty").mkdir()
    put(tmp_path / "data.yaml", f"{description}\nnames: [car, truck]")

    with pytest.raises(InputError, match=cause):
        load_dataset(tmp_path)


@pytest.mark.parametrize("val", ["../valid/images", "/mnt/holdout/val/images"])
def test_a_substitute_is_named_however_many_other_notes_there_are(tmp_path, caplog, val):
    labelled(tmp_path, "train/images/a.jpg", "train/images/b.jpg", "val/images/c.jpg")
    put(tmp_path / "train/labels/a.txt", writers.yolo() * 3)
    put(tmp_path / "data.yaml", f"train: ../train/images\nval: {val}\nnames: [car, truck]")

    assert paths(load_dataset(tmp_path))["val"] == ["val/images/c.jpg"]
    assert f"val: '{val}' does not exist, so {tmp_path / 'val/images'} is used" in caplog.text


def test_folders_that_a_description_skips_or_takes_as_empty_are_named(tmp_path, caplog):
    labelled(tmp_path, "images/train/a.jpg", "images/train/b.jpg", "images/val/c.jpg")
    put(tmp_path / "flight2/d.jpg")
    put(tmp_path / "data.yaml", "train: [images/train, flight2]\nnames: [car, truck]")

    load_dataset(tmp_path)

    assert f"{tmp_path / 'images/val'} is not used" in caplog.text
    assert "flight2: its 1 images have no label files" in caplog.text


def write_names(file, names):
    cvat = "".join(f'<image name="{name}"><box label="car" xtl="1" ytl="1" xbr="9" ybr="9"/></image>' for name in names)
    texts = {".json": json.dumps(writers.coco(names)), ".xml": f"<annotations>{cvat}</annotations>"}
    put(file, texts.get(file.suffix, "\n".join(names)))


@pytest.mark.parametrize("suffix", [".json", ".xml", ".txt"])
@pytest.mark.parametrize(
    ("present", "file", "names"),
    [
        (["flight1/" + PHOTO, "flight2/b.jpg"], "train", ["flight2/" + PHOTO, "flight2/b.jpg"]),
        (["flight1/" + PHOTO], "train", ["/mnt/card/flight2/" + PHOTO]),
        (["north/" + PHOTO], "train", ["south/" + PHOTO]),
        (["north/" + PHOTO, "east/b.jpg"], "train", ["D:\\flights\\south\\" + PHOTO]),
        (["may/cam/" + PHOTO, "june/cam/b.jpg"], "train", ["june/cam/" + PHOTO]),
        ([PHOTO], "train", ["/a/north/" + PHOTO, "/a/south/" + PHOTO]),
        (["north/" + PHOTO, "south/b.jpg"], "south/train", [PHOTO, "b.jpg"]),
        (["images/" + PHOTO, "south/images/b.jpg"], "south/train", ["images/" + PHOTO, "images/b.jpg"]),
        (["train/" + PHOTO, "val/b.jpg"], "val", [PHOTO, "b.jpg"]),
    ],
)
def test_another_flights_namesake_is_never_taken(tmp_path, present, file, names, suffix):
    for image in present:
        labelled(tmp_path, image) if suffix == ".txt" else put(tmp_path / image)
    write_names(tmp_path / f"{file}{suffix}", names)

    with pytest.raises(InputError, match="namesake"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("image", "name"),
    [
        ("images/" + PHOTO, "/data/upload/3/" + PHOTO),
        ("train/north/" + PHOTO, "north/" + PHOTO),
        ("photos/" + PHOTO, "C:\\Users\\me\\Desktop\\" + PHOTO),
        ("images/default/" + PHOTO, PHOTO),
    ],
)
def test_images_that_have_only_moved_are_found(tmp_path, image, name):
    put(tmp_path / image)
    write_names(tmp_path / "annotations/val.json", [name])

    assert paths(load_dataset(tmp_path)) == {"val": [image]}


def test_each_flights_file_finds_its_own_images(tmp_path):
    for flight, objects in (("north", OBJECTS), ("south", OBJECTS[:1]), ("west", OBJECTS[:1])):
        put(tmp_path / "images" / flight / PHOTO)
        put(tmp_path / f"annotations/{flight}.json", json.dumps(writers.coco([PHOTO], objects)))

    counts = {sample.path.parent.name: len(sample.boxes) for sample in load_dataset(tmp_path).split("all")}
    assert counts == {"north": 2, "south": 1, "west": 1}


def test_two_files_that_label_one_image_differently_are_refused(tmp_path):
    put(tmp_path / "a.jpg")
    put(tmp_path / "instances.json", json.dumps(writers.coco(["a.jpg"])))
    put(tmp_path / "v2.json", json.dumps(writers.coco(["a.jpg"], OBJECTS[:1])))

    with pytest.raises(InputError, match=r"has other labels in .*instances\.json"):
        load_dataset(tmp_path)


def test_images_labelled_in_a_second_format_are_not_taken_as_empty(tmp_path):
    labelled(tmp_path, "a.jpg")
    put(tmp_path / "b.jpg")
    put(tmp_path / "b.xml", writers.voc())

    with pytest.raises(InputError, match="1 images have only Pascal VOC labels"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(("name", "text"), [("classes.txt", "{}\n{}\n"), ("data.yaml", "names: [{}, {}]")])
def test_flights_whose_class_lists_differ_are_refused(tmp_path, name, text):
    labelled(tmp_path, "north/a.jpg", "south/b.jpg")
    put(tmp_path / "north" / name, text.format("car", "truck"))
    put(tmp_path / "south" / name, text.format("Car", "truck"))
    assert load_dataset(tmp_path).class_names == ("car", "truck")

    put(tmp_path / "south" / name, text.format("truck", "car"))
    with pytest.raises(InputError, match="numbers the classes otherwise"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("absolute", [False, True])
def test_the_coco_file_of_a_run_is_read_wherever_it_was_written(tmp_path, absolute):
    image = put(tmp_path / "photos/a.jpg")
    document = writers.coco([str(image) if absolute else "photos/a.jpg"])
    document["images"][0]["truncated"] = False
    file = put(tmp_path / "results/today/found.json", json.dumps(document))

    assert [sample.path for sample in load_dataset(file).split("all")] == [image]
