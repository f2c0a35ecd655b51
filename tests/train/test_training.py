import json
import os
import subprocess
import sys
import time
from dataclasses import replace

import pytest
import torch

from rsedge.errors import InputError, RsedgeError
from rsedge.model import load_model
from rsedge.synthetic import write_dataset
from rsedge_train.ablation import rows_of
from rsedge_train.checkpoints import load_checkpoint
from rsedge_train.recipes import RECIPES, Recipe
from rsedge_train.run_folder import folder_to_resume, new_folder
from rsedge_train.training import resume, train
from tests.train.commands import rsedge

QUICK = Recipe(imgsz=128, crop=64, batch=16, epochs=2, validate_every=1, box_loss="awiou")
SMALL = ["--imgsz", "128", "--crop", "64", "--batch", "16"]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_model_learns_from_scratch_and_its_file_scores_as_the_trainer_said(tmp_path, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("torch sees no GPU")
    data, out = write_dataset(tmp_path / "data", train=24, val=6, hw=(128, 128)), tmp_path / "run"
    options = ["--arch", "aerial-n", "--epochs", 40, "--validate-every", 40, "--device", device]

    trained = rsedge("train", "--data", data, "--out", out, *SMALL, *options)

    assert trained.stdout == f"{out / 'best.onnx'}\n"
    said = json.loads((out / "results.json").read_text())
    assert said["map50"] > 0.05  # an untrained model scores about 0.001
    assert load_model(out / "best.onnx").info.ranges
    assert {"curves.png", "pr-curves.png", "confusion.png", "predictions.jpg"} < {path.name for path in out.iterdir()}
    if device == "cpu":
        scored = json.loads(rsedge("eval", "--model", out / "best.onnx", "--data", data, "--json").stdout)
        assert scored["map"] == pytest.approx(said["map"], abs=0.01)


def test_a_killed_run_resumes_to_the_very_weights_of_one_left_alone(tiny_data, tmp_path):
    recipe = replace(QUICK, epochs=5)
    script = (
        "import sys; from rsedge_train.recipes import *; from rsedge_train.training import Path, train;"
        f"train(Path(sys.argv[1]), {recipe!r}, Path(sys.argv[2]), device='cpu',"
        "report=lambda what, *_: 'epoch 4' in what and (print(flush=True), input()))"
    )
    command = [sys.executable, "-c", script, tiny_data, tmp_path / "killed"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        with pytest.raises(InputError, match="Another process"):
            resume(tmp_path / "killed")
        process.kill()
    assert load_checkpoint(tmp_path / "killed" / "last.safetensors").state.step == 4

    with pytest.raises(InputError, match="epochs 5, not 9"):
        resume(tmp_path / "killed", changes={"epochs": 9})
    resume(tmp_path / "killed", changes={"epochs": 5}, device="cpu", export=False)
    train(tiny_data, recipe, tmp_path / "alone", device="cpu", workers=1, export=False)

    killed, alone = (load_checkpoint(tmp_path / run / "last.safetensors") for run in ("killed", "alone"))
    assert killed.state.history == alone.state.history
    assert alone.tensors["box_loss.running_mean"] != 1
    torch.testing.assert_close(killed.tensors, alone.tensors, rtol=0, atol=0)


def test_two_processes_under_torchrun_share_an_epoch_and_fine_tune_the_bundled_model(tiny_data, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    loopback = ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    options = ["--data", tiny_data, "--init", "bundled", "--epochs", "2", "--out", tmp_path, "--device", "cpu", *SMALL]

    ran = subprocess.run(
        [*torchrun, *loopback, "-m", "rsedge", "train", *options],
        capture_output=True,
        text=True,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )

    assert ran.stdout == f"{tmp_path / 'best.onnx'}\n", ran.stderr
    info = load_model(tmp_path / "best.onnx").info
    assert (info.arch, info.activation, info.training["steps"]) == ("aerial-n", "relu", 2)
    assert info.training["map50"] > 0.5


def test_a_time_budget_ends_the_run(tiny_data, tmp_path, monkeypatch):
    ticks = iter(range(0, 10_000, 20))
    clock = type("Clock", (), {"monotonic": staticmethod(lambda: next(ticks))})
    for module in ("loop", "training"):
        monkeypatch.setattr(f"rsedge_train.{module}.time", clock)

    train(tiny_data, replace(QUICK, minutes=1, epochs=1, validate_every=9), tmp_path, export=False)

    state = load_checkpoint(tmp_path / "last.safetensors").state
    assert (state.step, state.seconds, state.finished) == (3, 60, True)


def test_a_run_that_stops_improving_stops_early(tiny_data, tmp_path, monkeypatch):
    maps = iter([0.1, 0.3, 0.2, 0.3, 0.9])
    monkeypatch.setattr("rsedge_train.loop.validate", lambda *_: type("Scores", (), {"map": 0, "map50": next(maps)}))

    train(tiny_data, replace(RECIPES["rca"], arch="yolov5n", imgsz=64, patience=4), tmp_path, export=False)

    assert [row["epoch"] for row in load_checkpoint(tmp_path / "last.safetensors").state.history] == [2, 4, 6, 8]
    assert load_checkpoint(tmp_path / "best.safetensors").state.history[-1]["epoch"] == 4


def test_divergence_is_an_error_and_spares_the_last_checkpoint(tiny_data, tmp_path):
    with pytest.raises(RsedgeError, match="lower --lr"):
        train(tiny_data, replace(QUICK, lr=1e30), tmp_path)
    assert all(tensor.isfinite().all() for tensor in load_checkpoint(tmp_path / "last.safetensors").tensors.values())


def test_a_new_run_never_takes_an_old_ones_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = new_folder(None), new_folder(None)
    for age, folder in enumerate([first, second]):
        (folder / "last.safetensors").touch()
        os.utime(folder / "last.safetensors", (0, time.time() - 100 * age))

    assert (first.name, second.name, folder_to_resume(None)) == ("train", "train-2", first)
    with pytest.raises(InputError, match="--resume"):
        new_folder(first)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--epochs", 1, "--minutes", 1], "not both"),
        (["--minutes", "nan"], "--minutes"),
        (["--augment", "mosaic=2"], "chance from 0 to 1"),
        (["--init", "missing.pt"], "no file missing.pt"),
        (["--init", "bundled", "--arch", "yolov5s"], "do not fit"),
        (["--device", "cuda:99"], "no GPU 99"),
    ],
)
def test_a_mistake_is_one_clear_error(tiny_data, tmp_path, options, message):
    ran = rsedge("train", "--data", tiny_data, "--out", tmp_path, *options)
    assert ran.exit_code != 0
    assert message in ran.stderr.splitlines()[-1]


def test_an_ablation_prints_a_row_for_each_method(tiny_data, tmp_path):
    options = ["--size", "n", "--seeds", 1, "--epochs", 1, "--imgsz", 64, "--batch", 8]

    table = rsedge("ablate", "yolo-hr", "--data", tiny_data, "--out", tmp_path, *options).stdout.splitlines()

    assert [line.split("|")[1].strip() for line in table[2:]] == [row.title for row in rows_of("yolo-hr", "n")]
    trained = [load_checkpoint(tmp_path / f"{run}-0" / "best.safetensors") for run in ("baseline", "heads", "mab")]
    archs = [each.detector().arch for each in trained]
    assert [(len(arch.strides), arch.attention) for arch in archs] == [(3, False), (7, False), (7, True)]
