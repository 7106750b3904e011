"""The training photos: a folder with one subfolder for each set."""

import zlib
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageOps

LONGEST_SIDE = 512
SUFFIXES = {".avif", ".jpeg", ".jpg", ".png", ".webp"}


class Use(NamedTuple):
    count: int
    """How many of a set's photos are labelled."""
    across: int
    """The teacher sees a mosaic of this many by this many. Close-ups need no pass of their own."""


SETS = {
    "everyday": Use(5487, 1),
    "brady-objects": Use(2400, 2),
    "freiburg-groceries": Use(4947, 2),
    "ukbench": Use(1000, 2),
    "messy-rooms": Use(222, 1),
    "warehouse-parts": Use(1200, 2),
    "trashnet": Use(1000, 2),
    "office31": Use(2000, 2),
    "dvd-covers": Use(500, 2),
    "imagen": Use(990, 2),
    "ikea": Use(800, 2),
    "caltech101": Use(1500, 2),
}
TEXTURES = "dtd"


def photo_names(root: Path, subset: str) -> list[str]:
    """Paths relative to `root`, in a fixed order that is unrelated to their names."""
    names = (str(path.relative_to(root)) for path in (root / subset).rglob("*") if path.suffix.lower() in SUFFIXES)
    return sorted(names, key=lambda name: zlib.crc32(name.encode()))


def is_held_out(name: str) -> bool:
    """True for one photo in 32. Those choose checkpoints, and are never trained on."""
    return zlib.crc32(name.encode()) % 32 == 0


def read_photo(path: Path) -> np.ndarray:
    """BGR pixels, at most `LONGEST_SIDE` on a side."""
    with Image.open(path) as file:
        photo = ImageOps.exif_transpose(file).convert("RGB")
    photo.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    return cv2.cvtColor(np.asarray(photo), cv2.COLOR_RGB2BGR)
