"""Turns a robot toward an enrolled object, and stops when it is ahead or out of sight.

fsl-edge enroll ball ball.jpg --box 210,140,90,90 -g robot.db --model locate
python examples/turn_toward.py robot.db csi://0 ball
"""

import sys

from fsl_edge import Recognizer

FASTEST = 1.0  # radians a second, with the object at the frame's edge
AHEAD = 0.1  # of half the frame's width


def turn(speed: float) -> None:
    """Put your motors here. Left is positive, as in a ROS Twist's angular.z."""
    print(f"turn {speed:+.2f}", flush=True)


if len(sys.argv) != 4:
    sys.exit(__doc__)
gallery, source, label = sys.argv[1:]

with Recognizer(gallery) as recognizer:
    try:
        # With a short timeout, a camera that stalls does not leave the robot spinning for long.
        for result in recognizer.watch(source, timeout=5):
            finds = [match for match in result.matches if match.label == label]
            offset = 0.0
            if finds:
                best = max(finds, key=lambda match: match.score)
                x = best.point[0] if best.point else best.box.x + best.box.width / 2
                offset = 1 - 2 * x / result.frame.shape[1]
            turn(FASTEST * offset if abs(offset) > AHEAD else 0)
    finally:
        turn(0)
