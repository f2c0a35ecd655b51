"""`why_no_gpu` and `rsedge info`."""

import json
import sys

import pytest
from click.testing import CliRunner

from fixtures.spots import spot_model
from rsedge import Runtime
from rsedge.backends.devices import why_no_gpu
from rsedge.cli import main
from rsedge.cuda import requirements
from rsedge.engines import Profile, build_engine, library
from rsedge.errors import DeviceError


def info(*arguments):
    result = CliRunner().invoke(main, ["info", *map(str, arguments)])
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def model_path(tmp_path):
    (tmp_path / "m.onnx").write_bytes(spot_model().content)
    return tmp_path / "m.onnx"


@pytest.mark.parametrize("version", ["10.3.0", "10.16.1.11", "11.4.0.106"])
def test_tensorrt_10_3_and_later_are_accepted(machine, version):
    machine.tensorrt.__version__ = version

    assert why_no_gpu() is None


@pytest.mark.parametrize("version", ["8.5.2.2", "8.6.2", "10.2.0"])
def test_an_older_tensorrt_is_refused(machine, version):
    machine.tensorrt.__version__ = version

    with pytest.raises(DeviceError, match=f"TensorRT {version} is too old.*JetPack 6.1"):
        Runtime(spot_model(), device="cuda")


@pytest.mark.parametrize(
    ("part", "remove", "fix"),
    [
        ("GPU", lambda machine, patch: patch.setattr(machine, "capability", (6, 1)), "needs sm_75"),
        ("GPU", lambda machine, patch: patch.setattr(machine, "gpu_count", 0), "There is no GPU 0"),
        ("TensorRT", lambda machine, patch: patch.setattr(library, "find_spec", lambda name: None), "'.[gpu]'"),
        ("pycuda", lambda machine, patch: patch.setitem(sys.modules, "pycuda.driver", None), "'.[gpu]'"),
        ("CUDA kernels", lambda machine, patch: patch.setattr(requirements, "find_library", lambda name: None), "nvcc"),
    ],
)
def test_each_missing_part_has_its_fix(machine, monkeypatch, model_path, part, remove, fix):
    remove(machine, monkeypatch)

    parts = {each["name"]: each for each in json.loads(info("--model", model_path, "--json"))["machine"]}

    assert fix in why_no_gpu()
    assert not parts[part]["ok"] and fix in parts[part]["detail"] and parts[part]["detail"] in why_no_gpu()
    assert parts["Default device"]["detail"] == "cpu"


@pytest.mark.parametrize(
    ("release", "advice"), [(None, "put its nvcc on the PATH"), ("11.8", "is of CUDA 11.8"), ("12.6", "RSEDGE_CUDA=ON")]
)
def test_the_advice_for_missing_kernels_fits_the_nvcc_that_is_there(monkeypatch, tmp_path, release, advice):
    monkeypatch.setattr(requirements, "find_library", lambda name: None)
    monkeypatch.setenv("CUDACXX", str(nvcc := tmp_path / "nvcc"))
    if release:
        nvcc.write_text(f"#!/bin/sh\necho 'Cuda compilation tools, release {release}, V{release}.1'\n")
        nvcc.chmod(0o755)

    with pytest.raises(DeviceError, match=advice):
        requirements.cuda_kernels()


def test_info_shows_a_working_gpu_and_the_model(machine, model_path):
    text = " ".join(info("--model", model_path).split())

    for expected in (
        "CUDA up to 12.6",
        "cuda:1 Stand-in (sm_86, 8 SMs), 8 GiB",
        "TensorRT 10.3.0",
        "Default device cuda:0, with TensorRT",
    ):
        assert expected in text
    assert "classes red, green, blue" in text


def test_info_says_whether_an_engine_runs_here(machine, tmp_path):
    path = build_engine(spot_model(), tmp_path / "m.engine", Profile((96, 128))).path
    assert json.loads(info("--model", path, "--json"))["model"]["runs_here"] == "yes"

    machine.name = "Orin"
    assert "but this is TensorRT 10.3.0 on Orin" in json.loads(info("--model", path, "--json"))["model"]["runs_here"]


def test_info_works_on_this_machine_and_keeps_escapes_off_the_terminal(tmp_path):
    (tmp_path / "m.onnx").write_bytes(spot_model(arch="\x1b[2J[bold]").content)

    assert r"\x1b[2J[bold]" in info("--model", tmp_path / "m.onnx")
