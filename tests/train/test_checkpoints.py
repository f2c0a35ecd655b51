import hashlib
import json
import lzma
from pathlib import Path

import pytest
import safetensors.torch
import torch

from rsedge.errors import InputError
from rsedge_train import build_model
from rsedge_train.checkpoints import load_checkpoint
from rsedge_train.training import resume


@pytest.fixture
def format_1(tmp_path):
    """An unfinished run's checkpoint from release 0.1. Its arrays are stored as zeros, and get values here."""
    path = tmp_path / "last.safetensors"
    path.write_bytes(lzma.decompress(Path(__file__).with_name("format-1.safetensors.xz").read_bytes()))
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata()
    tensors = {name: each.clone() for name, each in safetensors.torch.load_file(path).items()}
    torch.manual_seed(0)
    for name, tensor in tensors.items():
        if tensor.ndim and "anchors" not in name:
            tensor.uniform_(*((-0.05, 0.05) if tensor.ndim > 1 and "exp_avg_sq" not in name else (0.5, 1)))
    safetensors.torch.save_file(tensors, path, metadata)
    return path, tensors


def test_a_format_1_checkpoint_opens_whole(format_1):
    path, stored = format_1

    checkpoint = load_checkpoint(path)

    model = checkpoint.detector()
    assert (model.arch.name, checkpoint.state.recipe.optimizer, checkpoint.state.step) == ("yolov5n-rca", "adamw", 2)
    assert torch.equal(model.heads.anchors, stored["average.anchors"])
    assert all(torch.equal(weight, stored[f"average.{name}"]) for name, weight in model.named_parameters())
    assert sorted(each.sum().item() for each in checkpoint.tensors.values()) == sorted(
        each.sum().item() for each in stored.values()
    )


def test_an_unfinished_format_1_run_resumes_with_its_optimizer(format_1, tiny_data):
    path, _ = format_1

    resume(path.parent, tiny_data, changes={"recipe": "default"}, device="cpu", export=False)

    ended = load_checkpoint(path)
    assert (ended.state.finished, ended.state.step, ended.tensors["optimizer.0.step"]) == (True, 6, 6)


def test_a_later_format_is_refused(tmp_path):
    safetensors.torch.save_file({}, tmp_path / "3", {"rsedge": '{"format_version": 3}'})
    with pytest.raises(InputError, match="Upgrade rsedge"):
        load_checkpoint(tmp_path / "3")


@pytest.mark.parametrize(
    ("arch", "digest"), [("aerial-n", "c1d5287bcb9a"), ("yolov5n-rca", "4f8ef80e8ae6"), ("yolo-hr-n", "896eceea04e0")]
)
def test_layers_keep_the_names_and_order_that_stored_checkpoints_have(arch, digest):
    layout = [(name, list(tensor.shape)) for name, tensor in build_model(arch, 2).state_dict().items()]
    assert hashlib.sha256(json.dumps(layout).encode()).hexdigest()[:12] == digest
