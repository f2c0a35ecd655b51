"""The places where a job from jobs.py can run: a real GPU, or the kernels' source under a sanitizer."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rsedge.native.cuda
from tests.plugins.memory import GpuMemory, HostMemory
from tests.plugins.programs import INCLUDES, PLUGINS, ROOT, run_compiler

EMULATION = Path(__file__).with_name("emulation")
SANITIZERS = {"asan": "address,undefined,float-cast-overflow", "tsan": "thread"}


class Gpu:
    def __init__(self):
        self._memory = GpuMemory()

    def run(self, job, *arguments, **options):
        try:
            return job(self._memory, *arguments, **options)
        finally:
            self._memory.free_all()


class EmulatedGpu:
    """A Python process with the sanitizer loaded, in which rsedge.native finds the libraries in `folder` first."""

    def __init__(self, folder, sanitizer):
        self.folder = folder
        self._command = [sys.executable, "-m", __name__, str(folder)]
        self._log = folder / "sanitizer.log"
        self._environment = os.environ | {
            "LD_PRELOAD": run_compiler(f"-print-file-name=lib{sanitizer}.so").strip(),
            "ASAN_OPTIONS": "detect_leaks=0",  # Python leaks at exit
            "TSAN_OPTIONS": "halt_on_error=1",
            "OPENBLAS_NUM_THREADS": "1",
        }
        self._process = None

    def run(self, job, *arguments, **options):
        if self._process is None:
            with self._log.open("wb") as log:
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
                self._process = subprocess.Popen(self._command, cwd=ROOT, env=self._environment, **pipes)
        try:
            pickle.dump((job, arguments, options), self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            self.close()
            raise AssertionError(self._log.read_text()) from None
        except BaseException:  # a time-out leaves it in the middle of a job
            self.close()
            raise

    def close(self):
        process, self._process = self._process, None
        if process:
            process.kill()
            process.communicate()


def build_emulation(folder, sanitizer, plugins=PLUGINS):
    """Compile the CUDA sources for the host, into `folder`. Under AddressSanitizer, the CPU library too."""
    sources = sorted((plugins / "cuda").glob("*.cu"))
    objects = [folder / f"{source.stem}.o" for source in sources]
    commands = [("-std=c++17", "-O1", "-fPIC", "-c", EMULATION / "runtime.cpp", "-o", folder / "runtime.o")]
    for source, target in zip(sources, objects, strict=True):
        commands.append((*sanitized(sanitizer), "-xc++", "-c", source, "-o", target))
    if sanitizer == "asan":
        library = "-shared", *(plugins / "cpu").glob("*.cpp"), "-o", folder / "librsedge_cpu.so"
        commands.append((*sanitized(sanitizer), "-O0", "-D_GLIBCXX_ASSERTIONS", *library))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda command: run_compiler(*command), commands))
    run_compiler(*sanitized(sanitizer), "-shared", *objects, folder / "runtime.o", "-o", folder / "librsedge_cuda.so")


def sanitized(sanitizer):
    """The compiler's flags for code that runs on the emulated GPU."""
    checks = f"-fsanitize={SANITIZERS[sanitizer]}", "-fno-sanitize-recover=all"
    return "-std=c++17", "-O1", "-g1", "-fPIC", "-ffp-contract=off", *checks, *INCLUDES, f"-I{EMULATION}"


def _serve(folder):
    rsedge.native.__path__.insert(0, folder)
    memory = HostMemory()
    while sys.stdin.buffer.peek(1):
        job, arguments, options = pickle.load(sys.stdin.buffer)
        pickle.dump(job(memory, *arguments, **options), sys.stdout.buffer)
        sys.stdout.buffer.flush()
        memory.free_all()


if __name__ == "__main__":
    _serve(sys.argv[1])
