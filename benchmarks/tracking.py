"""Counts, id switches and time of the tracker on rendered fly-overs, and its memory over a long run.

python -m benchmarks.tracking [--frames 100000] [CLIP ...]

The fly-overs' detections are the true boxes with misses, doubles, jitter and false boxes added. Each CLIP is run
through the bundled model. The exit status is 1 if a target is missed.
"""

import argparse
import resource
import statistics
import sys
import time
from pathlib import Path

import numpy as np

from fixtures.tracks import fly, frame_of, imperfect
from rsedge import Runtime
from rsedge.synthetic import FlyOver
from rsedge.tracking import Tracker
from rsedge.util.text_tables import format_table

_FLIGHTS = (  # objects, picture, a car's length in pixels, one frame in so many, whether the targets apply
    (300, (720, 1280), 40, 1, True),
    (300, (720, 1280), 14, 1, True),
    (300, (720, 1280), 40, 3, False),
    (300, (720, 1280), 40, 8, False),
    (3000, (1080, 1920), 16, 1, False),
    (10_000, (2160, 3840), 16, 1, False),
)


def fly_overs() -> bool:
    rows, met = [("fly-over", "objects", "counted", "id switches", "mean ms", "p99 ms")], True
    for objects, hw, car_px, step, has_targets in _FLIGHTS:
        flight = FlyOver(7, frames=240, hw=hw, objects=objects, car_px=car_px)
        marks = fly((index, flight[index]) for index in range(0, len(flight), step))
        mean_ms, p99_ms = statistics.mean(marks.times_ms), np.percentile(marks.times_ms, 99)
        met &= not has_targets or (abs(marks.counted / marks.objects - 1) <= 0.03 and mean_ms < 2)
        name = f"{hw[0]}p, cars of {car_px} px, {30 / step:.3g} frames a second"
        rows.append((name, marks.objects, marks.counted, marks.switches, f"{mean_ms:.2f}", f"{p99_ms:.2f}"))
    print(format_table(rows))
    return met


def long_run(frames: int) -> bool:
    """One flight over and over, so that every round brings new objects."""
    pictures = list(FlyOver(7, frames=240, hw=(180, 320), objects=100, car_px=14))
    tracker, rng, peaks_mb = Tracker(), np.random.default_rng(0), []
    for index in range(frames):
        picture = pictures[index % len(pictures)]
        tracker.update(frame_of(picture.image, index), imperfect(picture, rng)[0])
        if index + 1 in (frames // 10, frames):
            peaks_mb.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6)
    objects = sum(tracker.counts.values())
    print(
        f"{frames} frames, {objects} objects: peak {peaks_mb[0]:.1f} MB after a tenth, {peaks_mb[1]:.1f} MB after all"
    )
    return peaks_mb[1] - peaks_mb[0] < 2


def real_clip(clip: Path) -> bool:
    """Meant for a hovering camera, which sees nearly all its vehicles at once."""
    tracker, most, times_ms = Tracker(), 0, []
    with Runtime(device="cpu", classes=["vehicle"]) as runtime:
        for result in runtime.stream(clip):
            start = time.thread_time()
            tracker.update(result.frame, result.detections)
            times_ms.append((time.thread_time() - start) * 1000)
            most = max(most, len(result.detections))
    distinct = sum(tracker.counts.values())
    print(f"{clip.name}: {distinct} distinct vehicles, at most {most} in a frame, {statistics.mean(times_ms):.2f} ms")
    return 0 < distinct <= 1.08 * most


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", nargs="*", type=Path, metavar="CLIP")
    parser.add_argument("--frames", type=int, default=100_000, help="of the long run")
    arguments = parser.parse_args()
    # The long run comes first, while the process's peak memory is still its own.
    met = [long_run(arguments.frames), fly_overs(), *map(real_clip, arguments.clips)]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
