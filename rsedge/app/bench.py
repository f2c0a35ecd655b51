"""Timing a runtime from a source's frames to their detections: each stage, and the whole."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from rsedge.errors import InputError, RsedgeError
from rsedge.imaging.frames import Frame, Raster
from rsedge.runtime import Runtime, Stream
from rsedge.runtime.auto_size import Probe
from rsedge.sources import open_source
from rsedge.sources.names import public_name
from rsedge.structures.layout import Layout
from rsedge.util.progress import ProgressFn, no_progress
from rsedge.util.stopwatch import Stopwatch
from rsedge.util.text_tables import format_table

_PASS_S = 10  # each pass ends after this long, so that a large scene is not detected hundreds of times


@dataclass(frozen=True)
class Latency:
    p50_ms: float
    p99_ms: float


@dataclass(frozen=True)
class Benchmark:
    device: str
    source: str
    width: int
    height: int
    input_hw: tuple[int, int]
    tiles: int
    frames: int
    detections_per_frame: float
    stages: dict[str, Latency]  # one frame at a time. "whole" is "read" plus "detect"; the rest are parts of "detect"
    fps: float  # with reading and detecting overlapped, as in `Runtime.stream`
    peak_memory_mb: float | None  # of the whole process, on the host

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def to_text(self) -> str:
        rows = [
            (name if name in ("read", "detect", "whole") else f"  {name}", f"{each.p50_ms:.2f}", f"{each.p99_ms:.2f}")
            for name, each in self.stages.items()
        ]
        tiles = f" in {self.tiles} tiles" if self.tiles else ""
        lines = [
            self.device,
            f"{self.source}: {self.frames} frames of {self.width}x{self.height}{tiles}, "
            f"imgsz {self.input_hw[0]}x{self.input_hw[1]}, {self.detections_per_frame:.0f} detections a frame",
            "",
            format_table([("One frame at a time", "p50 ms", "p99 ms"), *rows]),
            "",
            f"Throughput, end to end: {self.fps:.1f} frames/s",
        ]
        return "\n".join(lines + ([f"Peak memory: {self.peak_memory_mb:.0f} MB"] if self.peak_memory_mb else []))


def benchmark(
    runtime: Runtime,
    source: str | os.PathLike[str] | None = None,
    *,
    frames: int = 300,
    report: ProgressFn = no_progress,
) -> Benchmark:
    """Time `frames` frames of the source, or of a synthetic clip. A source that has fewer is read again."""
    if source is None:
        with _synthetic_clip(report) as clip:
            return _benchmark(runtime, clip, "A synthetic clip", frames, report)
    return _benchmark(runtime, os.fspath(source), public_name(os.fspath(source)), frames, report)


def peak_memory_mb() -> float | None:
    """This process's highest resident size, on Linux. `ru_maxrss` would count that of the process that started it."""
    status = Path("/proc/self/status")
    found = re.search(rb"VmHWM:\s*(\d+) kB", status.read_bytes()) if status.exists() else None
    return int(found[1]) * 1024 / 1e6 if found else None


class _Layouts:
    """Chooses each frame's layout as a stream does, and keeps the latest."""

    latest: Layout

    def __init__(self, runtime: Runtime) -> None:
        self._stream = Stream(runtime)

    def __call__(self, frame: Frame, probe: Probe) -> Layout:
        self.latest = layout = self._stream.layout_of(frame, probe)
        return layout


def _benchmark(runtime: Runtime, source: str, name: str, count: int, report: ProgressFn) -> Benchmark:
    with closing(_repeated(runtime, source)) as frames:
        report("Starting", 0, None)
        first = next(frames)
        layout_of = _Layouts(runtime)
        runtime.detect_frame(first, layout_of)  # compiles the model
        layout = layout_of.latest
        laps, counts = _time_in_turn(runtime, layout_of, _limited(frames, count, "Latency", report))
        [*runtime.detect_frames([first] * runtime.backends.throughput.concurrency, layout_of)]
        start = time.perf_counter()
        done = sum(1 for _ in runtime.detect_frames(_limited(frames, count, "Throughput", report), layout_of))
        fps = done / (time.perf_counter() - start)
    parts = [stage for stage in laps[0] if stage not in ("read", "detect", "whole")]
    stages = {
        stage: Latency(*np.percentile([lap[stage] for lap in laps if stage in lap], (50, 99)).tolist())
        for stage in ("read", "detect", *parts, "whole")
    }
    return Benchmark(
        runtime.description, name, first.width, first.height, layout.input_hw, layout.tiles,
        len(laps), float(np.mean(counts)), stages, fps, peak_memory_mb(),
    )  # fmt: skip


def _time_in_turn(
    runtime: Runtime, layout_of: _Layouts, frames: Iterator[Frame]
) -> tuple[list[dict[str, float]], list[int]]:
    """Each frame's laps and number of detections. It is detected as users do it, then once more stage by stage."""
    laps: list[dict[str, float]] = []
    counts = []
    watch = Stopwatch()
    for frame in frames:
        watch.lap("read")
        result = runtime.detect_frame(frame, layout_of)
        counts.append(len(result.detections))
        watch.lap("detect")
        watch.laps_ms["whole"] = sum(watch.laps_ms.values())
        layout = layout_of.latest
        backend = runtime.backends.for_views(len(layout.views))
        # Tiles run side by side, so their stages one after another would add up to more than the whole.
        if len(layout.views) == 1 and result.passes == 1 and not isinstance(frame.pixels, Raster):
            backend.time_stages(frame.pixels, layout, runtime.suppression, watch)
        laps.append(watch.laps_ms)
        watch = Stopwatch()
    return laps, counts


def _repeated(runtime: Runtime, source: str) -> Generator[Frame, None, None]:
    while True:
        frame = None
        with open_source(source, bands=runtime.bands) as opened:
            for frame in opened:
                yield frame
        if frame is None:
            raise InputError(f"{public_name(source)} gave no frame to time. Name another source")


def _limited(frames: Iterator[Frame], count: int, what: str, report: ProgressFn) -> Iterator[Frame]:
    end = time.monotonic() + _PASS_S
    for done, frame in enumerate(islice(frames, count), 1):
        yield frame
        report(what, done, count)
        if time.monotonic() > end:
            return


@contextmanager
def _synthetic_clip(report: ProgressFn) -> Iterator[str]:
    report("Rendering a clip", 0, None)
    with tempfile.TemporaryDirectory() as folder:
        clip = str(Path(folder) / "clip.mp4")
        # In a process of its own, so that rendering does not count towards this one's peak memory.
        command = [sys.executable, "-m", "rsedge.synthetic", clip, "--frames=60", "--objects=150"]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise RsedgeError(f"Cannot render a clip ({done.stderr.strip()[-200:]}). Name a source with --source")
        yield clip
