"""A ROS 2 node: pictures in, and tracked objects with their positions out, as JSON.

python examples/ros2_node.py --ros-args -r image:=/camera/image_raw -p telemetry:=udpin:127.0.0.1:14551 -p fov:=82.0
"""

import json

import rclpy
from cv_bridge import CvBridge
from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image
from std_msgs.msg import String

import rsedge
from rsedge.geo.pose import Camera
from rsedge.outputs.records import detection_records


class Detector(Node):
    def __init__(self, runtime: rsedge.Runtime) -> None:
        super().__init__("rsedge")
        self._runtime, self._bridge = runtime, CvBridge()
        telemetry = self.declare_parameter("telemetry", "").value or None
        camera = Camera(fov=self.declare_parameter("fov", 0.0).value or None)
        self.stream = rsedge.Stream(runtime, track=True, telemetry=telemetry, camera=camera)
        self.declare_parameter("conf", runtime.conf)
        self.add_on_set_parameters_callback(self._set)
        self._objects = self.create_publisher(String, "objects", 10)
        newest_only = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        self.create_subscription(Image, "image", self._detect, newest_only)

    def _detect(self, message: Image) -> None:
        taken = message.header.stamp.sec + message.header.stamp.nanosec / 1e9
        image = self._bridge.imgmsg_to_cv2(message, "mono16" if message.encoding == "mono16" else "bgr8")
        result = self.stream.process(image, time=taken, captured_at=taken)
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
        with node.stream:
            rclpy.spin(node)


if __name__ == "__main__":
    main()
