"""Whole data sets, with their folders, lists and splits."""

import json
import logging
import shutil

import pytest

from fixtures import dataset_writers as writers
from fixtures.dataset_writers import OBJECTS, put
from rsedge.datasets import inspect_dataset, load_dataset
from rsedge.errors import InputError


def stems(dataset):
    return {name: " ".join(sample.path.stem for sample in samples) for name, samples in dataset.splits.items()}


def labelled(root, images, labels, names, text):
    for name in names.split():
        put(root / images / f"{name}.jpg")
        put(root / labels.format(name), text)


def yolo_folders(root, description):
    labelled(root, "images/train", "labels/train/{}.txt", "a b", writers.yolo())
    labelled(root, "images/val", "labels/val/{}.txt", "c", writers.yolo())
    return put(root / "data.yaml", description)


def test_nwpu_in_full_gets_its_negatives_and_a_seeded_split(tmp_path, caplog):
    root = tmp_path / "download" / "NWPU VHR-10 dataset"
    labelled(root, "positive image set", "ground truth/{}.txt", " ".join(f"{i:03}" for i in range(20)), writers.nwpu())
    for index in range(10):  # named like the positive ones
        put(root / "negative image set" / f"{index:03}.jpg")
    put(root / "readme.txt", "Ten classes.")

    with caplog.at_level(logging.INFO):
        dataset = load_dataset(root.parent)

    assert "no val split, so rsedge made one (seed 0): 24 images for train, 6 for val" in caplog.text
    assert sorted(len(sample.boxes) for sample in dataset.split("val")) == [0, 0, 2, 2, 2, 2]
    assert all(len(sample.boxes) == 2 * ("positive" in sample.path.parent.name) for sample in dataset.split("all"))
    assert stems(load_dataset(shutil.move(root, tmp_path / "moved"))) == stems(dataset)


def test_images_that_no_list_names_are_counted_but_not_used(tmp_path):
    labelled(tmp_path, "positive image set", "ground truth/{}.txt", "a b c", writers.nwpu())
    put(tmp_path / "negative image set/a.jpg")
    put(tmp_path / "train.txt", "\ufeffpositive image set\\a.jpg\r\n\r\n")
    put(tmp_path / "val.txt", "B.JPG\n")

    dataset = load_dataset(tmp_path)

    assert stems(dataset) == {"train": "a", "val": "b", "unlisted": "a c"}
    assert len(dataset.split("train")[0].boxes) == 2
    assert "2 images are in no split" in str(dataset.problems[0])


def test_a_list_tells_frames_of_one_name_apart_by_their_folders(tmp_path):
    for flight in "xyz":
        labelled(tmp_path / flight, "images", "labels/{}.txt", "1", writers.yolo())
    put(tmp_path / "train.txt", "D:/old/x/images/1.jpg\nD:/old/z/images/1.jpg")
    put(tmp_path / "val.txt", "D:/old/y/images/1.jpg")
    assert [sample.path.parts[-3] for sample in load_dataset(tmp_path).split("train")] == ["x", "z"]

    put(tmp_path / "val.txt", "1.jpg")
    with pytest.raises(InputError, match=r"val\.txt:1: 3 images are called '1\.jpg'"):
        load_dataset(tmp_path)


def test_dota_in_full(tmp_path):
    for split, names in (("train", "P1 P2"), ("val", "P3")):
        labelled(tmp_path / split, "images/part1/images", "labelTxt-v1.0/labelTxt/{}.txt", names, writers.dota())
        for name in names.split():
            put(tmp_path / split / f"labelTxt-v1.5/DOTA-v1.5_{split}/{name}.txt", writers.dota(OBJECTS[:1]))
    put(tmp_path / "test/images/P4.jpg")

    dataset = load_dataset(tmp_path)

    assert stems(dataset) == {"train": "P1 P2", "val": "P3"}
    assert {len(sample.boxes) for sample in dataset.split("all")} == {2}
    notes = " ".join(map(str, dataset.problems))
    assert "test/images: its 1 images have no labels" in notes
    assert "a second set of labels" in notes


def test_visdrone_in_full_leaves_out_the_unlabelled_challenge(tmp_path):
    for part, name in (("train", "a"), ("val", "b"), ("test-dev", "c")):
        labelled(tmp_path / f"VisDrone2019-DET-{part}", "images", "annotations/{}.txt", name, writers.visdrone())
    put(tmp_path / "VisDrone2019-DET-test-challenge/images/d.jpg")

    assert stems(load_dataset(tmp_path)) == {"train": "a", "val": "b", "test": "c"}


