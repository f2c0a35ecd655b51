"""On the aircraft: positions from each kind of telemetry, a broker's outage, four cameras, and the cost of a pose.

python -m benchmarks.onboard [--model FILE] [positions] [broker] [cameras] [poses]

It needs the 'dev' extra, and Mosquitto from .ci/install-programs.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import Any

import av
import click
import cv2
import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from benchmarks.harness import ms_since
from fixtures import flight
from fixtures.autopilot import Autopilot
from fixtures.servers import Broker, free_port, wait_until
from rsedge.geo.pose import Camera, Pose, complete
from rsedge.synthetic import VEHICLE, render_scene
from rsedge.telemetry.fleet import Fleet

HW, FPS, SECONDS = (720, 1280), 25, 8
SCENE_PX, PX_PER_M, SCENE_CENTRE = 2400, 10, (55, 10)
OUTAGE_S = 30


@cache
def _town() -> tuple[Any, Any, Any]:
    """Its picture, the map from that to metres north and east, and its cars in those."""
    scene = render_scene(3, (SCENE_PX, SCENE_PX), objects=250, car_px=4.5 * PX_PER_M, classes=[VEHICLE])
    half = SCENE_PX / 2 / PX_PER_M
    to_metres = np.array(
        [[0, -1 / PX_PER_M, SCENE_CENTRE[0] + half], [1 / PX_PER_M, 0, SCENE_CENTRE[1] - half], [0, 0, 1]]
    )
    centres = (scene.boxes[:, :2] + scene.boxes[:, 2:]).astype(float) / 2
    return scene.image, to_metres, cv2.perspectiveTransform(centres[None], to_metres)[0]


def _picture(seconds: float) -> Any:
    return cv2.warpPerspective(_town()[0], flight.ground_to_pixels(seconds, HW) @ _town()[1], HW[::-1])


def _clip(folder: Path) -> Path:
    path = folder / "flight.ts"
    return path if path.exists() else flight.write_video(path, SECONDS, _picture, fps=FPS, klv_every=1)


@contextmanager
def _sending(clip: Path, fps: float, first_at: float, *, loop: bool) -> Iterator[str]:
    """The clip's own packets over UDP, as a camera without any delay would send them."""
    address, stopping = f"udp://127.0.0.1:{free_port(socket.SOCK_DGRAM)}", threading.Event()

    def send() -> None:
        with av.open(str(clip)) as file, av.open(f"{address}?pkt_size=1316", "w", format="mpegts") as link:
            stream = link.add_stream_from_template(file.streams.video[0])
            packets = [(bytes(each), each.is_keyframe) for each in file.demux(video=0) if each.size]
            link.start_encoding()
            for number, (content, is_key) in enumerate(cycle(packets) if loop else packets):
                if stopping.wait(max(0, first_at + number / fps - time.time())):
                    return
                packet = av.Packet(content)
                packet.stream, packet.time_base, packet.is_keyframe = stream, stream.time_base, is_key
                packet.pts = packet.dts = round(number / fps / stream.time_base)
                link.mux(packet)

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield address
    finally:
        stopping.set()
        thread.join()


def _start(model: Path | None, *words: object) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", "rsedge", "run", *([f"--model={model}"] if model else []), *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def _finish(process: subprocess.Popen[str], after_s: float | None = None) -> str:
    if after_s is not None:
        time.sleep(max(0, after_s))
        process.terminate()
    said = process.communicate()[1]
    if process.returncode:
        sys.exit(said)
    return said


