"""`rsedge run` with a model that finds twelve squares in every frame."""

import json

from click.testing import CliRunner

from fixtures.clips import write_video
from rsedge.cli import main
from tests.export import spots

FRAMES = 12
IMAGE, OBJECTS = spots.scene(0)


def lay_out(folder):
    spots.write_model(folder / "spots.onnx")
    write_video(folder / "clip.mp4", [IMAGE] * FRAMES, options={"crf": "5"})


def run(*words):
    return CliRunner().invoke(main, ["run", "--model", "spots.onnx", "--device", "cpu", *words], catch_exceptions=False)


def parsed(text):
    return [json.loads(line) for line in text.splitlines()]
