"""The stand-ins accept no name of their own making, so whatever runs on them uses only names that really exist."""

import inspect
import re
import shutil

import pytest

from rsedge.cuda import context
from tests.backends.stand_in_cuda import Driver, Machine, make_pycuda
from tests.backends.stand_in_tensorrt import make_tensorrt
from tests.plugins.programs import run_program


def members(stand_in, path=()):
    """The dotted path and the value of every public name."""
    for name, member in vars(stand_in).items():
        if not name.startswith("_"):
            yield (*path, name), member
            if inspect.isclass(member):
                yield from members(member, (*path, name))


def look_up(module, path):
    for name in path:
        assert hasattr(module, name), f"{'.'.join(path)} does not exist"
        module = getattr(module, name)
    return module


@pytest.mark.parametrize("bindings", ["tensorrt_rtx", "tensorrt"])
def test_every_tensorrt_name_and_argument_exists(bindings):
    trt = pytest.importorskip(bindings)
    names = dict(members(make_tensorrt(Machine())[0]))
    assert ("IExecutionContext", "execute_async_v3") in names

    for path, member in names.items():
        real = look_up(trt, path)
        if inspect.isfunction(member):
            # pybind11 writes each overload's signature into the docstring.
            overloads = [re.findall(r"(\w+): ", found) for found in re.findall(rf"{path[-1]}\((.*)\) ->", real.__doc__)]
            ours = list(inspect.signature(member).parameters)
            by_keyword = path[-1] == "set_timing_cache"
            assert any(theirs == ours if by_keyword else len(theirs) >= len(ours) for theirs in overloads), path
    for name, severity in make_tensorrt(Machine())[0].ILogger.Severity.__members__.items():
        assert int(getattr(trt.ILogger.Severity, name)) == severity
    assert {"phase_start", "step_complete", "phase_finish"} <= set(dir(trt.IProgressMonitor))


def test_every_pycuda_name_exists():
    cuda = pytest.importorskip("pycuda.driver", exc_type=ImportError)
    stand_in = make_pycuda(Machine())

    for path, _ in members(stand_in):
        if path[0] != "mem_alloc":  # a function, for which the stand-in has the class of its result
            look_up(cuda, path)
    for name in ("memcpy_htod_async", "memcpy_dtoh_async", "memcpy_dtod_async", "memset_d8_async"):
        # Boost.Python writes the signature into the docstring. The order of source and target is what matters.
        theirs = re.findall(r"\(\w+\)(\w+)", getattr(cuda, name).__doc__.split("->")[0])
        assert theirs == list(inspect.signature(getattr(stand_in, name)).parameters)
    assert callable(cuda.mem_alloc)
    assert cuda.host_alloc_flags.DEVICEMAP == stand_in.host_alloc_flags.DEVICEMAP
    assert "mem_flags" in cuda.pagelocked_empty.__doc__


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_every_driver_function_and_number_exists():
    header = run_program("nvcc", "-E", "-x", "c++", "-include", "cuda.h", "/dev/null")
    numbers = dict(re.findall(r"(CU\w+) = (\d+)", header))

    for name in (name for name in vars(Driver) if name.startswith("cu")):
        [arguments] = re.findall(rf"\b{name}\(([^)]*)\);", header)
        assert len(arguments.split(",")) == len(inspect.signature(getattr(Driver, name)).parameters) - 1
    attributes = ("MULTIPROCESSOR_COUNT", "INTEGRATED", "COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR")
    ours = context._MULTIPROCESSORS, context._INTEGRATED, context._CAPABILITY_MAJOR, context._CAPABILITY_MINOR
    assert tuple(int(numbers[f"CU_DEVICE_ATTRIBUTE_{name}"]) for name in attributes) == ours
    assert int(numbers["CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL"]) == context._POINTER_DEVICE
    assert int(numbers["CUDA_ERROR_STUB_LIBRARY"]) == context._STUB_LIBRARY
    assert int(numbers["CUDA_ERROR_NO_DEVICE"]) == context._NO_DEVICE
