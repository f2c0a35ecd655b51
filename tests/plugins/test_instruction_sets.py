"""The CPU library has code for several sets of instructions. Each must give the bits of the plain one."""

import os
import platform
import shutil
import sys

import pytest

from rsedge.native import cpu
from tests.plugins.programs import INCLUDES, PLUGINS, ROOT, configure, run_program

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the plain form is built only for x86")

SOURCES = ROOT / "tests" / "plugins" / "cpu_digest.cpp", *(PLUGINS / "cpu").glob("*.cpp")
CHECKS = "-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"  # optimised, they compile for a minute
AVX2 = {**os.environ, "ONEDNN_MAX_CPU_ISA": "AVX2"}


def digests(folder, *flags, compiler="g++", emulator=()):
    program = folder / "digest"
    run_program(compiler, "-std=c++17", "-ffp-contract=off", *flags, *INCLUDES, *SOURCES, "-o", program)
    return run_program(*emulator, program).split()


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    found = digests(tmp_path_factory.mktemp("plain"), *CHECKS, "-D__builtin_cpu_supports(name)=false")
    assert len(set(found)) > 1500
    return found


def test_x86_vectors_give_the_same_bits_and_stay_in_their_buffers(plain, tmp_path):
    assert digests(tmp_path, *CHECKS) == plain
    assert run_program(tmp_path / "digest", env=AVX2).split() == plain


@pytest.mark.skipif(cpu.instructions() == "baseline", reason="this processor has no AVX2")
def test_openvinos_variable_holds_the_library_to_avx2():
    program = "import ctypes, sys; name = ctypes.CDLL(sys.argv[1]).rsedge_instructions; name.restype = ctypes.c_char_p"

    assert run_program(sys.executable, "-c", f"{program}; print(name())", cpu.library_path(), env=AVX2) == "b'AVX2'\n"


@pytest.mark.skipif(not (shutil.which("clang++") and shutil.which("cmake")), reason="clang or cmake is not installed")
def test_a_build_by_clang_gives_the_same_bits(plain, tmp_path):
    configure(tmp_path, RSEDGE_CUDA="OFF", CXX="clang++")
    assert "warning" not in run_program("cmake", "--build", tmp_path)
    run_program("g++", *INCLUDES, SOURCES[0], tmp_path / "librsedge_cpu.so", "-o", tmp_path / "digest")

    for variables in ({}, AVX2):
        assert run_program(tmp_path / "digest", env=variables | {"LD_LIBRARY_PATH": tmp_path}).split() == plain


def test_arm_gives_the_same_bits(plain, tmp_path):
    compiler, emulator = "aarch64-linux-gnu-g++", "qemu-aarch64"
    if not (shutil.which(compiler) and shutil.which(emulator)):
        pytest.skip(f"{compiler} or {emulator} is not installed")

    assert digests(tmp_path, "-O3", "-static", compiler=compiler, emulator=[emulator]) == plain
