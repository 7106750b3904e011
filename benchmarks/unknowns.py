"""What the default settings name, and let in: on each set of objects, then before a fixed camera.

Prints the tables under "Unknowns" in docs/benchmarks.md.

usage: python benchmarks/unknowns.py DATA [MODEL]
"""

import itertools
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from fsl_edge import Box, Recognizer
from fsl_runtime.gallery.records import Shot, encode_crop
from fsl_runtime.images import load_image
from fsl_runtime.photo_folders import photos_by_label
from fsl_runtime.resizing import resize

DRAWS = 60
FRAME = (640, 360)
HEIGHTS = (0.15, 0.25, 0.4, 0.6)
THINGS, VIEWS = 8, 6


class Photo(NamedTuple):
    """Embedded once, for many galleries."""

    pixels: np.ndarray
    vector: np.ndarray
    crop: bytes


def embedded(recognizer: Recognizer, images: Iterable[np.ndarray]) -> list[Photo]:
    size = recognizer.model.card.input_size
    return [Photo(resize(image, size), recognizer.embed(image)[0], encode_crop(image)) for image in images]


def enroll(recognizer: Recognizer, shots: dict[str | None, Sequence[Photo]]) -> None:
    """In place of all that is enrolled."""
    gallery = recognizer.gallery
    gallery.remove(gallery.labels, gallery.negative_ids)
    gallery.add(Shot(label, photo.vector[None], photo.crop) for label in shots for photo in shots[label])


def said(recognizer: Recognizer, photos: Sequence[Photo]) -> np.ndarray:
    """(photos, 2): the label by the vectors alone, and the one that `recognize` gives."""
    matcher, backdrop = recognizer.pipeline.matcher, recognizer.pipeline.backdrop
    matches = matcher.match(np.array([photo.vector for photo in photos]), [Box(0, 0, 1, 1)] * len(photos))
    checked = [
        backdrop.checked(match, photo.pixels, photo.vector, matcher.refresh()) if backdrop else match
        for match, photo in zip(matches, photos, strict=True)
    ]
    return np.array([[match.label or "" for match in each] for each in (matches, checked)]).T


def rates(recognizer: Recognizer, photos: dict[str, list[Photo]], size: int, shots: int) -> np.ndarray:
    rng, found = np.random.default_rng(0), []
    for _ in range(DRAWS):
        labels = rng.choice(list(photos), size, False).tolist()
        known = {label: [photos[label][index] for index in rng.permutation(len(photos[label]))] for label in labels}
        enroll(recognizer, {label: known[label][:shots] for label in known})
        named = np.concatenate([said(recognizer, known[label][shots:])[:, 1] == label for label in known])
        strangers = [photo for label in photos if label not in known for photo in photos[label]]
        found.append((named.mean(), np.mean(said(recognizer, strangers)[:, 1] != "")))
    return 100 * np.mean(found, axis=0)


def sets(recognizer: Recognizer, data: Path) -> None:
    for folder in sorted((data / "objects").iterdir()):
        photos = {
            label: embedded(recognizer, (load_image(path).pixels for path in paths))
            for label, paths in photos_by_label(folder).items()
        }
        for shots in (1, 3):
            sizes = [size for size in (1, 3, 10, 30) if size < len(photos)]
            cells = ["{:.0f} / {:.1f}".format(*rates(recognizer, photos, size, shots)) for size in sizes]
            print(f"| {folder.name} | {shots} | {' | '.join(cells)} |", flush=True)


def backdrops(data: Path) -> Iterator[np.ndarray]:
    """The first frame of each clip, and the wider side of each DAVIS sequence's last frame, beside its subject."""
    for clip in sorted(data.glob("videos/*/*")):
        yield cv2.VideoCapture(str(clip)).read()[1]
    for folder in sorted((data / "davis").iterdir()):
        path = max(folder.glob("*.jpg"))
        frame, columns = cv2.imread(str(path)), np.flatnonzero(cv2.imread(str(path.with_suffix(".png"))).any((0, 2)))
        yield max(frame[:, : columns[0]], frame[:, columns[-1] :], key=np.size)


