import contextlib
import sqlite3

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsl_edge import Recognizer
from fsl_runtime.matching.colour_loss import Scene


@pytest.fixture(scope="module")
def camera(photos):
    """Gives a noisy frame of one backdrop, with a thing of a quarter of its height or without."""
    backdrop = cv2.resize(photos["motorcycle"], (480, 360))
    things = {"sky": photos["rocket"][:150, 150:280], "cat": photos["cat"][60:260, 130:360]}

    def frame(thing=None, right=0, gain=1.0):
        pixels, rng = backdrop.copy(), np.random.default_rng([len(thing or ""), abs(right), round(1000 * gain)])
        if thing:
            pixels[135:225, 195 + right : 285 + right] = cv2.resize(things[thing], (90, 90))
        shaken = np.roll(pixels, rng.integers(-2, 3, 2), (0, 1))
        return (gain * shaken + rng.normal(0, 3, pixels.shape)).clip(0, 255).astype(np.uint8)

    return frame


def labels(recognizer, *frames):
    return [recognizer.recognize(frame)[0].label for frame in frames]


@pytest.mark.parametrize("head", [None, "linear", "deepemd"])
def test_the_backdrop_alone_earns_no_label(camera, head):
    with Recognizer(head=head) as recognizer:
        recognizer.enroll("sky", camera("sky"))
        assert labels(recognizer, camera("sky", gain=0.8), camera("sky", right=40, gain=1.1)) == ["sky", "sky"]
        for frame in (camera(), camera(gain=0.8), camera("cat")):
            (match,) = recognizer.recognize(frame)
            assert (match.label, match.nearest) == (None, "sky")
            assert match.score > recognizer.threshold


def test_a_watched_label_ends_when_its_thing_is_taken_away(recognizer, camera):
    recognizer.enroll("sky", camera("sky"))
    results = list(recognizer.watch([camera(thing) for thing in ["sky"] * 8 + [None] * 8]))
    assert [results[index].matches[0].label for index in (7, 15)] == ["sky", None]


def test_each_shot_vouches_for_its_own_side_until_it_is_removed(recognizer, camera):
    recognizer.enroll("box", camera("sky"))
    assert labels(recognizer, camera("cat")) == [None]
    (shot_id,) = recognizer.enroll("box", camera("cat")).shot_ids
    assert labels(recognizer, camera("sky"), camera("cat"), camera()) == ["box", "box", None]
    recognizer.remove_shot(shot_id)
    assert labels(recognizer, camera("sky"), camera("cat")) == ["box", None]


def test_a_shot_without_a_crop_is_judged_by_its_vector(camera):
    with Recognizer(keep_crops=False) as recognizer:
        recognizer.enroll("sky", camera("sky"))
        assert labels(recognizer, camera("sky"), camera()) == ["sky", "sky"]


def test_a_frame_does_not_wait_for_a_locked_gallery(camera, tmp_path):
    with Recognizer(tmp_path / "g.db") as recognizer:
        recognizer.enroll("sky", camera("sky"))
        with contextlib.closing(sqlite3.connect(tmp_path / "g.db")) as other:
            other.execute("BEGIN EXCLUSIVE")
            assert labels(recognizer, camera("sky")) == ["sky"]
        assert labels(recognizer, camera()) == [None]


def test_a_thing_that_only_moves_keeps_its_label(recognizer, camera):
    recognizer.enroll("sky", camera("sky"))

    @given(right=st.integers(-100, 100), gain=st.floats(0.7, 1.2))
    def check(right, gain):
        assert labels(recognizer, camera("sky", right, gain)) == ["sky"]

    check()


def test_another_backdrop_is_no_evidence(camera, photos):
    assert [Scene(camera("sky")).colour_loss(photos[name]) for name in ("cat", "coffee", "rocket")] == [0, 0, 0]


def test_a_real_bottle_is_taken_away_and_put_back(recognizer, data):
    capture = cv2.VideoCapture(str(data / "videos/objects/bottle-detection.mp4"))
    first, *later = [capture.retrieve()[1] for n in range(781) if capture.grab() and n in (0, 300, 600, 780)]
    recognizer.enroll("bottle", first)
    # The bottle on the left is gone from all three, and the one in the middle from the second.
    assert labels(recognizer, *later) == ["bottle", None, "bottle"]
