"""A survey's answers against the truth of rendered flights, through `rsedge run` and its real detector; and their cost.

python -m benchmarks.survey [traffic] [photos] [legs] [cost] [--model M] [--keep DIR]

The exit status is 1 if a target is missed.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
from PIL.ExifTags import Base

from fixtures import surveys as flights
from fixtures.geotags import write_photo
from fixtures.tracks import frame_of, imperfect
from rsedge import Pose
from rsedge.geo.earth import LocalPlane
from rsedge.geo.view import CameraView
from rsedge.survey import Line, Survey, Zone
from rsedge.survey.surveyor import Surveyor
from rsedge.synthetic import FlyOver
from rsedge.synthetic.pen import moved
from rsedge.tracking import Tracker
from rsedge.util.text_tables import format_table

_SEEDS = range(10, 16)
_ZONES = {
    "west": [(150, 80), (620, 60), (600, 640), (180, 660)],
    "east": [(680, 60), (1120, 90), (1100, 650), (660, 640)],
}
_LINES = {"one": [(450, 40), (470, 680)], "two": [(650, 680), (640, 40)], "three": [(860, 40), (820, 680)]}
_POSE_ERROR_M, _YAW_ERROR = 3.0, 2.0


def _run(folder: Path, source: Path, model: list[str], *options: str) -> dict:
    command = [sys.executable, "-m", "rsedge", "run", "--source", str(source), "--classes", "vehicle", *model]
    outputs = [
        "--summary",
        f"{folder}/summary.json",
        "--out",
        f"{folder}/frames.jsonl",
        "--out",
        f"{folder}/map.geojson",
    ]
    subprocess.run([*command, *outputs, *options], check=True, capture_output=True)
    return json.loads((folder / "summary.json").read_text())


def _filmed(flight: flights.Flight, folder: Path, errors: np.ndarray) -> Path:
    if not (path := folder / "flight.mp4").exists():
        folder.mkdir(parents=True)
        with av.open(path, "w") as file:
            stream = file.add_stream("libx264", 30, {"preset": "ultrafast", "crf": "20"})
            stream.codec_context.height, stream.codec_context.width = flight.hw
            for shot in flight.shots:
                file.mux(stream.encode(av.VideoFrame.from_ndarray(flight.world.picture(shot).image, "bgr24")))
            file.mux(stream.encode())
        flights.write_log(folder / "flight.srt", map(flight.pose, flight.shots, errors), 30)
    return path


def traffic(work: Path, model: list[str]) -> bool:
    """Lines run through the car parks too, and every crossing that is too many counts as an error."""
    marks = [f"--zone={name}={','.join(map(str, np.ravel(points)))}" for name, points in _ZONES.items()]
    marks += [f"--line={name}={','.join(map(str, np.ravel(points)))}" for name, points in _LINES.items()]
    in_zones, crossings, speed_errors, parked_speeds = [], [], [], []
    for seed in _SEEDS:
        flight, folder = flights.traffic(seed), work / f"traffic{seed}"
        video = _filmed(flight, folder, np.zeros((len(flight.shots), 3)))
        summary = _run(folder, video, model, f"--fov={flights.FOV}", *marks)
        for name, zone in _ZONES.items():
            in_zones.append(
                (flight.true_counts(zone, _LINES["one"])[0], sum(summary["zones"][name]["distinct"].values()))
            )
        for name, line in _LINES.items():
            counted = [sum(summary["lines"][name][way].values()) for way in ("forward", "backward")]
            crossings += zip(flight.true_counts(_ZONES["west"], line)[1:], counted, strict=True)
        for shot, text in list(zip(flight.shots, (folder / "frames.jsonl").read_text().splitlines(), strict=True))[::5]:
            shown = moved(flight.places(shot.time), flight.view(shot))
            for found in filter(lambda each: "speed" in each, json.loads(text)["detections"]):
                misses = np.hypot(*(shown - np.reshape(found["box"], (2, 2)).mean(axis=0)).T)
                if misses.min() < 10 and (speed := flight.world.things[misses.argmin()].speed):
                    speed_errors.append(abs(found["speed"] / speed - 1))
                elif misses.min() < 10:
                    parked_speeds.append(found["speed"])
    errors = []
    for what, pairs in ("In zones", np.array(in_zones)), ("Crossings", np.array(crossings)):
        errors.append(np.abs(np.diff(pairs)).sum() / pairs[:, 0].sum())
        print(
            f"{what}: {pairs[:, 1].sum()} of {pairs[:, 0].sum()}; errors of all the counts add up to {errors[-1]:.1%}"
        )
    median, most = np.percentile(speed_errors, (50, 95))
    print(f"Speeds of {len(speed_errors):,} sightings: median error {median:.1%}, 95th percentile {most:.1%}")
    print(f"Parked cars have a speed of 0 in {np.mean(np.equal(parked_speeds, 0)):.1%} of their sightings")
    return max(errors) <= 0.03 and most <= 0.05


def _marked(flight: flights.Flight, folder: Path) -> tuple[int, int, float]:
    """The true objects, the map's points, and the median distance from a point to the nearest object."""
    plane = LocalPlane(*flights.ORIGIN)
    features = json.loads((folder / "map.geojson").read_text())["features"]
    points = plane.to_metres(np.array([each["geometry"]["coordinates"][::-1] for each in features])) * (1, -1)
    misses = np.linalg.norm(points[:, None] - flight.places(0), axis=2).min(axis=1)
    return len(flight.world.things), len(points), float(np.median(misses))