def _records(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def _errors(path: Path, started_at: float | None = None) -> str:
    """From each position to the ground that its box's centre truly shows, and to the nearest car."""
    of_poses, of_all, placed, records = [], [], 0, _records(path)
    for record in records:
        if not (found := [each for each in record["detections"] if "lat" in each]):
            continue
        placed += 1
        seconds = record["time"] if started_at is None else round((record["captured_at"] - started_at) * FPS) / FPS
        boxes, places = (
            np.array([each["box"] for each in found]),
            np.array([(each["lat"], each["lon"]) for each in found]),
        )
        to_ground = np.linalg.inv(flight.ground_to_pixels(seconds, HW))
        shown = cv2.perspectiveTransform((boxes[None, :, :2] + boxes[None, :, 2:]) / 2, to_ground)[0]
        of_poses += np.linalg.norm(
            (places - (flight.LAT, flight.LON)) * flight.METRES_PER_DEGREE - shown, axis=1
        ).tolist()
        is_whole = (boxes[:, :2] > 2).all(axis=1) & (boxes[:, 2:] < np.subtract(HW[::-1], 2)).all(axis=1)
        of_all += flight.errors_m(places[is_whole], _town()[2]).tolist()
    return (
        f"{placed} of {len(records)} frames placed; at worst {max(of_poses):.2f} m from the ground shown; "
        f"{np.median(of_all):.2f} m from a car at the median, and {np.mean(np.less(of_all, 1)):.1%} within 1 m"
    )


def positions(folder: Path, model: Path | None) -> Iterator[str]:
    clip, start = _clip(folder), f"--video-start={flight.START.isoformat()}"
    (folder / "airdata.csv").write_text(flight.table("airdata", SECONDS))
    for name, words in {
        "KLV": [],
        ".tlog": ["--telemetry", flight.write_tlog(folder / "flight.tlog", SECONDS), start],
        "CSV": ["--telemetry", folder / "airdata.csv", f"--fov={flight.FOV}"],
    }.items():
        _finish(_start(model, "--source", clip, "--out", folder / "a.jsonl", *words))
        yield f"{name}: {_errors(folder / 'a.jsonl')}"
    with Autopilot(burst=4, lead_s=4) as autopilot, _sending(clip, FPS, autopilot.started_at, loop=False) as video:
        _finish(
            _start(model, "--source", video, "--telemetry", autopilot.address, "--out", folder / "live.jsonl"),
            4 + SECONDS,
        )
    yield f"Live MAVLink, in bursts 0.2 s apart: {_errors(folder / 'live.jsonl', autopilot.started_at)}"


def broker(folder: Path, model: Path | None) -> Iterator[str]:
    with Broker(folder) as server, _sending(_clip(folder), FPS, time.time(), loop=True) as video:
        messages = server.subscribe()
        process = _start(model, "--source", video, "--out", server.url, "--out", folder / "b.jsonl")
        time.sleep(19)
        server.kill()
        killed_at = time.time()
        time.sleep(OUTAGE_S)
        server.start()
        _finish(process, 45)
        time.sleep(1)
    records = _records(folder / "b.jsonl")
    tracks = {each["track"] for record in records for each in record["detections"]} - {None}
    times = np.array([record["captured_at"] for record in records]) - killed_at
    before, during = (((a < times) & (times < b)).sum() / (b - a) for a, b in ((-15, 0), (0, OUTAGE_S)))
    arrived = tracks & {each["track"] for each in messages}
    yield f"{len(arrived)} of {len(tracks)} finds arrived, in {len(messages)} messages"
    yield f"{before:.1f} frames/s before, and {during:.1f} while the broker was dead"


def _pace(folder: Path, model: Path | None, sources: list[object]) -> tuple[float, float]:
    """Frames a second, and the process's CPU time for each in ms, which other work on the machine disturbs less."""
    process = _start(model, *(f"--source={each}" for each in sources), "--out", folder / "pace.jsonl", "--overwrite")

    def now() -> Any:
        ticks = Path(f"/proc/{process.pid}/stat").read_text().split()[13:15]
        sizes = {path: path.stat().st_size for path in folder.glob("pace*.jsonl")}
        return time.perf_counter(), sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), sizes

    wait_until(lambda: len(now()[2]) == len(sources), timeout_s=120)
    time.sleep(2)
    (began, cpu_before, before), _, (ended, cpu_after, after) = now(), time.sleep(5), now()
    process.terminate()
    process.communicate()
    frames = sum(path.read_bytes()[before[path] : size].count(b"\n") for path, size in after.items())
    for path in after:
        path.unlink()
    return frames / (ended - began), 1000 * (cpu_after - cpu_before) / frames


def cameras(folder: Path, model: Path | None) -> Iterator[str]:
    """Every frame of a camera is decoded, so the cameras together send what one file gives."""
    clip, long = flight.write_video(folder / "plain.ts", 2, _picture, fps=FPS), folder / "long.ts"
    long.write_bytes(clip.read_bytes() * 100)
    alone, alone_ms = _pace(folder, model, [long])
    yield f"One file: {alone:.0f} frames/s, at {alone_ms:.2f} ms of CPU each"
    with ExitStack() as stack:
        paces = {"files": _pace(folder, model, [long] * 4)}
        videos = [stack.enter_context(_sending(clip, alone / 4, time.time(), loop=True)) for _ in range(4)]
        paces["cameras"] = _pace(folder, model, [*videos])
    for name, (rate, cpu_ms) in paces.items():
        yield f"Four {name}: {rate:.0f} frames/s ({rate / alone:.0%}), at {cpu_ms:.2f} ms of CPU each"


def poses(folder: Path, model: Path | None) -> Iterator[str]:
    fleet, reader, camera, sizes = Fleet(keep_s=30), mavlink.MAVLink(None), Camera(), {}
    for tick in range(20 * 3600 + 1):
        if tick == 20 * 60:
            tracemalloc.start()
        for message in reader.parse_buffer(b"".join(flight.messages_at(tick))):
            fleet.take(message, tick / 20)
        if tick % (20 * 600) == 0 and tick:
            sizes[tick // 1200] = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    yield "Memory: " + ", ".join(f"{size / 1e6:.2f} MB after {minutes} min" for minutes, size in sizes.items())
    start = time.perf_counter()
    for moment in np.linspace(3580, 3600, 10_000).tolist():
        aircraft = fleet.chosen(camera)[-1]
        Pose(**complete(aircraft.fields_at(moment - aircraft.clock.offset_at(moment), camera), camera, "The messages"))
    yield f"A pose takes {ms_since(start, 10_000):.3f} ms"


PARTS: dict[str, Callable[[Path, Path | None], Iterator[str]]] = {
    part.__name__: part for part in (positions, broker, cameras, poses)
}


@click.command()
@click.option("--model", type=click.Path(exists=True, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(model: Path | None, parts: tuple[str, ...]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in parts or PARTS:
            for line in PARTS[name](Path(folder), model):
                click.echo(f"{name}: {line}")


if __name__ == "__main__":
    main()
