"""Small archives of a car park with red cars, which the spot model finds, and ways to compare their results."""

import json
import shutil

import cv2
import numpy as np

from tests.geo.flights import HOVER, WGS84, write_photo, write_subtitles
from tests.imaging.tiffs import UTM_31N, create_tiff, write_tiff
from tests.sources.clips import write_video

DOWN = HOVER | {"yaw": 0, "pitch": -90}
OPTIONS = "--device", "cpu", "--imgsz", "256", "--fov", "90", "--conf", "0.5"
CARS = [(40, 72), (104, 120), (200, 160), (152, 216)]  # on the model's grid
METRES_A_PIXEL = 160 / 256


def ground(seed=0, cars=CARS):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).integers(0, 255, (288, 256), np.uint8), (0, 0), 1.5)
    image = cv2.cvtColor(cv2.normalize(noise, None, 0, 200, cv2.NORM_MINMAX), cv2.COLOR_GRAY2BGR)
    for x, y in cars:
        image[y : y + 8, x : x + 8] = 0, 0, 255
    return image


def placed(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def photo(path, top=0, seed=0):
    """Of 192 rows of the ground, from `top`."""
    lat = WGS84.fwd(DOWN["lon"], DOWN["lat"], 180, top * METRES_A_PIXEL)[1]
    return write_photo(placed(path), ground(seed)[top : top + 192], DOWN | {"lat": lat})


def survey(folder, seed=0):
    """Three overlapping photos, with ten sightings of the four cars."""
    return [photo(folder / f"DJI_{index}.JPG", top, seed) for index, top in enumerate((0, 48, 96))]


def video(path, *, frames=6, subtitles=True, seed=0):
    """Hovering over three of the cars."""
    write_video(placed(path), [ground(seed)[:192]] * frames, options={"crf": "12"})
    if subtitles:
        write_subtitles(path.with_suffix(".SRT"), "gimbal", [DOWN] * 2)
    return path


def scene(path, seed=0):
    return write_tiff(placed(path), ground(seed)[:256, :, ::-1], **UTM_31N)


def large_scene(path, hw=(4224, 4096)):
    """Mostly nodata, so it is quick. One block of it in each 512 rows has cars."""
    with create_tiff(placed(path), hw, tiled=True, sparse_ok=True, nodata=0, **UTM_31N) as file:
        for top in range(0, hw[0] - 256, 512):
            file.write(
                ground(top)[:256, :, ::-1].transpose(2, 0, 1), window=((top, top + 256), (top // 2, top // 2 + 256))
            )
    return path


def mixed(root, flights):
    """Ten files for each flight."""
    for flight in range(flights):
        folder = root / f"site {flight % 3}" / f"flight {flight}"
        survey(folder / "photos", flight)
        scene(folder / "ortho.tif", flight)
        first = video(folder / "DJI_0.MP4", seed=flight)
        for name in "DJI_1.MP4", "DJI_1.mov", "DJI_2.mkv":
            shutil.copy(first, folder / name)
        cv2.imwrite(str(folder / "DJI_0.png"), ground(flight)[:192])
        (folder / "broken.mp4").write_bytes(b"no video")
    return root


def tree(out):
    return {
        str(path.relative_to(out)): path.read_bytes()
        for path in sorted(out.rglob("*"))
        if path.is_file() and ".rsedge" not in path.parts
    }


def summary(out):
    return json.loads((out / "summary.json").read_bytes())


def points(path):
    return [feature["properties"] for feature in json.loads(path.read_bytes())["features"]]
