"""Fixtures that put a device under the code: the stand-in, or under `pytest -m gpu` the real one."""

import gc
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from rsedge.backends.onnxruntime_cuda import library as ort_library
from rsedge.backends.registry import GPU_RUNNERS
from rsedge.cuda import context as gpu
from rsedge.cuda import requirements
from rsedge.engines import library, plugin
from rsedge.native import cuda as kernels
from tests.backends.stand_in_cuda import Driver, Kernels, Machine, make_pycuda
from tests.backends.stand_in_provider import make_onnxruntime
from tests.backends.stand_in_tensorrt import make_tensorrt
from tests.plugins.devices import EMULATION
from tests.plugins.programs import INCLUDES, PLUGINS, run_compiler


@pytest.fixture(scope="session")
def emulated_kernels(tmp_path_factory):
    path = tmp_path_factory.mktemp("emulated") / "librsedge_cuda.so"
    flags = "-std=c++17", "-O1", "-fPIC", "-ffp-contract=off", "-shared", *INCLUDES, f"-I{EMULATION}"
    run_compiler(*flags, EMULATION / "runtime.cpp", "-xc++", *(PLUGINS / "cuda").glob("*.cu"), "-o", path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "find_library", lambda name: path)
        emulated = kernels._library.__wrapped__()
    emulated.emulate_device(1, 64)  # blocks that wait for each other are slow here, and tested elsewhere
    return emulated


@pytest.fixture
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("RSEDGE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def stand_in_gpu(monkeypatch, own_cache, emulated_kernels):
    """A driver, pycuda and the emulated kernels, but no runner."""
    machine = Machine()
    cuda = make_pycuda(machine)
    monkeypatch.delenv("RSEDGE_GPU_RUNNER", raising=False)
    monkeypatch.setitem(sys.modules, "pycuda", SimpleNamespace(driver=cuda))
    monkeypatch.setitem(sys.modules, "pycuda.driver", cuda)
    monkeypatch.setattr(gpu, "_driver", lambda: Driver(machine))
    monkeypatch.setattr(gpu, "_primary_context", gpu._primary_context.__wrapped__)
    monkeypatch.setattr(gpu.DRIVER, "_owner", None)
    monkeypatch.setattr(kernels, "_library", lambda: Kernels(machine, emulated_kernels))
    for module in (plugin, requirements):
        monkeypatch.setattr(module, "find_library", lambda name: Path(f"librsedge_{name}.so"))
    monkeypatch.setattr(library, "find_spec", lambda name: None)
    monkeypatch.setattr(library, "_is_installed", lambda package: False)
    monkeypatch.setattr(ort_library, "import_onnxruntime", lambda: SimpleNamespace(get_available_providers=list))
    monkeypatch.setattr(ort_library, "has_cuda_build", lambda: False)
    library.import_tensorrt.cache_clear()
    yield machine
    gc.collect()  # a back end that was left open must go while its device is still there
    library.import_tensorrt.cache_clear()
    assert not machine.contexts, "a context was left current"


@pytest.fixture
def machine(stand_in_gpu, monkeypatch):
    """The stand-in GPU with the stand-in TensorRT."""
    stand_in_gpu.tensorrt, stand_in_gpu.faults = make_tensorrt(stand_in_gpu)
    monkeypatch.setitem(sys.modules, "tensorrt", stand_in_gpu.tensorrt)
    monkeypatch.setattr(library, "find_spec", lambda name: name == "tensorrt")
    monkeypatch.setattr(library, "_make_logger", library.cache(library._make_logger.__wrapped__))
    monkeypatch.setattr(plugin, "_library", lambda: stand_in_gpu.plugin_library)
    return stand_in_gpu


@pytest.fixture
def ort_machine(stand_in_gpu, monkeypatch):
    """The stand-in GPU with real ONNX Runtime sessions. Ask for `machine` too, to have both runners."""
    stand_in_gpu.onnxruntime = make_onnxruntime(stand_in_gpu)
    monkeypatch.setattr(ort_library, "import_onnxruntime", lambda: stand_in_gpu.onnxruntime)
    monkeypatch.setattr(ort_library, "_preload_wheels", lambda major: None)
    return stand_in_gpu


@pytest.fixture
def real_tensorrt():
    if reason := GPU_RUNNERS["tensorrt"].why_not():
        pytest.skip(reason)


@pytest.fixture(
    params=[
        "tensorrt, stand-in",
        "tensorrt, stand-in, mapped",
        "onnxruntime-cuda, stand-in",
        *(
            pytest.param(f"{name}, real{kind}", marks=pytest.mark.gpu)
            for name in GPU_RUNNERS
            for kind in ("", ", mapped")
        ),
    ]
)
def device(request, monkeypatch):
    """A GPU, with RSEDGE_GPU_RUNNER naming its runner. A desktop GPU can map memory as a Jetson does, only slowly."""
    name, kind, *mapped = request.param.split(", ")
    if kind == "stand-in":
        request.getfixturevalue("machine" if name == "tensorrt" else "ort_machine")
    elif reason := GPU_RUNNERS[name].why_not():
        pytest.skip(reason)
    monkeypatch.setenv("RSEDGE_GPU_RUNNER", name)
    found = replace(gpu.find_gpu(), integrated=bool(mapped))
    monkeypatch.setattr(requirements, "find_gpu", lambda index: found)
    yield found
    gc.collect()