def _maps_table(marks: list[tuple[int, int, float]]) -> bool:
    rows = [(true, mapped, f"{mapped / true - 1:+.1%}", f"{miss:.2f}") for true, mapped, miss in marks]
    print(format_table([("objects", "on the map", "error", "median miss, m"), *rows]))
    return all(abs(mapped / true - 1) <= 0.02 for true, mapped, _ in marks)


def photos(work: Path, model: list[str]) -> bool:
    marks = []
    for seed in _SEEDS:
        flight, folder, rng = flights.photo_survey(seed), work / f"photos{seed}", np.random.default_rng(seed)
        (folder / "card").mkdir(parents=True, exist_ok=True)
        for index, shot in enumerate(flight.shots):
            pose = flight.pose(shot, rng.normal(0, (_POSE_ERROR_M, _POSE_ERROR_M, _YAW_ERROR)))
            image = flight.world.picture(shot).image
            write_photo(folder / "card" / f"{index}.jpg", image, pose, details={Base.FocalLengthIn35mmFilm: 0})
        _run(folder, folder / "card", model, f"--fov={flights.FOV}")
        marks.append(_marked(flight, folder))
    return _maps_table(marks)


def legs(work: Path, model: list[str]) -> bool:
    marks = []
    for seed in _SEEDS[:2]:
        flight, folder = flights.video_survey(seed), work / f"legs{seed}"
        wander = np.arange(len(flight.shots))[:, None] / (50, 70, 90) + seed
        video = _filmed(flight, folder, np.sin(wander) * (_POSE_ERROR_M, _POSE_ERROR_M, _YAW_ERROR))
        _run(folder, video, model, f"--fov={flights.FOV}")
        marks.append(_marked(flight, folder))
    return _maps_table(marks)


def cost(work: Path, model: list[str]) -> bool:
    """All that two zones, three lines and speeds add to tracking, with 300 objects in view."""
    flight = FlyOver(7, frames=120, objects=760, car_px=20)
    marks = [*(Zone(*each) for each in _ZONES.items()), *(Line(*each) for each in _LINES.items())]
    tracker, rng, times_ms, in_view = Tracker(), np.random.default_rng(0), [], []
    surveyor = Surveyor(Survey(zones=marks), tracker, [str(number) for number in range(10)])
    pose = Pose(lat=52.5, lon=13.4, height=100, yaw=0, pitch=-90, fov=flights.FOV)
    for index, picture in enumerate(flight):
        frame = frame_of(picture.image, index)
        found, step = tracker.advance(frame, imperfect(picture, rng)[0])
        view, start = CameraView(replace(pose, yaw=math.sin(index)), flight.hw), time.thread_time()
        surveyor.count(frame, found, step, view)
        times_ms.append((time.thread_time() - start) * 1000)
        in_view.append(len(step.ids))
    mean_ms = statistics.mean(times_ms[5:])
    print(f"Zones, lines and speeds: {mean_ms:.2f} ms a frame, with {statistics.mean(in_view[5:]):.0f} tracks in view")
    return mean_ms < 0.5


def main() -> None:
    parts = {part.__name__: part for part in (traffic, photos, legs, cost)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--model")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the flights, and to find them again")
    arguments = parser.parse_args()
    model = ["--model", arguments.model] if arguments.model else []
    with tempfile.TemporaryDirectory() as scratch:
        met = [parts[name](arguments.keep or Path(scratch), model) for name in arguments.parts or parts]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
