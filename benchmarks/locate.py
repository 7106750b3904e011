"""The figures in docs/locate.md.

usage: python benchmarks/locate.py DATA [scenes | davis | speed | pictures]
"""

import itertools
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from peer_scripts import plain_dino
from timing import frames_of, race

from fsl_edge import Recognizer, draw
from fsl_runtime.gallery.records import Shot

SIDE = 200
CONDITIONS: dict[str, dict] = {
    "new background": {},
    "half size": {"size": 0.5},
    "double size": {"size": 2},
    "rotated": {"rotated": True},
    "a third hidden": {"hidden": True},
    "seen from 45° aside": {"view": 45},
}
LOOP = 5  # frames in a row, so that threads which one leaves spinning count against the next
BOTTLE = (286, 108, 68, 208)


def overlap(mask: np.ndarray, truth: np.ndarray) -> float:
    return float((mask & truth).sum() / max((mask | truth).sum(), 1))


def coil_photo(thing: Path, view: int = 0) -> np.ndarray:
    return cv2.imread(str(thing / f"{thing.name}__{view}.png"))


def silhouette(photo: np.ndarray) -> np.ndarray:
    """COIL's objects stand before a nearly black cloth."""
    bright = cv2.morphologyEx((photo.max(axis=2) > 55).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
    outline = max(cv2.findContours(bright, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=cv2.contourArea)
    return cv2.fillPoly(np.zeros_like(bright), [outline], 255)


def paste(
    scene: np.ndarray,
    thing: Path,
    centre: tuple[float, float],
    rng: np.random.Generator,
    size: float = 1,
    rotated: bool = False,
    hidden: bool = False,
    view: int = 0,
) -> np.ndarray:
    """Draw the thing into the scene, and give the mask of what shows."""
    photo, elsewhere = coil_photo(thing, view), scene[::-1].copy()
    move = cv2.getRotationMatrix2D((64, 64), rng.uniform(30, 330) if rotated else 0, size * SIDE / 128)
    move[:, 2] += np.subtract(centre, 64)
    mask = cv2.warpAffine(silhouette(photo), move, scene.shape[1::-1]) > 127
    scene[mask] = cv2.warpAffine(photo, move, scene.shape[1::-1])[mask]
    if hidden:  # by a bar over one end or across the middle
        (ys, xs), turn, start = np.indices(mask.shape), rng.uniform(0, 2 * np.pi), rng.choice([0, 1 / 3])
        along = xs * np.cos(turn) + ys * np.sin(turn)
        low, high = np.quantile(along[mask], [start, start + 1 / 3])
        bar = (along >= low) & (along <= high) & (np.maximum(abs(xs - centre[0]), abs(ys - centre[1])) < 0.68 * SIDE)
        scene[bar], mask[bar] = elsewhere[bar], False
    return mask


def pasted_scenes(data: Path, things: list[Path], condition: dict, seed: int) -> Iterator[tuple[np.ndarray, dict]]:
    """Every thing once, a few to a scene, with their masks by name."""
    rng, backgrounds = np.random.default_rng(seed), sorted((data / "davis").glob("*/*.jpg"))
    count = 2 if condition.get("size") == 2 else 3
    order = rng.permutation(len(things))
    for start in range(0, len(things), count):
        scene, masks = cv2.imread(str(backgrounds[rng.integers(len(backgrounds))])), {}
        for place, number in enumerate(order[start : start + count]):
            centre = ((place + 0.5) * scene.shape[1] / count + rng.uniform(-20, 20), rng.uniform(170, 310))
            masks[things[number].name] = paste(scene, things[number], centre, rng, **condition)
        yield scene, masks


def scenes(data: Path) -> None:
    """Every other COIL object is enrolled from one plain photo; the rest are strangers."""
    things = sorted((data / "objects/coil").iterdir())
    with Recognizer(model="locate") as recognizer:
        for thing in things[1::2]:
            recognizer.enroll(thing.name, coil_photo(thing))
        labels = recognizer.labels
        for seed, (name, condition) in enumerate(CONDITIONS.items()):
            finds = []
            for scene, masks in pasted_scenes(data, things, condition, seed):
                matches = recognizer.recognize(scene)
                finds += [overlap(m.mask, masks[m.label]) if m.label in masks else 0 for m in matches]
            overlaps = np.array(finds)
            right = overlaps >= 0.5
            print(
                f"{name}: recall {right.sum() / len(labels):.0%}, precision {right.sum() / max(len(right), 1):.0%}, "
                f"mask IoU {overlaps[right].mean():.0%}"
            )


def davis(data: Path) -> None:
    """Enrolled from the first frame's mask, or from its box alone; each later frame is searched on its own."""
    results: dict[str, list[float]] = {"mask": [], "box": [], "found where absent": []}
    clips = {folder.name: sorted(folder.glob("*.jpg")) for folder in sorted((data / "davis").iterdir())}

    def truth(path: Path) -> np.ndarray:
        return cv2.imread(str(path.with_suffix(".png")), cv2.IMREAD_GRAYSCALE) > 127

    for name, (first, *later) in clips.items():
        for kind, mark in (("mask", truth(first)), ("box", cv2.boundingRect(truth(first).astype(np.uint8)))):
            with Recognizer(model="locate") as recognizer:
                recognizer.enroll(name, first, **{kind: mark})
                found = [np.any([match.mask for match in recognizer.recognize(path)], axis=0) for path in later]
                results[kind].append(np.mean([overlap(mask, truth(p)) for mask, p in zip(found, later, strict=True)]))
                if kind == "mask":
                    others = [paths[len(paths) // 2] for other, paths in clips.items() if other != name]
                    results["found where absent"] += [bool(recognizer.recognize(path)) for path in others]
    print(", ".join(f"{kind}: {np.mean(values):.1%}" for kind, values in results.items()))


def frame_of(clip: Path, number: int) -> np.ndarray:
    return next(itertools.islice(frames_of(clip), number, None))


def speed(data: Path) -> None:
    clip = data / "videos/objects/bottle-detection.mp4"
    frame, dino = frame_of(clip, 0), plain_dino((448, 252))
    large = cv2.resize(frame, (3840, 2160))
    with Recognizer(model="locate") as one, Recognizer(model="locate") as hundred:
        start = time.perf_counter()
        (shot_id,) = one.enroll("bottle", frame, box=BOTTLE).shot_ids
        print(f"enroll from a box: {time.perf_counter() - start:.2f} s")
        hundred.enroll("other", min(data.glob("objects/coil/*/*")))
        other = next(hundred.gallery.shots())
        hundred.gallery.add([one.gallery.shot(shot_id), *(Shot(f"other {n}", other.vectors) for n in range(98))])
        cases = (dino, frame), (one.recognize, frame), (one.recognize, large), (hundred.recognize, frame)
        loops = (lambda run=run, image=image: list(map(run, [image] * LOOP)) for run, image in cases)
        seconds = race(*loops, rounds=3) / LOOP
        print("ms for DINOv2-S alone, 640x360, 3840x2160 and 100 labels:", (1000 * seconds).round())


def pictures(data: Path) -> None:
    """Writes docs/images/locate-*.jpg: the enrolled box, then what is found."""
    for label, box, numbers in (("bottle", BOTTLE, [0, 1043]), ("car", (100, 128, 200, 304), [336, 205])):
        clip = data / f"videos/objects/{label}-detection.mp4"
        first, later = (frame_of(clip, number) for number in numbers)
        with Recognizer(model="locate") as recognizer:
            recognizer.enroll(label, first, box=box)
            panels = [
                cv2.rectangle(first.copy(), box, (0, 200, 255), 3),
                draw(later, recognizer.recognize(later)),
            ]
        sheet = cv2.resize(np.hstack(panels), (960, 270), interpolation=cv2.INTER_AREA)
        cv2.imwrite(
            str(Path(__file__).parents[1] / f"docs/images/locate-{label}.jpg"), sheet, [cv2.IMWRITE_JPEG_QUALITY, 85]
        )


if __name__ == "__main__":
    topics = {topic.__name__: topic for topic in (scenes, davis, speed, pictures)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(topics):
        sys.exit(__doc__)
    for topic in sys.argv[2:] or ["scenes", "davis", "speed"]:
        topics[topic](Path(sys.argv[1]))
