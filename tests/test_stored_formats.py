"""Galleries and model folders that a release wrote must open in every later one. Never regenerate these fixtures."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

import pytest

from fsl_edge import Recognizer

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("name", ["model", "objects", "objects-accurate"])
def test_format_1(name, tmp_path):
    folder = shutil.copytree(FIXTURES / "format-1", tmp_path / "copy")
    with Recognizer(folder / f"{name}.db", model=folder / "model" if name == "model" else None) as recognizer:
        shots = list(recognizer.gallery.shots())
        assert [shot.label for shot in shots] == ["café ☕", "café ☕", "other", None]
        assert recognizer.metadata("café ☕") == {"shelf": 3}
        for number, shot in enumerate(shots):
            photo = folder / f"{number}.jpg"
            assert recognizer.embed(photo)[0] @ shot.vectors[0] > 0.999, "today's vectors are not the stored ones"
            assert recognizer.compare(photo, shot.crop) > 0.95
            assert recognizer.recognize(photo)[0].label == shot.label
        recognizer.remove("other")
        recognizer.enroll("new", folder / "2.jpg")
        assert recognizer.recognize(folder / "2.jpg")[0].label == "new"


def test_format_1_is_searched_without_its_crops(tmp_path):
    folder = shutil.copytree(FIXTURES / "format-1", tmp_path / "copy")
    with contextlib.closing(sqlite3.connect(folder / "objects.db")) as sql, sql:
        sql.execute("UPDATE shots SET crop = NULL")
    with Recognizer(folder / "objects.db") as recognizer:
        assert not recognizer.whole_frame
        labels = [recognizer.recognize(folder / f"{number}.jpg")[0].label for number in range(4)]
    assert labels == ["café ☕", "café ☕", "other", None]
