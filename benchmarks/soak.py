"""A long stream, while another thread enrolls and removes. Memory, threads and open files must stay flat.

usage: python benchmarks/soak.py DATA [MINUTES]
"""

import itertools
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from fsl_edge import Recognizer

LABELS, FRAMES_PER_SECOND = 20, 30


def churn(recognizer: Recognizer, photos: list[Path], done: threading.Event) -> int:
    number = 0
    while not done.wait(1):
        recognizer.enroll(f"label {number}", photos[number % len(photos)])
        if number >= LABELS:
            recognizer.remove(f"label {number - LABELS}")
        number += 1
    return number


def main(data: str, minutes: str = "30") -> None:
    clips, photos = sorted(Path(data).glob("videos/*/*")), sorted(Path(data).glob("objects/dreambooth/*/*"))
    process, done, start, report_at = psutil.Process(), threading.Event(), time.monotonic(), 0.0
    with (
        tempfile.TemporaryDirectory() as scratch,
        Recognizer(f"{scratch}/g.db", whole_frame=True) as recognizer,
        ThreadPoolExecutor(1) as pool,
    ):
        churning = pool.submit(churn, recognizer, photos, done)
        # One stream of clips of different sizes, each read by a capture thread of its own.
        frames = (result.frame for clip in itertools.cycle(clips) for result in recognizer.watch(clip))
        try:
            for result in recognizer.watch(frames):
                elapsed = (time.monotonic() - start) / 60
                if elapsed >= report_at:
                    print(
                        f"{elapsed:4.0f} min: {result.index} frames, {process.memory_info().rss >> 20} MB, "
                        f"{process.num_threads()} threads, {process.num_fds()} open files",
                        flush=True,
                    )
                    report_at += float(minutes) / 15
                if elapsed >= float(minutes):
                    break
                time.sleep(1 / FRAMES_PER_SECOND)
        finally:
            done.set()
        print(f"{churning.result()} enrollments")


if __name__ == "__main__":
    main(*sys.argv[1:]) if 1 < len(sys.argv) < 4 else sys.exit(__doc__)
