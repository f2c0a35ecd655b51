"""The example, with stand-ins for ROS 2's modules."""

import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace as Bag
from unittest.mock import MagicMock

from fixtures.spots import spot_model, spotted
from rsedge import Runtime


class Node:
    def __init__(self, name):
        self.published = []

    def declare_parameter(self, name, default):
        return Bag(value=default)

    def add_on_set_parameters_callback(self, callback):
        self.set_parameters = callback

    def create_publisher(self, kind, topic, depth):
        return Bag(publish=lambda message: self.published.append(json.loads(message.data)))

    def create_subscription(self, kind, topic, callback, quality):
        self.receive = callback


def test_the_node_publishes_tracks_and_takes_a_new_threshold(monkeypatch):
    modules = {name: MagicMock() for name in ("rclpy", "rclpy.qos", "sensor_msgs.msg")} | {
        "rclpy.node": Bag(Node=Node),
        "cv_bridge": Bag(CvBridge=lambda: Bag(imgmsg_to_cv2=lambda message, encoding: message.pixels)),
        "rcl_interfaces.msg": Bag(SetParametersResult=Bag),
        "std_msgs.msg": Bag(String=Bag),
    }
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "ros2_node.py"))
    node = example["Detector"](Runtime(spot_model(), device="cpu"))

    for number in range(6):
        if number == 5:
            assert [node.set_parameters([Bag(name="conf", value=conf)]).successful for conf in (2, 1)] == [False, True]
        stamp = Bag(sec=1_800_000_000, nanosec=number * 10**8)
        node.receive(Bag(header=Bag(stamp=stamp), encoding="bgr8", pixels=spotted(0, (96, 128))))

    assert node.published[4]["detections"][0]["track"] > 0
    assert len(node.published[5]["detections"]) < len(node.published[4]["detections"])
