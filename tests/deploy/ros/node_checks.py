"""Talks to the installed node over DDS. test_ros.py runs this file under ROS's Python."""

import os
import signal
import subprocess
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
import rclpy
from fsl_edge_interfaces.srv import Enroll, Remove
from rclpy.qos import ReliabilityPolicy, qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image, RegionOfInterest
from vision_msgs.msg import Detection2DArray

TOPIC = "/camera/image_raw"


class Robot:
    def __init__(self, compressed):
        self.node, self._compressed, self._answers, self._sent = rclpy.create_node("robot"), compressed, {}, 0
        kind, self.topic = (CompressedImage, f"{TOPIC}/compressed") if compressed else (Image, TOPIC)
        self.camera = self.node.create_publisher(kind, self.topic, qos_profile_sensor_data)
        self.node.create_subscription(Detection2DArray, "/fsl_edge/detections", self._keep, 10)
        self._clients = {
            kind: self.node.create_client(kind, f"/fsl_edge/{kind.__name__.lower()}") for kind in (Enroll, Remove)
        }

    def _keep(self, array):
        self._answers[array.header.stamp.sec] = array

    def call(self, kind, **fields):
        assert self._clients[kind].wait_for_service(60)
        answer = self._clients[kind].call_async(kind.Request(**fields))
        rclpy.spin_until_future_complete(self.node, answer, timeout_sec=60)
        return answer.result()

    def show(self, name):
        """Publishes a 240x160 photo until it is answered, and gives the detections."""
        pixels = cv2.resize(cv2.imread(str(Path(os.environ["PHOTOS"], f"{name}.jpg"))), (240, 160))
        if self._compressed:
            message = CompressedImage(format="jpeg", data=cv2.imencode(".jpg", pixels)[1].tobytes())
        else:
            rows = np.pad(pixels[..., ::-1].reshape(160, -1), ((0, 0), (0, 13)))
            message = Image(width=240, height=160, encoding="rgb8", step=rows.shape[1], data=rows.tobytes())
        self._sent += 1
        message.header.stamp.sec, message.header.stamp.nanosec, message.header.frame_id = self._sent, 7, "lens"
        deadline = time.monotonic() + 60
        while self._sent not in self._answers:
            assert time.monotonic() < deadline
            self.camera.publish(message)
            rclpy.spin_once(self.node, timeout_sec=0.2)
        answer = self._answers[self._sent]
        assert all(part.header == message.header for part in (answer, *answer.detections))
        return list(answer.detections)


def node_command(*parameters):
    return [os.environ["NODE"], "--ros-args", "-r", f"image:={TOPIC}", *(w for p in parameters for w in ("-p", p))]


@pytest.mark.parametrize("compressed", [False, True])
def test_enroll_recognise_and_remove(compressed, tmp_path):
    command = node_command(
        f"gallery:={tmp_path}/new/robot.db", f"compressed:={compressed}", "false_accept_rate:=0.01", "whole_frame:=true"
    )
    with subprocess.Popen(command) as process, rclpy.init():
        try:
            robot = Robot(compressed)
            assert "No image" in robot.call(Enroll, label="bike").message
            robot.camera.publish(robot.camera.msg_type())  # an empty message must not stop the node
            assert robot.show("motorcycle") == []
            (subscription,) = robot.node.get_subscriptions_info_by_topic(robot.topic)
            assert subscription.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT

            outside = robot.call(Enroll, label="bike", box=RegionOfInterest(x_offset=900, width=9, height=9))
            assert (outside.success, "outside" in outside.message) == (False, True)
            enrolled = robot.call(Enroll, label="bike/猫", box=RegionOfInterest(x_offset=4, width=232, height=160))
            assert (enrolled.success, len(enrolled.shot_ids)) == (True, 1)

            (found,) = robot.show("motorcycle-again")
            assert found.results[0].hypothesis.class_id == "bike/猫"
            centre = found.bbox.center.position
            assert (centre.x, centre.y, found.bbox.size_x, found.bbox.size_y, found.id) == (120, 80, 240, 160, "1")

            assert robot.call(Remove, label="bike/猫").success
            assert not robot.call(Remove, label="bike/猫").success
            assert robot.show("motorcycle-again") == []
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()


@pytest.mark.parametrize("parameter", ["min_size:=0.05", "boxes:='0,0,30,30;160,30,30,34'"])
def test_a_search_or_boxes_give_the_thing_s_own_box(parameter, tmp_path):
    with subprocess.Popen(node_command(f"gallery:={tmp_path}/g.db", parameter)) as process, rclpy.init():
        try:
            robot = Robot(False)
            robot.show("motorcycle")
            box = RegionOfInterest(x_offset=160, y_offset=30, width=30, height=34)
            assert robot.call(Enroll, label="lamp", box=box).box == box
            found = robot.show("motorcycle")
            assert [each.results[0].hypothesis.class_id for each in found] == [""] * ("boxes" in parameter) + ["lamp"]
            assert (found[-1].bbox.center.position.x, found[-1].bbox.size_y) == pytest.approx((175, 34), abs=15)
        finally:
            process.kill()


def test_a_bad_parameter_is_one_message(tmp_path):
    done = subprocess.run(node_command(f"gallery:={tmp_path}/g.db", "model:=nothing"), capture_output=True, text=True)
    assert (done.returncode, "nothing" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
