import os

import numpy as np
import pytest
import safetensors.torch
import torch

from rsedge.errors import InputError
from rsedge.model import save_model
from rsedge_train import build_model
from rsedge_train.checkpoints import RunState
from rsedge_train.export import describe_run
from rsedge_train.pretrained import Pretrained, equalise_filters, load_pretrained, recalibrate_batch_norm, transfer
from rsedge_train.recipes import Recipe
from tests.train.models import lively

NAMES = ("boat", "Storage Tank", "car")
SIZES = np.array([[20, 30]], np.float32)


@pytest.mark.parametrize("arch", ["aerial-n", "yolov5n-rca", "yolo-hr-n"])
def test_a_model_file_gives_back_a_network_that_computes_the_same_even_while_training(exported, arch, tmp_path):
    model, images = lively(arch), torch.rand(4, 3, 128, 128) ** 3
    save_model(exported(arch), describe_run(RunState(Recipe(), "", NAMES), model), tmp_path / "m.ONNX")

    loaded = load_pretrained(tmp_path / "m.ONNX")
    recalibrate_batch_norm(loaded.model, images)

    assert loaded.class_names == NAMES
    assert (loaded.model(images) - model(images)).abs().mean() < 0.005
    assert (loaded.model.train()(images) - model(images)).abs().mean() < 0.02


def test_classes_carry_over_by_name_into_another_class_count():
    source, model, images = lively("yolov5n"), build_model("yolov5n", 2).eval(), torch.rand(1, 3, 64, 64)

    assert transfer(Pretrained(source, NAMES), model, ("pylon", "storage_tank"), SIZES)

    torch.testing.assert_close(model(images)[..., [0, 1, 2, 3, 4, 6]], source(images)[..., [0, 1, 2, 3, 4, 6]])


def test_another_family_takes_the_layers_that_fit_and_another_width_is_refused():
    source, model = Pretrained(lively("yolov5n"), NAMES), build_model("yolo-hr-n", 3)

    assert not transfer(source, model, NAMES, SIZES)
    assert torch.equal(model.body.stage4.halve.conv.weight, source.model.body.stage4.halve.conv.weight)
    with pytest.raises(InputError, match="do not fit"):
        transfer(source, build_model("yolov5s", 3), NAMES, SIZES)


def test_the_layers_that_a_file_lacks_start_as_they_would_from_scratch():
    model, images = build_model("yolo-hr-n", 3), torch.rand(4, 3, 128, 128)

    transfer(Pretrained(lively("yolov5n"), NAMES), model, NAMES, SIZES)
    recalibrate_batch_norm(model, images)

    assert min(features.std((0, 2, 3)).mean() for features in model.train().body(images)) > 0.05


def test_a_pt_file_is_read_without_running_what_it_names(tmp_path):
    class Note:
        def __reduce__(self):
            return safetensors.torch.save_file, ({}, str(tmp_path / "written"))

    # Our own yolov5n, pickled whole, has the layout of a YOLOv5 checkpoint.
    model, images = lively("yolov5n"), torch.rand(1, 3, 64, 64)
    expected = model.predict(images)
    model.names = dict(enumerate(NAMES))
    model.heads.anchors /= torch.tensor(model.arch.strides)[:, None, None]
    torch.save({"model": model, "ema": None, "note": Note(), "best_fitness": np.array([0.5])}, tmp_path / "v5.pt")

    loaded = load_pretrained(tmp_path / "v5.pt")

    assert os.listdir(tmp_path) == ["v5.pt"]  # noqa: PTH208
    assert loaded.class_names == NAMES
    torch.testing.assert_close(loaded.model.predict(images), expected)


def test_a_published_yolov5n_is_imported_whole(real_data):
    loaded = load_pretrained(real_data / "weights" / "yolov5n.pt")
    assert sum(weight.numel() for weight in loaded.model.parameters()) == 1_872_157
    assert loaded.class_names[:3] == ("person", "bicycle", "car")
    assert loaded.model.heads.anchors[0].tolist() == [[10, 13], [16, 30], [33, 23]]


@pytest.mark.parametrize("name", ["x.pt", "x.safetensors", "x.onnx"])
@pytest.mark.parametrize("content", [b"", b"not weights at all"])
def test_other_files_are_refused_by_name(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        load_pretrained(tmp_path / name)


def test_equalised_filters_have_one_size_and_compute_the_same():
    source, images = Pretrained(lively("aerial-n"), ()), torch.rand(1, 3, 64, 64)

    model = equalise_filters(source).model

    assert torch.allclose(model(images), source.model(images), atol=1e-3)
    for block in model.body.stem, model.body.stage5.halve:
        assert block.conv.weight.square().mean(dim=(1, 2, 3)).sqrt().tolist() == pytest.approx(
            [0.1] * len(block.norm.bias)
        )
