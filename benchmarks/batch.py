"""`rsedge batch`, on this machine and on a Dask cluster on the loopback interface.

python -m benchmarks.batch [crashes] [workers] [driver] [--model M] [--flights N]

crashes  200 mixed files, with a worker killed and the command killed and repeated, beside a clean run.
workers  Whole commands on one core and on two, for N flights of a 720p video, four photos and a GeoTIFF each.
driver   The command's own CPU time and memory, for 2,000 and 20,000 tiny photos and a tiny model.

The exit status is 1 if any results differ, if two workers give under 1.8 times one, or if ten times the files cost the
driver over ten times as much.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext, suppress
from pathlib import Path

from benchmarks.harness import run_job, serve_jobs

_MIN_SPEED_UP = 1.8
_SIZES = 2_000, 20_000
_PLACES = "this machine", "a cluster"


def crashes(folder: Path, arguments: argparse.Namespace) -> bool:
    from fixtures.killing import clean_run, loopback_cluster, troubled_run

    source, model = folder / "season", _tiny_model(folder)
    expected = clean_run(source, folder / "clean", model, 200)
    with loopback_cluster(folder / "dask", workers=2, threads=1) as cluster:
        results = [
            troubled_run(source, folder / at, model, 200, on) for at, on in zip(_PLACES, (None, cluster), strict=True)
        ]
    for place, found in zip(_PLACES, results, strict=True):
        print(f"After the crashes on {place}, {len(found)} files {'are the same' if found == expected else 'DIFFER'}")
    return results == [expected] * 2


def workers(folder: Path, arguments: argparse.Namespace) -> bool:
    from fixtures.archives import tree
    from fixtures.killing import loopback_cluster

    _write_flights(folder / "season", arguments.flights)
    _write_flights(folder / "first", 1)
    cores = sorted(os.sched_getaffinity(0))[:2]

    def seconds(source: str, out: str, cores: list[int], *more: str) -> float:
        words = ["--source", folder / source, "--out", folder / out, "--device", "cpu", *more]
        words += ["--model", arguments.model] if arguments.model else []
        pinned = ["taskset", "--cpu-list", ",".join(map(str, cores)), sys.executable, "-m", "rsedge", "batch"]
        started = time.perf_counter()
        subprocess.run([*pinned, *words], check=True, capture_output=True)
        return time.perf_counter() - started

    def on_cluster(count: int, others: list[int]) -> float:
        """The scheduler, which is in this process, and the command run on the cores `others`."""
        _pin(os.getpid(), others)
        with loopback_cluster(folder / "dask", workers=count, threads=1) as cluster:
            for nanny, core in zip(cluster.workers.values(), cores, strict=False):
                _pin(nanny.pid, [core])
            return seconds("season", f"out-{count}-{len(others)}", others, "--cluster", cluster.scheduler_address)

    seconds("first", "compiled", cores[:1])
    here = [seconds("season", f"out-here-{count}", cores[:count], "--workers", str(count)) for count in (1, 2)]
    alone, helped, both = on_cluster(1, cores[:1]), on_cluster(1, cores), on_cluster(2, cores)
    timings = dict(zip((*_PLACES, "a cluster with a spare core"), (here, [alone, both], [helped, both]), strict=True))
    for place, (one, two) in timings.items():
        print(f"On {place}: one worker {one:.1f} s, two {two:.1f} s, {one / two:.2f}x")
    first, *others = map(tree, folder.glob("out-*"))
    print(f"The results {'are the same' if others == [first] * 4 else 'DIFFER'}")
    return others == [first] * 4 and all(one / two >= _MIN_SPEED_UP for one, two in timings.values())


def _pin(process: int, cores: list[int]) -> None:
    for thread in Path(f"/proc/{process}/task").iterdir():
        with suppress(ProcessLookupError):  # those of the last cluster are still ending
            os.sched_setaffinity(int(thread.name), cores)


def driver(folder: Path, arguments: argparse.Namespace) -> bool:
    from fixtures.killing import loopback_cluster

    model, passed = _tiny_model(folder), True
    for count in _SIZES:
        _write_tiny_photos(folder / str(count), count)
    for place in _PLACES:
        with nullcontext() if place == _PLACES[0] else loopback_cluster(folder / "dask", 2, 1) as cluster:
            where = ["--cluster", cluster.scheduler_address] if cluster else []
            for turn in "first", "repeated":
                costs = []
                for count in _SIZES:
                    words = ["--source", folder / str(count), "--out", folder / f"{place} {count}", "--model", model]
                    words += ["--device", "cpu", "--imgsz", "32", *where]
                    costs.append(cost := run_job(sys.executable, "benchmarks.batch", "drive", words=words))
                    print(
                        f"On {place}, {turn}, {count:,} files: {cost['cpu_s']:.1f} s, {cost['own_mb']:.0f} MB",
                        flush=True,
                    )
                passed &= all(costs[1][name] <= 10 * costs[0][name] for name in ("cpu_s", "own_mb"))
    return passed


def drive(words: list[str]) -> dict:
    """Without its workers. Unlike `ru_maxrss`, VmHWM does not start at the parent's."""
    from rsedge.cli import main

    main(["batch", *words], standalone_mode=False)
    usage, status = resource.getrusage(resource.RUSAGE_SELF), Path("/proc/self/status").read_text().split()
    return {"cpu_s": usage.ru_utime + usage.ru_stime, "own_mb": int(status[status.index("VmHWM:") + 1]) * 1024 / 1e6}


def _tiny_model(folder: Path) -> Path:
    from fixtures.spots import spot_model

    (path := folder / "spots.onnx").write_bytes(spot_model().content)
    return path


def _write_flights(root: Path, count: int) -> None:
    from fixtures.archives import DOWN, placed
    from fixtures.geotags import write_photo
    from fixtures.tiffs import UTM_31N, write_tiff
    from rsedge.synthetic import FlyOver, render_scene, write_clip

    write_clip(first := placed(root / "0/clip.mp4"), frames=150)
    flight = FlyOver(1, frames=120, hw=(1080, 1440))
    for index in range(4):
        write_photo(first.with_name(f"{index}.jpg"), flight[30 * index].image, DOWN)
    write_tiff(first.with_name("ortho.tif"), render_scene(2, (2048, 2048)).image[..., ::-1], **UTM_31N)
    for index in range(1, count):
        shutil.copytree(first.parent, root / str(index))


def _write_tiny_photos(root: Path, count: int) -> None:
    """Five a folder, each with a position and one object."""
    from fixtures.archives import DOWN, ground, placed
    from fixtures.geotags import write_photo

    image = ground()[64:96, 32:64]
    photos = [write_photo(placed(root / "0" / f"{n}.jpg"), image, DOWN | {"lat": n}) for n in range(5)]
    for index in range(1, count // len(photos)):
        shutil.copytree(photos[0].parent, root / str(index))


def main() -> None:
    parts = {part.__name__: part for part in (crashes, workers, driver)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", type=parts.__getitem__)
    parser.add_argument("--model")
    parser.add_argument("--flights", type=int, default=20)
    arguments, passed = parser.parse_args(), True
    for part in arguments.parts or parts.values():
        with tempfile.TemporaryDirectory() as folder:
            passed &= part(Path(folder), arguments)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    serve_jobs(drive) if sys.argv[1:2] == ["drive"] else main()