@pytest.mark.parametrize(
    ("lists", "splits"),
    [
        ({"train": "a b", "val": "c", "trainval": "a b c", "test": "d"}, {"train": "a b", "val": "c", "test": "d"}),
        ({"trainval": "a b c", "val": "c", "test": "d"}, {"train": "a b", "val": "c", "test": "d"}),
    ],
)
def test_voc_devkit(tmp_path, lists, splits):
    root = tmp_path / "VOCdevkit/VOC2007"
    labelled(root, "JPEGImages", "Annotations/{}.xml", "a b c d", writers.voc())
    for name, members in lists.items():
        put(root / f"ImageSets/Main/{name}.txt", members.replace(" ", "\n"))
    put(root / "ImageSets/Main/car_val.txt", "a -1\n")
    put(root / "ImageSets/Segmentation/val.txt", "a\n")
    put(root / "SegmentationClass/a.png")

    assert stems(load_dataset(tmp_path)) == splits


def test_val_is_drawn_from_train_and_never_from_test(tmp_path):
    labelled(tmp_path, "train", "train/{}.xml", "a b c d e", writers.voc())
    labelled(tmp_path, "test", "test/{}.xml", "f", writers.voc())

    dataset = load_dataset(tmp_path)

    assert {name: len(samples) for name, samples in dataset.splits.items()} == {"train": 4, "val": 1, "test": 1}
    assert stems(dataset)["test"] == "f"


def test_coco_in_full_or_by_one_file(tmp_path):
    for split, names in (("train", ["a.jpg", "b.jpg"]), ("val", ["a.jpg"])):
        for name in names:
            put(tmp_path / f"{split}2017" / name)
        put(tmp_path / f"annotations/instances_{split}2017.json", json.dumps(writers.coco(names)))
        put(tmp_path / f"annotations/captions_{split}2017.json", json.dumps({"images": [], "annotations": []}))

    dataset = load_dataset(tmp_path)

    assert (stems(dataset), dataset.problems) == ({"train": "a b", "val": "a"}, [])
    assert dataset.split("val")[0].path == tmp_path / "val2017/a.jpg"
    assert stems(load_dataset(tmp_path / "annotations/instances_val2017.json")) == {"val": "a"}


def test_roboflow_coco_export_loses_its_parent_class(tmp_path):
    for split, name in (("train", "a.jpg"), ("valid", "b.jpg")):
        document = writers.coco([name])
        classes = [{**category, "supercategory": "things"} for category in document["categories"]]
        document["categories"] = [{"id": 0, "name": "things", "supercategory": "none"}, *classes]
        put(tmp_path / split / name)
        put(tmp_path / split / "_annotations.coco.json", json.dumps(document))

    dataset = load_dataset(tmp_path)

    assert (dataset.class_names, stems(dataset)) == (("car", "truck"), {"train": "a", "val": "b"})


@pytest.mark.parametrize(("labels", "text"), [("labels/{}.txt", writers.yolo()), ("labelTxt/{}.txt", writers.dota())])
def test_roboflow_export_keeps_to_its_own_folder(tmp_path, labels, text):
    root = tmp_path / "export"
    labelled(root / "train", "images", labels, "a", text)
    labelled(root / "valid", "images", labels, "b", text)
    labelled(tmp_path / "train", "images", labels, "stranger", text)
    put(root / "data.yaml", "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: [car, truck]\n")

    dataset = load_dataset(root)

    assert (dataset.class_names, stems(dataset)) == (("car", "truck"), {"train": "a", "val": "b"})


def test_cvats_yolo_export_of_images_that_lay_in_a_folder_called_images(tmp_path):
    labelled(tmp_path, "images/train/images", "labels/train/images/{}.txt", "a", writers.yolo())
    put(tmp_path / "train.txt", "data/images/train/images/a.jpg\n")
    put(tmp_path / "data.yaml", "path: .\ntrain: train.txt\nnames: [car, truck]\n")

    assert [len(sample.boxes) for sample in load_dataset(tmp_path).split("all")] == [2]


def test_simd_in_full_has_labels_beside_images_and_lists_from_another_machine(tmp_path):
    labelled(tmp_path, "SIMD", "SIMD/{}.txt", "a b c", writers.yolo())
    for name, member in (("training", "a"), ("validation", "b"), ("test", "c")):
        put(tmp_path / f"{name}.txt", f"/content/data/obj/{member}.jpg\n")
    put(tmp_path / "obj.names", "\ufeffvéhicule léger\r\n\r\n卡车 \r\n")

    dataset = load_dataset(tmp_path)

    assert stems(dataset) == {"train": "a", "val": "b", "test": "c"}
    assert dataset.class_names == ("véhicule léger", "卡车")


