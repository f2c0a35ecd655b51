"""Fixtures that put a device under the code: the stand-in, or under `pytest -m gpu` the real one."""

import gc
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from rsedge.cuda import context as gpu
from rsedge.engines import library, plugin, requirements, why_no_gpu
from rsedge.native import cuda as kernels
from tests.backends.stand_in_cuda import Driver, Kernels, Machine, make_pycuda
from tests.backends.stand_in_tensorrt import make_tensorrt


@pytest.fixture
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("RSEDGE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def stand_in_gpu(monkeypatch, own_cache):
    """A driver, pycuda and kernels, but whatever TensorRT is installed."""
    machine = Machine()
    cuda = make_pycuda(machine)
    monkeypatch.setitem(sys.modules, "pycuda", SimpleNamespace(driver=cuda))
    monkeypatch.setitem(sys.modules, "pycuda.driver", cuda)
    monkeypatch.setattr(gpu, "_driver", lambda: Driver(machine))
    monkeypatch.setattr(gpu, "_primary_context", gpu._primary_context.__wrapped__)
    monkeypatch.setattr(kernels, "_library", lambda: Kernels(machine))
    for module in (plugin, requirements):
        monkeypatch.setattr(module, "find_library", lambda name: Path(f"librsedge_{name}.so"))
    yield machine
    gc.collect()  # a back end that was left open must go while its device is still there
    assert not machine.contexts, "a context was left current"


@pytest.fixture
def machine(stand_in_gpu, monkeypatch):
    """The stand-in GPU with the stand-in TensorRT."""
    stand_in_gpu.tensorrt, stand_in_gpu.faults = make_tensorrt(stand_in_gpu)
    monkeypatch.setitem(sys.modules, "tensorrt", stand_in_gpu.tensorrt)
    monkeypatch.setattr(library, "find_spec", lambda name: name == "tensorrt")
    monkeypatch.setattr(library, "_make_logger", library.cache(library._make_logger.__wrapped__))
    library.import_tensorrt.cache_clear()
    yield stand_in_gpu
    library.import_tensorrt.cache_clear()


@pytest.fixture
def real_gpu():
    if obstacle := why_no_gpu():
        pytest.skip(obstacle)


@pytest.fixture(
    params=[
        "stand-in",
        "stand-in, mapped",
        pytest.param("real", marks=pytest.mark.gpu),
        pytest.param("real, mapped", marks=pytest.mark.gpu),
    ]
)
def device(request, monkeypatch):
    """Each device with pinned and with mapped memory. A desktop GPU can map memory as a Jetson does, only slowly."""
    request.getfixturevalue("real_gpu" if request.param.startswith("real") else "machine")
    found = replace(gpu.find_gpu(), integrated=request.param.endswith("mapped"))
    monkeypatch.setattr(requirements, "find_gpu", lambda index: found)
    yield found
    gc.collect()
