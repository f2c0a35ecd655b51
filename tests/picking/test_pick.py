import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from fixtures.scoring_cases import found
from rsedge.cli import main
from rsedge.datasets import load_dataset
from rsedge.picking.selection import appraise, choose
from rsedge.synthetic import write_clip
from tests.export import spots


@pytest.fixture
def model(tmp_path):
    return spots.write_model(tmp_path / "spots.onnx")


def pick(model, *arguments):
    return CliRunner().invoke(main, ["pick", "--device", "cpu", "--model", *map(str, (model, *arguments))])


def appraisal(scene, score):
    image = np.random.default_rng(scene).integers(255, size=(8, 8, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
    return appraise(image, (64, 64), found([(0, 0, 9, 9)] * 3, score), 0.3, 1)


def test_each_scene_is_taken_once_before_any_is_taken_twice():
    scenes = [0] * 50 + [1, 2, 3]

    assert sorted(scenes[index] for index in choose([appraisal(scene, 0.3) for scene in scenes], 4)) == [0, 1, 2, 3]


def test_doubtful_frames_go_before_sure_and_nearly_empty_ones():
    assert set(choose([appraisal(*each) for each in enumerate([0.99, 0.3, 0.06, 0.35, 0.95])], 2)) == {1, 3}


def test_frames_like_those_already_labelled_are_avoided():
    assert choose([appraisal(0, 0.3), appraisal(0, 0.3), appraisal(1, 0.9)], 1, labelled=1) == [2]


@pytest.mark.parametrize("label_format", ["yolo", "coco"])
def test_picked_photos_are_a_data_set_with_the_models_boxes(model, tmp_path, label_format):
    for flight in ("north", "south"):  # with the same names
        spots.write_images(tmp_path / "flights" / flight, range(3))

    result = pick(
        model, "--source", tmp_path / "flights/**", "--count", 3, "--format", label_format, "--out", tmp_path / "out"
    )

    dataset = load_dataset(tmp_path / "out")
    assert "Wrote 3 of 6 frames" in result.stderr
    assert (dataset.class_names, dataset.problems) == (("red", "green"), [])
    assert sorted(sample.path.stem[-1] for sample in dataset.split("all")) == ["0", "1", "2"]
    for sample in dataset.split("all"):
        objects = np.column_stack([sample.class_ids, sample.boxes]).round().tolist()
        assert sorted(objects) == sorted(spots.scene(int(sample.path.stem[-1]))[1])


def test_a_videos_frames_are_named_by_their_numbers(model, tmp_path):
    write_clip(clip := tmp_path / "my clip.mp4", frames=12, hw=(96, 128))

    assert pick(model, "--source", clip, "--count", 3, "--out", tmp_path / "out").exit_code == 0

    capture = cv2.VideoCapture(str(clip))
    frames = np.stack([capture.read()[1] for _ in range(12)]).astype(int)
    files = list((tmp_path / "out/images").iterdir())
    assert len(files) == 3
    for file in files:
        assert file.name == f"my_clip_{np.abs(frames - cv2.imread(str(file))).sum(axis=(1, 2, 3)).argmin():06}.jpg"


def test_a_rerun_leaves_nothing_stale_and_never_costs_corrected_labels(model, tmp_path):
    arguments = "--source", spots.write_images(tmp_path / "photos", range(5)), "--out", tmp_path / "out"
    pick(model, *arguments, "--count", 4)

    assert pick(model, *arguments, "--count", 2).exit_code == 0
    corrected, _ = (tmp_path / "out/labels").iterdir()
    corrected.write_text("0 0.5 0.5 0.1 0.1\n")
    refused = pick(model, *arguments, "--count", 1)

    assert (refused.exit_code, corrected.read_text()) == (1, "0 0.5 0.5 0.1 0.1\n")
    assert len(list((tmp_path / "out/images").iterdir())) == 2


def test_labelled_images_are_skipped_and_a_broken_one_is_named(model, tmp_path):
    data = spots.write_dataset(tmp_path / "data")
    spots.write_images(tmp_path / "new", range(50, 52))
    (tmp_path / "new/broken.jpg").write_text("no picture")

    sources = "--source", data / "images/val", "--source", tmp_path / "new"
    result = pick(model, *sources, "--data", data, "--out", tmp_path / "out")

    assert result.exit_code == 1 and "broken.jpg" in result.stderr
    assert sorted(file.name for file in (tmp_path / "out/images").iterdir()) == ["new_50.png", "new_51.png"]
