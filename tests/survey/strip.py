"""A short flight north over a strip of ground, with five parked blobs and one that drives east."""

from pathlib import Path

import cv2
import numpy as np

from fixtures.clips import write_video
from fixtures.geotags import HOVER, WGS84, expected_lat_lon, write_subtitles
from rsedge.model import Model, ModelInfo
from tests.ops.painted import BlobRunner

NAME = "<b>blob</b> é"
MODEL = Model(Path("blobs.onnx"), ModelInfo((NAME,), imgsz=320, stride=32), b"")
HW, FPS, FRAMES = (240, 320), 10, 40
START = HOVER | {"yaw": 0, "pitch": -90}  # from 80 m, with 90 degrees across, a pixel is 0.5 m
PARKED = [(40, 200), (95, 150), (150, 60), (205, -20), (260, -100)]  # in pixels of the first frame
SPEED = 25.0  # 5 pixels a frame, along y = 30


def runtime_of(runtime, model):
    return runtime(model, runner=BlobRunner, imgsz=320)


def lat_lon(x, y):
    return expected_lat_lon((x, y), HW, **START, fov=90)


class Strip:
    def __init__(self, folder):
        ground = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 150, (400, 320), np.uint8), (0, 0), 1.5)
        ground = cv2.cvtColor(cv2.normalize(ground, None, 0, 110, cv2.NORM_MINMAX), cv2.COLOR_GRAY2BGR)
        for x, y in PARKED:
            ground[y + 152 : y + 168, x - 8 : x + 8] = 0, 255, 0
        self.ground, frames = ground, []
        for index in range(FRAMES):
            picture = ground.copy()
            picture[184:196, 48 + 5 * index : 72 + 5 * index] = 0, 255, 0
            frames.append(picture[160 - 4 * index :][:240])
        self.video = folder / "flight.mp4"
        write_video(self.video, frames, times_ms=range(0, 100 * FRAMES, 100), rate=FPS, options={"crf": "12"})
        path = [START | {"lat": WGS84.fwd(START["lon"], START["lat"], 0, 20 * second)[1]} for second in range(5)]
        write_subtitles(folder / "flight.srt", "gimbal", path)
        self.options = "--source", self.video, "--fov", "90"
