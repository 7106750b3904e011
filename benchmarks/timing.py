"""What the benchmarks share."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import cv2
import numpy as np

SIZES = {"320p": (568, 320), "720p": (1280, 720), "1080p": (1920, 1080), "4K": (3840, 2160)}


def race(*contenders: Callable[[], object], rounds: int = 5, rest: float = 0.25) -> np.ndarray:
    """Median seconds of each. They take turns, after a round of warm-up, and rest so that threads stop spinning.

    With no rounds, the warm-up itself is timed.
    """
    seconds = np.zeros((rounds + 1, len(contenders)))
    for row in seconds:
        for index, contender in enumerate(contenders):
            time.sleep(rest)
            start = time.perf_counter()
            contender()
            row[index] = time.perf_counter() - start
    return np.median(seconds[-rounds:], axis=0)


def row(title: str, cells: Iterable[object]) -> None:
    print(f"| {title} | {' | '.join(f'{c:.2f}' if isinstance(c, float) else str(c) for c in cells)} |", flush=True)


def run_parts(parts: Mapping[str, Callable[[Path, Path], None]], usage: str) -> None:
    """Those that the command line names, or all. Each gets the data folder and a scratch folder."""
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(usage)
    for part in sys.argv[2:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(sys.argv[1]), Path(scratch))


def frames_of(clip: Path) -> Iterator[np.ndarray]:
    capture = cv2.VideoCapture(str(clip))
    while (frame := capture.read()[1]) is not None:
        yield frame


def photo_frames(data: Path, size: tuple[int, int], count: int = 40) -> list[np.ndarray]:
    """Different photos, as a camera's frames of that size."""
    return [
        cv2.resize(cv2.imread(str(path)), size) for path in sorted(data.glob("objects/dreambooth/*/*"))[::2][:count]
    ]
