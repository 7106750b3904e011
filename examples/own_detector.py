"""Names what your own detector finds. The detector here takes whatever stands out from a plain table.

fsl-edge enroll mug mug.jpg -g parts.db
python examples/own_detector.py parts.db table.jpg
"""

import sys

import cv2
import numpy as np

from fsl_edge import Recognizer


def detect(image: np.ndarray) -> list[tuple[int, ...]]:
    """(x, y, width, height) of each thing. From YOLO's corners, that is (x1, y1, x2 - x1, y2 - y1)."""
    table = np.median(image, axis=(0, 1))
    standing_out = (np.abs(image - table).max(axis=2) > 30).astype(np.uint8)
    outlines, _ = cv2.findContours(standing_out, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return sorted(tuple(cv2.boundingRect(line)) for line in outlines if cv2.contourArea(line) > 32 * 32)


if len(sys.argv) != 3:
    sys.exit(__doc__)
gallery, photo = sys.argv[1:]
image = cv2.imread(photo)
if image is None:
    sys.exit(f"Cannot read {photo}.")

with Recognizer(gallery) as recognizer:
    for match in recognizer.recognize(image, boxes=detect(image)):
        print(f"{match.label or 'unknown'} at {tuple(match.box)}")
