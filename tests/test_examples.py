import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from fsl_edge import Recognizer

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name, *arguments):
    done = subprocess.run([sys.executable, EXAMPLES / name, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def frames_in(folder, frames):
    folder.mkdir()
    for number, frame in enumerate(frames):
        cv2.imwrite(str(folder / f"{number}.jpg"), frame)
    return folder


@pytest.mark.parametrize("name", ["door_greeter.py", "own_detector.py", "turn_toward.py"])
def test_without_arguments_an_example_says_how_to_run_it(name):
    done = subprocess.run([sys.executable, EXAMPLES / name], capture_output=True, text=True)
    assert (done.returncode, f"python examples/{name} " in done.stderr) == (1, True)


def test_door_greeter(cli, photos, test_models, tmp_path):
    detector = test_models / "face_detection_yunet_2023mar.onnx"
    cli("export", test_models / "mobilefacenet_test.onnx", "--like", "faces", "--detector", detector, "-o", "faces")
    visit, nobody = [photos["astronaut"]] * 3, [photos["rocket"]] * 3
    door = frames_in(tmp_path / "door", visit + nobody + visit + nobody)
    with Recognizer(tmp_path / "door.db", model=tmp_path / "faces") as recognizer:
        recognizer.enroll("astronaut", photos["astronaut"][:, ::-1])
    assert run("door_greeter.py", tmp_path / "door.db", door) == ["Welcome, astronaut!"]


def test_own_detector(photos, tmp_path):
    table = np.full((400, 900, 3), 255, np.uint8)
    for left, name in ((20, "coffee"), (320, "rocket"), (620, "motorcycle-again")):
        table[100:270, left : left + 250] = cv2.resize(photos[name], (250, 170), interpolation=cv2.INTER_AREA)
    cv2.imwrite(str(tmp_path / "table.png"), table)
    with Recognizer(tmp_path / "parts.db") as recognizer:
        for name in ("coffee", "motorcycle"):
            recognizer.enroll(name, photos[name])
    assert run("own_detector.py", tmp_path / "parts.db", tmp_path / "table.png") == [
        "coffee at (20, 100, 250, 170)",
        "unknown at (320, 100, 250, 170)",
        "motorcycle at (620, 100, 250, 170)",
    ]


def test_turn_toward(photos, tmp_path):
    def scene(left):
        frame = cv2.resize(photos["rocket"], (640, 360))
        if left is not None:
            frame[120:280, left : left + 160] = cv2.resize(photos["coffee"][:340, 130:470], (160, 160))
        return frame

    with Recognizer(tmp_path / "robot.db", model="locate") as recognizer:
        recognizer.enroll("cup", scene(100), box=(100, 120, 160, 160))
    views = frames_in(tmp_path / "views", [scene(left) for left in (20, 460, 240, None) for _ in range(6)])
    speeds = [float(line.split()[1]) for line in run("turn_toward.py", tmp_path / "robot.db", views, "cup")]
    assert speeds[5::6] == pytest.approx([0.69, -0.69, 0, 0], abs=0.15)
    assert speeds[24:] == [0]
