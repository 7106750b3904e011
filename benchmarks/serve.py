"""What HTTP adds to a 720p JPEG, and sixteen clients for a minute: python benchmarks/serve.py DATA [SECONDS]"""

import contextlib
import http.client
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import psutil

from fsl_edge import Recognizer

COMMAND = Path(sys.executable).with_name("fsl-edge")
CLIENTS = 16
ROUNDS, CALLS = 10, 30


@contextlib.contextmanager
def serving(gallery: Path, whole_frame: bool = True) -> Iterator[tuple[int, psutil.Process]]:
    command = [COMMAND, "serve", "-g", gallery, "--port", "0", "--whole-frame" if whole_frame else "--search"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = next(found[1] for line in server.stderr if (found := re.search(r":(\d+)/$", line)))
            yield int(port), psutil.Process(server.pid)
        finally:
            server.terminate()


def call(connection: http.client.HTTPConnection, method: str, path: str, body: bytes | None) -> tuple[int, bytes]:
    connection.request(method, path, body, {"Content-Type": "image/jpeg" if method == "POST" else "application/json"})
    response = connection.getresponse()
    return response.status, response.read()


def post(connection: http.client.HTTPConnection, jpeg: bytes) -> tuple[int, dict]:
    status, answer = call(connection, "POST", "/api/recognize", jpeg)
    return status, json.loads(answer)


def overhead(recognizer: Recognizer, port: int, jpegs: list[bytes]) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    ways = {"in process": recognizer.recognize, "over HTTP": lambda jpeg: post(connection, jpeg)}
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(ROUNDS):  # in turns, so that both meet the same machine
        for name, recognize in ways.items():
            for call in range(CALLS):
                began = time.perf_counter()
                recognize(jpegs[call % len(jpegs)])
                times[name].append(1000 * (time.perf_counter() - began))
    inside, outside = map(statistics.median, times.values())
    print(f"in process {inside:.2f} ms, over HTTP {outside:.2f} ms: {outside / inside:.2f}x")


def load(recognizer: Recognizer, port: int, server: psutil.Process, jpegs: list[bytes], seconds: float) -> None:
    expected = [recognizer.recognize(jpeg)[0] for jpeg in jpegs]
    end = time.monotonic() + seconds

    def client(turn: int) -> Counter[str]:
        connection, outcomes = http.client.HTTPConnection("127.0.0.1", port), Counter[str]()
        while time.monotonic() < end:
            turn = (turn + 1) % len(jpegs)
            status, answer = post(connection, jpegs[turn])
            if status != 200:
                outcomes[f"status {status}"] += 1
                continue
            match, truth = answer["matches"][0], expected[turn]
            outcomes[
                "right" if match["label"] == truth.label and abs(match["score"] - truth.score) < 1e-3 else "wrong"
            ] += 1
        return outcomes

    with ThreadPoolExecutor(CLIENTS) as pool:
        results, memory = pool.map(client, range(CLIENTS)), []
        for _ in range(6):
            time.sleep(seconds / 6)
            memory.append(round(server.memory_info().rss / 1e6))
        outcomes = sum(results, Counter())
    print(f"{CLIENTS} clients for {seconds:g} s: {dict(outcomes)}, {outcomes.total() / seconds:.0f} a second")
    print(f"the server's memory every {seconds / 6:g} s: {memory} MB")


def main(data: Path, seconds: float) -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        Recognizer(Path(scratch, "gallery.db"), whole_frame=True) as recognizer,
    ):
        jpegs = []
        for folder in sorted((data / "objects/dreambooth").iterdir()):
            first, second = sorted(folder.iterdir())[:2]
            recognizer.enroll(folder.name, first)
            jpegs.append(cv2.imencode(".jpg", cv2.resize(cv2.imread(str(second)), (1280, 720)))[1].tobytes())
        print(f"{len(jpegs)} JPEGs of {statistics.mean(map(len, jpegs)) / 1000:.0f} kB")
        with serving(Path(scratch, "gallery.db")) as (port, server):
            overhead(recognizer, port, jpegs)
            if seconds:
                load(recognizer, port, server, jpegs, seconds)


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 60)