def cut_out(path: Path) -> np.ndarray:
    """A COIL photo as BGRA, without its black ground."""
    pixels = load_image(path).pixels
    bright = cv2.morphologyEx((pixels.max(axis=2) > 48).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    outline = max(cv2.findContours(bright, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=cv2.contourArea)
    return np.dstack([pixels, cv2.drawContours(np.zeros_like(bright), [outline], 0, (255,), cv2.FILLED)])


def filmed(
    backdrop: np.ndarray, thing: np.ndarray | None, height: float, place: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A frame with the thing put down anew, its shadow, a camera that has trembled, uneven light and noise."""
    frame = backdrop.astype(np.float32)
    if thing is not None:
        side = round(height * FRAME[1] * rng.uniform(0.85, 1.15))
        motion = cv2.getRotationMatrix2D((side / 2, side / 2), rng.normal(0, 6), 1)
        motion[:, 2] += (place + rng.normal(0, 0.04, 2)) * FRAME - side / 2
        layer = cv2.warpAffine(resize(thing, (side, side)).astype(np.float32), motion, FRAME)
        cover = layer[..., 3] / 255
        frame *= ((1 - cover) * (1 - 0.3 * np.roll(cv2.blur(cover, (15, 15)), (8, 8), (0, 1))))[..., None]
        frame += layer[..., :3] * (cover * rng.uniform(0.88, 1.12))[..., None]
    frame = cv2.warpAffine(frame, np.c_[np.eye(2), rng.normal(0, 2, 2)], FRAME, borderMode=cv2.BORDER_REFLECT)
    light = rng.uniform(0.8, 1.2) * rng.uniform(0.97, 1.03, 3) * rng.uniform(0.94, 1.06, (2, 2, 1))
    frame = frame * cv2.resize(light.astype(np.float32), FRAME) + 3 * rng.standard_normal(frame.shape, np.float32)
    return frame.clip(0, 255).astype(np.uint8)


def fixed_camera(recognizer: Recognizer, data: Path) -> None:
    """Each cell is the share that gets the label, by the vectors alone and then as `recognize` answers."""
    rng = np.random.default_rng(0)
    things = [[cut_out(path) for path in paths] for paths in photos_by_label(data / "objects/coil").values()]
    rows: dict[str, list[np.ndarray]] = defaultdict(list)
    for backdrop, height in itertools.product([resize(each, FRAME) for each in backdrops(data)], HEIGHTS):
        place = 0.5 + (rng.uniform(-0.25, 0.25, 2) if rng.random() < 0.25 else rng.normal(0, 0.04, 2))
        views = [[things[n][view] for view in rng.integers(8, size=VIEWS)] for n in rng.permutation(len(things))]
        empty, *photos = (
            embedded(recognizer, (filmed(backdrop, view, height, place, rng) for view in each))
            for each in ([None] * VIEWS, *views[:THINGS])
        )
        for size, shots, negatives in ((1, 1, 0), (1, 3, 0), (2, 1, 0), (5, 1, 0), (1, 1, 1), (2, 1, 1), (5, 1, 1)):
            for first in range(THINGS):
                turned = photos[first:] + photos[:first]
                enroll(recognizer, {None: empty[:negatives]} | {str(n): turned[n][:shots] for n in range(size)})
                named = np.concatenate([said(recognizer, turned[n][shots:]) == str(n) for n in range(size)])
                strangers = (empty[1:], [each[view] for each in turned[size:] for view in (0, 1)])
                shares = np.array([named.mean(0), *((said(recognizer, each) != "").mean(0) for each in strangers)])
                rows[f"{size} | {shots} | {'yes' if negatives else 'no'} | all"].append(shares)
                if (size, shots, negatives) == (1, 1, 0):
                    rows[f"1 | 1 | no | {height:.0%}"].append(shares)
    for name, shares in sorted(rows.items(), key=lambda row: row[0].endswith("%")):
        cells = [f"{before:.0f} → {after:.0f}" for before, after in 100 * np.mean(shares, axis=0)]
        print(f"| {name} | {' | '.join(cells)} |")


def main(data: str, model: str = "objects") -> None:
    with Recognizer(model=model) as recognizer:
        sets(recognizer, Path(data))
        fixed_camera(recognizer, Path(data))


if __name__ == "__main__":
    main(*sys.argv[1:]) if 1 < len(sys.argv) < 4 else sys.exit(__doc__)
