"""What users run into: odd options, odd data, and runs that do not start or do not end."""

import logging
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
import torch

from rsedge.datasets import load_dataset
from rsedge.errors import DeviceError, InputError
from rsedge.evaluation import score
from rsedge.model import load_model
from rsedge.structures.detections import Detections
from rsedge_train.ablation import _results
from rsedge_train.architectures import architecture
from rsedge_train.checkpoints import load_checkpoint
from rsedge_train.machine import open_machine
from rsedge_train.plots import save_charts
from rsedge_train.recipes import RECIPES, Recipe, adapt, conflict
from rsedge_train.training import resume, train
from tests.train.commands import rsedge

BRIEF = Recipe(arch="yolov5n", anchors="kmeans", imgsz=64, batch=8, epochs=1)


def raising(error):
    def call(*_):
        raise error

    return call


@pytest.fixture(scope="module")
def brief_run(tiny_data, tmp_path_factory):
    out = tmp_path_factory.mktemp("brief") / "runs" / "train"
    train(tiny_data, BRIEF, out, export=False)
    return out


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--recipe", "rca"], "recipe default, not rca"), (["--augment", "mosaic=0.5"], "mosaic 0.0, not 0.5")],
)
def test_resume_refuses_options_that_it_would_not_follow(brief_run, options, message):
    ran = rsedge("train", "--resume", "--out", brief_run, *options)
    assert ran.exit_code != 0
    assert message in ran.stderr


@pytest.mark.parametrize("name", RECIPES)
def test_a_repeated_command_is_no_conflict(name):
    saved = adapt(RECIPES[name], {"imgsz": 640, "minutes": 2.0}, ["blur=0.5"], architecture("yolov5n"))

    assert conflict(saved, {"recipe": name, "imgsz": 630, "minutes": 2.0, "blur": 0.5}) is None
    assert conflict(saved, vars(saved)) is None
    assert conflict(saved, {"epochs": saved.epochs}) == "minutes 2, not epochs"


def test_resume_does_not_hand_other_data_to_whichever_run_is_the_latest(brief_run, tiny_data, tmp_path, monkeypatch):
    other = shutil.copytree(tiny_data, tmp_path / "other")
    monkeypatch.chdir(brief_run.parents[1])

    with pytest.raises(InputError, match="add --out runs/train"):
        resume(data=other, export=False)
    resume(data=tiny_data, export=False)
    resume(brief_run, other, export=False)


@pytest.mark.parametrize(("name", "arch"), [("rca", "yolov5n-rca"), ("yolo-hr", "yolo-hr-n")])
def test_a_papers_recipe_keeps_its_methods_and_rate_under_init(name, arch):
    assert adapt(RECIPES[name], {}, init=architecture("yolov5n")) == replace(RECIPES[name], arch=arch)


def test_a_damaged_val_image_stops_a_run_before_it_trains_and_uses_no_name_up(tiny_data, tmp_path, monkeypatch):
    data = shutil.copytree(tiny_data, tmp_path / "data")
    image = data / "images" / "val" / "00001.jpg"
    image.write_bytes(image.read_bytes()[:-200])
    monkeypatch.chdir(tmp_path)

    with pytest.raises(InputError, match=r"00001\.jpg"):
        train(data, BRIEF)

    assert not list((tmp_path / "runs").iterdir())


def test_a_run_that_cannot_take_a_step_leaves_its_folder_free(tiny_data, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(DeviceError, match="lower --batch"):
        patch.setattr("rsedge_train.learner.Learner.step", raising(torch.OutOfMemoryError()))
        train(tiny_data, BRIEF, tmp_path)

    train(tiny_data, replace(BRIEF, batch=4), tmp_path, export=False)


def test_ctrl_c_says_how_to_carry_on(tiny_data, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("rsedge_train.loop.validate", raising(KeyboardInterrupt))

    with caplog.at_level(logging.INFO), pytest.raises(KeyboardInterrupt):
        train(tiny_data, replace(BRIEF, epochs=2), tmp_path)

    assert caplog.messages[-1].endswith(f"--resume --out {tmp_path}")
    assert load_checkpoint(tmp_path / "last.safetensors").state.step == 1


def test_one_class_in_a_few_tiny_grey_images_at_an_odd_size_and_with_no_time(tmp_path):
    for index in range(4):
        cv2.imwrite(str(tmp_path / f"{index}.png"), np.random.default_rng(index).integers(0, 255, (9, 14), np.uint8))
        (tmp_path / f"{index}.txt").write_text("0 0.5 0.5 0.3 0.3\n0 0.1 0.1 0.01 0.01" if index else "")
    options = ["--arch", "yolov5n", "--anchors", "kmeans", "--imgsz", 70, "--batch", 2, "--minutes", 1e-6]

    ran = rsedge("train", "--data", tmp_path, "--out", tmp_path / "run", *options)

    assert "little of --minutes" in ran.stderr
    assert "50% of the objects are under 2 px" in ran.stderr
    info = load_model(tmp_path / "run" / "best.onnx").info
    assert (info.class_names, info.imgsz, info.training["recipe"]["imgsz"]) == (("0",), 96, 96)


def test_opencv_leaves_the_cores_to_torch_while_a_run_lasts():
    before = cv2.getNumThreads()
    with open_machine("cpu", 0):
        assert cv2.getNumThreads() == 1
    assert cv2.getNumThreads() == before


@pytest.mark.filterwarnings("error")
def test_charts_take_any_class_name_quietly(tiny_data, tmp_path):
    samples = load_dataset(tiny_data).split("val")
    found = [Detections(each.boxes, np.ones(len(each.boxes), np.float32), each.class_ids) for each in samples]
    names = [f"车辆 ${index}$ {'very ' * 40}long" for index in range(10)]

    save_charts(tmp_path, [{"epoch": 1, "map": 0.1, "map50": 0.2, "box": 1.0}], score(samples, found, names))

    assert len(list(tmp_path.glob("*.png"))) == 3


def test_an_ablation_starts_no_further_run_once_one_has_failed(tmp_path):
    with ThreadPoolExecutor(1) as pool, pytest.raises(ValueError, match="diverged"):
        list(_results(pool, {0: partial(int, "diverged"), 1: (tmp_path / "started").touch}, 1))
    assert not (tmp_path / "started").exists()
