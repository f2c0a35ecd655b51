"""rsedge beside Ultralytics YOLO26n as OpenVINO INT8, on the CPU, in turn, on the same input at 384x640.

python -m benchmarks.cpu --peer-python PATH [CLIP ...]

PATH is a Python that has ultralytics, openvino and nncf. ONEDNN_MAX_CPU_ISA=AVX2 holds both sides to AVX2. The
exit status is 1 if a target is missed.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness import run_job

Job = Callable[..., dict[str, Any]]
_CALLS = 300
_CROWD = 100  # the target for annotated video is for hundreds of boxes a frame
_VIDEO_TARGETS = {} if "ONEDNN_MAX_CPU_ISA" in os.environ else {"synthetic-720p": 3, "synthetic-1080p": 2.5}
_LINE = "{:<52}{:>11}{:>11}{:>8}  {}"


class Row(NamedTuple):
    work: str
    unit: str
    ours: float
    baseline: float
    target: float | None  # the least that baseline / ours may be

    @property
    def missed(self) -> bool:
        return self.target is not None and self.baseline / self.ours < self.target

    def __str__(self) -> str:
        figures = (f"{value:.{0 if self.unit == 'MB' else 2}f} {self.unit}" for value in (self.ours, self.baseline))
        verdict = "" if self.target is None else f"{'MISSES' if self.missed else 'meets'} {self.target:.2f}x"
        return _LINE.format(self.work, *figures, f"{self.baseline / self.ours:.2f}x", verdict)


def in_turn(rounds: int, ours: Job, *others: Job) -> list[dict[str, float]]:
    """Each side's medians. The sides alternate, so that a busy moment slows them all. The others get our box count."""
    answers = []
    for _ in range(rounds):
        own = ours()
        answers.append([own, *(other(boxes=own["boxes"]) for other in others)])
    for answer in (each for one_round in answers for each in one_round if "first_at" in each):
        answer["start_s"] = answer["first_at"] - answer["started_at"]
    return [
        {key: statistics.median(each[key] for each in side) for key in side[0]} for side in zip(*answers, strict=True)
    ]


def against_bare(work: str, own: dict[str, float], bare: dict[str, float]) -> Row:
    return Row(f"{work} bare network ({bare['network_ms']:.2f}) + decoding", "ms", own["ms"], bare["ms"], 1 / 1.15)


def to_detections(ours: Job, peer: Job, folder: Path, clips: list[Path], rounds: int) -> Iterator[Row]:
    for clip in (*sorted(folder.glob("synthetic-*.mp4")), *clips):
        own, bare, other = in_turn(
            rounds,
            partial(ours, "video", clip=clip),
            lambda boxes, clip=clip: ours("floor", clip=clip),  # next to ours, as its margin is the narrowest
            partial(peer, "video", clip=clip),
        )
        work = f"{clip.name} to detections, {own['boxes']:.0f} boxes"
        yield Row(work, "ms", own["ms"], other["ms"], _VIDEO_TARGETS.get(clip.stem, 2))
        yield against_bare("  against", own, bare)
        yield Row("  peak memory", "MB", own["peak_mb"], other["peak_mb"], 3)


def at_full_resolution(ours: Job, peer: Job, folder: Path, clips: list[Path], rounds: int) -> Iterator[Row]:
    for name, imgsz in (("synthetic-1080p.mp4", 1920), ("full-4k.mp4", 3840)):
        sized = partial(ours, clip=folder / name, imgsz=imgsz)
        own, bare = in_turn(rounds, partial(sized, "video"), lambda boxes, sized=sized: sized("floor"))
        yield against_bare(f"At {imgsz} px:", own, bare)


def to_video(ours: Job, peer: Job, folder: Path, clips: list[Path], rounds: int) -> Iterator[Row]:
    for clip in (folder / "crowded-1080p.mp4", *clips):
        saving = {"clip": clip, "save": True}
        own, other = in_turn(rounds, partial(ours, "video", **saving), partial(peer, "video", **saving))
        work = f"{clip.name} to video, {own['boxes']:.0f} boxes to {other['boxes']:.0f}"
        yield Row(work, "ms", own["ms"], other["ms"], 2 if own["boxes"] >= _CROWD else None)


def one_frame(ours: Job, peer: Job, folder: Path, clips: list[Path], rounds: int) -> Iterator[Row]:
    frame = {"image": folder / "frame.bmp", "calls": _CALLS}
    own, other, cold = in_turn(
        rounds,
        partial(ours, "detect", **frame),
        partial(peer, "detect", **frame),
        lambda boxes: ours("detect", **frame, cold=True),
    )
    yield Row(f"One 1080p frame, {own['boxes']:.0f} boxes", "ms", own["ms"], other["ms"], 2)
    yield Row("Process start to first detection", "s", own["start_s"], other["start_s"], 3)
    yield Row("  peak memory", "MB", own["peak_mb"], other["peak_mb"], 3)
    yield Row("The very first start, which compiles", "s", cold["start_s"], other["start_s"], 3)
    yield Row("  peak memory", "MB", cold["peak_mb"], other["peak_mb"], None)


_PARTS = {part.__name__: part for part in (to_detections, at_full_resolution, to_video, one_frame)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", nargs="*", type=lambda text: Path(text).resolve(), help="videos of your own")
    parser.add_argument("--peer-python", required=True, type=Path)
    parser.add_argument("--model", type=lambda text: Path(text).resolve(), help="default: drone, as INT8")
    parser.add_argument("--seed", type=int, default=0, help="of the synthetic clips")
    parser.add_argument("--frames", type=int, default=300, help="in each synthetic clip")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", action="append", choices=_PARTS)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours = partial(run_job, sys.executable, "benchmarks.rsedge_jobs", model=options.model)
        peer = partial(run_job, options.peer_python, "benchmarks.ultralytics_jobs")
        print("Rendering clips and exporting the peer's model", file=sys.stderr)
        made = ours("make_inputs", folder=folder, seed=options.seed, frames=options.frames)
        exported = peer(
            "export", folder=folder, image=folder / "frame.bmp", classes=made["classes"],
            format="openvino", quantize=8, data=folder / "calibration" / "data.yaml",
        )  # fmt: skip

        print(f"rsedge on {made['description']}; Ultralytics {exported['version']}, YOLO26n with random weights")
        print(_LINE.format("", "rsedge", "baseline", "ratio", ""))
        missed = False
        peer = partial(peer, model=exported["model"])
        for part in options.only or _PARTS:
            for row in _PARTS[part](ours, peer, folder, options.clips, options.rounds):
                print(row, flush=True)
                missed |= row.missed
    sys.exit(missed)


if __name__ == "__main__":
    main()
