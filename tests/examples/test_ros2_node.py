"""The example, with stand-ins for ROS 2's modules."""

import json
import runpy
import sys
import time
from array import array
from pathlib import Path
from types import SimpleNamespace as Bag
from unittest.mock import MagicMock

import numpy as np
import pytest

from fixtures.spots import spot_model, spotted
from rsedge import RsedgeError, Runtime


class Node:
    overrides = ()

    def __init__(self, name):
        self.published, self.read_only = [], set()

    def declare_parameter(self, name, default, descriptor=None):
        if descriptor and descriptor.read_only:
            self.read_only.add(name)
        return Bag(value=dict(self.overrides).get(name, default))

    def add_on_set_parameters_callback(self, callback):
        self.set_parameters = callback

    def create_publisher(self, kind, topic, depth):
        return Bag(publish=lambda message: self.published.append(json.loads(message.data)))

    def create_subscription(self, kind, topic, callback, quality):
        self.receive = callback


class Shutdown(Exception):
    pass


def message_of(pixels, encoding="bgr8", sec=0, nanosec=0, padding=0):
    rows = np.pad(pixels.view(np.uint8).reshape(len(pixels), -1), ((0, 0), (0, padding)))
    return Bag(
        header=Bag(stamp=Bag(sec=sec, nanosec=nanosec)),
        height=pixels.shape[0],
        width=pixels.shape[1],
        encoding=encoding,
        is_bigendian=pixels.dtype.byteorder == ">",
        data=array("B", rows.tobytes()),
    )


@pytest.fixture
def example(monkeypatch):
    modules = {name: MagicMock() for name in ("rclpy", "rclpy.qos", "sensor_msgs.msg")} | {
        "rclpy.node": Bag(Node=Node),
        "rclpy.executors": Bag(ExternalShutdownException=Shutdown),
        "rcl_interfaces.msg": Bag(ParameterDescriptor=Bag, SetParametersResult=Bag),
        "std_msgs.msg": Bag(String=Bag),
    }
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / "ros2_node.py"))


def test_the_node_publishes_tracks_and_takes_a_new_threshold(example):
    node = example["Detector"](Runtime(spot_model(), device="cpu"))

    for number in range(6):
        if number == 5:
            assert [node.set_parameters([Bag(name="conf", value=conf)]).successful for conf in (2, 1)] == [False, True]
        node.receive(message_of(spotted(0, (96, 128)), sec=1_800_000_000, nanosec=number * 10**8))

    assert node.published[4]["detections"][0]["track"] > 0
    assert len(node.published[5]["detections"]) < len(node.published[4]["detections"])


def test_a_threshold_given_at_launch_is_used(example, monkeypatch):
    monkeypatch.setattr(Node, "overrides", {"conf": 0.75})
    runtime = Runtime(spot_model(), device="cpu")

    example["Detector"](runtime)

    assert runtime.conf == 0.75


def test_parameters_that_are_read_once_cannot_be_set_later(example):
    node = example["Detector"](Runtime(spot_model(), device="cpu"))

    assert node.read_only == {"telemetry", "fov"}


def test_a_picture_without_a_stamp_is_taken_as_new(example):
    node = example["Detector"](Runtime(spot_model(), device="cpu"))

    node.receive(message_of(spotted(0, (96, 128))))

    assert node.published[0]["time"] == pytest.approx(time.time(), abs=60)


@pytest.mark.parametrize(
    ("encoding", "dtype", "stored", "expected"),
    [
        ("rgb8", "u1", [1, 2, 3], [3, 2, 1]),
        ("16UC1", "<u2", [8000], [8000]),
        ("mono16", ">u2", [8000], [8000]),
        ("yuv422", "u1", [128, 235], [255, 255, 255]),
        ("yuv422_yuy2", "u1", [235, 128], [255, 255, 255]),
    ],
)
def test_padded_pictures_are_read_in_each_encoding(example, encoding, dtype, stored, expected):
    message = message_of(np.full((4, 6, len(stored)), stored, dtype), encoding, padding=2)

    assert example["pixels_of"](message).tolist() == [[expected] * 6] * 4


def test_an_unknown_encoding_is_named(example):
    with pytest.raises(RsedgeError, match="bayer_rggb8"):
        example["pixels_of"](message_of(np.zeros((4, 6), np.uint8), "bayer_rggb8"))


@pytest.mark.parametrize("ending", [KeyboardInterrupt, Shutdown, RuntimeError("publisher's context is invalid")])
def test_a_signal_ends_the_node_quietly(example, ending):
    example["rclpy"].spin.side_effect = ending
    example["rclpy"].ok.return_value = False

    example["main"]()


def test_a_failure_without_a_signal_is_raised(example):
    example["rclpy"].spin.side_effect = RuntimeError("Failed to publish")
    example["rclpy"].ok.return_value = True

    with pytest.raises(RuntimeError, match="Failed to publish"):
        example["main"]()
