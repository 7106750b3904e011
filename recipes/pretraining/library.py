"""The labelled photos, packed so that training can read any of them in a millisecond.

usage: python -m recipes.pretraining.library PHOTOS WORK
"""

import pickle
import sys
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from recipes.pretraining.label import KINDS, read_boxes
from recipes.pretraining.photos import TEXTURES, is_held_out, photo_names, read_photo

# What lies inside one of these is a thing of its own. Inside anything else, it is more likely a part or a print.
HOLDERS = [KINDS.index(kind) for kind in ("person", "chair", "basket", "bowl", "plate", "pillow", "potted plant")]
INSIDE = 0.85
PART_WEIGHT, GROUP_WEIGHT = 0.35, 0.3
# The teacher's scores run higher in some photos than in others. One this near the photo's best is a certain thing.
CERTAIN_SHARE, CERTAIN_SCORES = 0.6, (0.12, 0.3)
MIN_CONFIDENCE = 0.17


@dataclass(frozen=True)
class Photo:
    name: str
    jpeg: bytes
    things: np.ndarray
    """(things, 5), most confident first: left, top, right and bottom in pixels, and a confidence up to 1."""
    kinds: np.ndarray

    @property
    def subset(self) -> str:
        return self.name.partition("/")[0]

    def pixels(self) -> np.ndarray:
        return cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_COLOR)


def confidences(corners: np.ndarray, scores: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """How surely each of the teacher's boxes holds one whole thing, and no part or group."""
    sides = np.minimum(corners[:, None, 2:], corners[:, 2:]) - np.maximum(corners[:, None, :2], corners[:, :2])
    shared = sides.clip(min=0).prod(axis=2)
    inside = shared > INSIDE * shared.diagonal()[:, None]  # the row's box, in the column's
    weaker = scores[:, None] < scores
    parts = (inside & weaker & ~np.isin(kinds, HOLDERS)).any(axis=1)
    groups = (inside & weaker.T).sum(axis=0) >= 2
    certain = np.clip(CERTAIN_SHARE * scores.max(initial=0), *CERTAIN_SCORES)
    return (scores / certain).clip(max=1) * np.where(parts, PART_WEIGHT, 1) * np.where(groups, GROUP_WEIGHT, 1)


def _packed(photos: Path, name: str, rows: np.ndarray) -> tuple:
    pixels = read_photo(photos / name)
    corners = np.c_[rows[:, :2], rows[:, :2] + rows[:, 2:4]].clip(0, 1) * np.tile(pixels.shape[1::-1], 2)
    things = np.c_[corners, confidences(corners, rows[:, 4], rows[:, 5])].astype(np.float32)
    order = np.argsort(-things[:, 4], kind="stable")[: (things[:, 4] >= MIN_CONFIDENCE).sum()]
    jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 93])[1].tobytes()
    return name, jpeg, things[order], rows[order, 5].astype(int)


def load_photos(work: Path, held_out: bool | None = None) -> list[Photo]:
    rows = pickle.loads((work / "photos.pickle").read_bytes())
    return [Photo(*row) for row in rows if held_out in (None, is_held_out(row[0]))]


def main(photos: Path, work: Path) -> None:
    boxes = read_boxes(work) | {name: np.zeros((0, 6)) for name in photo_names(photos, TEXTURES)}
    (work / "photos.pickle").write_bytes(pickle.dumps([_packed(photos, *item) for item in boxes.items()]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