@pytest.mark.parametrize(
    "description",
    [
        "train: images/train\nval: images/val\nnames: [no, 010]\n",
        "\ufefftrain:\timages\\train\r\n\r\nval: ./Images/Val/ # x\r\ntest:\r\nnames:\r\n\t1: 010\r\n\t0: no\r\n",
        "path: C:\\Users\\me\\set\ntrain: images/train\nval: [images/val]\nnc: 2\nnames: ['no', '010']\n",
        "path: ../datasets/set\ntrain: images/train\nval: images/val\nnames: [no, 010]\ndownload: exit 1\n",
        "train: /home/me/set/images/train\nval: val.txt\nnames: [no, 010]\n",
        "names: [no, 010]\n",
    ],
)
def test_descriptions_as_people_write_them(tmp_path, description):
    file = yolo_folders(tmp_path, description)
    if "val.txt" in description:
        put(tmp_path / "val.txt", "./images/val/c.jpg\n")

    for path in (tmp_path, file):
        dataset = load_dataset(path)
        assert dataset.class_names == ("no", "010")
        assert all("does not exist, so" in problem.message for problem in dataset.problems)
        assert bool(dataset.problems) == ("set" in description)
        assert stems(dataset) == {"train": "a b", "val": "c"}


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ("train: images/train\nval: images/val\nnames: [car]\n", r"a\.txt:2: class 1 has no name"),
        ("train: images/train\nval: images/val\nnames: [car, truck\n", r"data\.yaml:\d: not valid YAML"),
        ("train: pictures\nval: images/val\nnames: [car, truck]\n", "train: 'pictures' does not exist"),
        ("train: images/train\nval: images/vall\nnames: [car, truck]\n", "val: 'images/vall' does not exist"),
        ("train: images/train\nnc: 3\nnames: [car, truck]\n", "'nc' gives another number"),
        ("train: images/train\nnames: {1: car, 2: truck}\n", "count up from 0"),
        ("train: images/train\nnames: [car, truck]\nkpt_shape: [2, 2]\n", "key-point labels"),
        ("names: " + "[" * 5000, "not valid YAML"),
    ],
    ids=range(8),
)
def test_a_wrong_description_is_explained(tmp_path, description, cause):
    yolo_folders(tmp_path, description)

    with pytest.raises(InputError, match=cause):
        load_dataset(tmp_path)


def test_yaml_tags_run_nothing(tmp_path):
    marker = tmp_path / "made"
    yolo_folders(tmp_path, f"names: [car, truck]\nextra: !!python/object/apply:os.mkdir ['{marker}']\n")

    assert load_dataset(tmp_path).class_names == ("car", "truck")
    assert not marker.exists()


@pytest.mark.parametrize("description", ["train: images/train\nval: images/val\nnames: [a, b]", "names: [a, b]"])
def test_an_image_never_takes_the_labels_of_its_namesake_in_another_split(tmp_path, description):
    yolo_folders(tmp_path, description)
    put(tmp_path / "images/val/a.jpg")
    put(tmp_path / "images/val/z.jpg")
    put(tmp_path / "labels/train/z.txt", writers.yolo())

    dataset = load_dataset(tmp_path)

    assert {sample.path.stem: len(sample.boxes) for sample in dataset.split("val")} == {"a": 0, "c": 2, "z": 0}
    assert [problem.path.name for problem in dataset.problems] == ["z.txt"]


def test_a_split_without_any_labels_is_an_error(tmp_path):
    yolo_folders(tmp_path, "train: images/train\nval: images/val\nnames: [a, b]")
    shutil.rmtree(tmp_path / "labels/train")

    with pytest.raises(InputError, match="no train image has a label file"):
        load_dataset(tmp_path)


def test_images_in_both_train_and_val_are_reported(tmp_path):
    yolo_folders(tmp_path, "train: images/train\nval: images\nnames: [a, b]")

    assert "2 images are in both train and val" in str(load_dataset(tmp_path).problems[0])


def test_links_are_followed_once_and_hidden_files_passed_over(tmp_path):
    root = tmp_path / "set"
    put(tmp_path / "store/a.jpg")
    put(tmp_path / "store/._a.jpg", "a resource fork")
    put(root / "labels/a.txt", writers.yolo())
    (root / "images").symlink_to(tmp_path / "store")
    (root / "labels/again").symlink_to(root)

    assert [len(sample.boxes) for sample in load_dataset(root).split("all")] == [2]


def test_broken_and_missing_images_are_errors(tmp_path):
    yolo_folders(tmp_path, "train: images/train\nval: val.txt\nnames: [a, b]")
    put(tmp_path / "images/train/b.jpg", "not a picture")
    put(tmp_path / "val.txt", "images/val/c.jpg\nimages/val/a.jpg\n")

    problems = inspect_dataset(tmp_path).problems

    assert [(p.path.name, p.line, p.fatal) for p in problems] == [("b.jpg", None, True), ("val.txt", 2, True)]


def test_paths_that_hold_no_data_set(tmp_path):
    put(tmp_path / "a.jpg")
    for path, cause in ((".", "holds no labelled images"), ("a.jpg", "is not a data set"), ("b", "does not exist")):
        with pytest.raises(InputError, match=cause):
            load_dataset(tmp_path / path)
