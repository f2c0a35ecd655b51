"""A ROS 2 node: pictures in, and tracked objects with their positions out, as JSON.

python examples/ros2_node.py --ros-args -r image:=/camera/image_raw -p telemetry:=udpin:127.0.0.1:14551 -p fov:=82.0

Positions need pictures that are stamped by the system's clock, since that places the autopilot's messages.
"""

import json
import time
from contextlib import suppress

import cv2
import numpy as np
import rclpy
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image
from std_msgs.msg import String

import rsedge
from rsedge.geo.pose import Camera
from rsedge.outputs.records import detection_records

# For each encoding: a value's type, the values in a pixel, and the conversion to BGR where rsedge needs one.
ENCODINGS = {
    **dict.fromkeys(("mono8", "8UC1"), ("u1", 1, None)),
    **dict.fromkeys(("mono16", "16UC1"), ("u2", 1, None)),
    **dict.fromkeys(("bgr8", "8UC3"), ("u1", 3, None)),
    "bgra8": ("u1", 4, None),
    "rgb8": ("u1", 3, cv2.COLOR_RGB2BGR),
    "rgba8": ("u1", 4, cv2.COLOR_RGBA2BGR),
    **dict.fromkeys(("uyvy", "yuv422"), ("u1", 2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuyv", "yuv422_yuy2"), ("u1", 2, cv2.COLOR_YUV2BGR_YUY2)),
}


def pixels_of(message: Image) -> np.ndarray:
    """In place of cv_bridge, which is compiled for the system's numpy, and may not load beside the one from pip."""
    if message.encoding not in ENCODINGS:
        raise rsedge.RsedgeError(f"Cannot read {message.encoding} pictures. Convert them to bgr8, as image_proc does")
    kind, channels, conversion = ENCODINGS[message.encoding]
    values = np.frombuffer(message.data, (">" if message.is_bigendian else "<") + kind)
    rows = values.reshape(message.height, -1)[:, : message.width * channels]  # a row may be padded
    image = rows.reshape(message.height, message.width, channels)
    return image if conversion is None else cv2.cvtColor(image, conversion)


class Detector(Node):
    def __init__(self, runtime: rsedge.Runtime) -> None:
        super().__init__("rsedge")
        self._runtime = runtime
        telemetry = self.declare_parameter("telemetry", "", ParameterDescriptor(read_only=True)).value or None
        camera = Camera(fov=self.declare_parameter("fov", 0.0, ParameterDescriptor(read_only=True)).value or None)
        self.stream = rsedge.Stream(runtime, track=True, telemetry=telemetry, camera=camera)
        runtime.conf = self.declare_parameter("conf", runtime.conf).value
        self.add_on_set_parameters_callback(self._set)
        self._objects = self.create_publisher(String, "objects", 10)
        newest_only = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        self.create_subscription(Image, "image", self._detect, newest_only)

    def _detect(self, message: Image) -> None:
        stamp = message.header.stamp
        taken = stamp.sec + stamp.nanosec / 1e9 or time.time()  # some drivers leave the stamp at zero
        result = self.stream.process(pixels_of(message), time=taken, captured_at=taken)
        self._objects.publish(String(data=json.dumps({"time": taken, "detections": detection_records(result)})))

    def _set(self, parameters: list) -> SetParametersResult:
        try:
            for parameter in parameters:
                if parameter.name == "conf":
                    self._runtime.conf = parameter.value
        except rsedge.RsedgeError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)


def main() -> None:
    rclpy.init()
    with rsedge.Runtime() as runtime:
        node = Detector(runtime)
        with node.stream, suppress(KeyboardInterrupt, ExternalShutdownException):
            try:
                rclpy.spin(node)
            except RuntimeError:
                # SIGTERM shuts ROS down from another thread, so the picture in hand cannot be published.
                if rclpy.ok():
                    raise


if __name__ == "__main__":
    main()
