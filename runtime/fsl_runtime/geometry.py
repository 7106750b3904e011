"""Boxes and masks: measuring them, converting between them, and checking the caller's."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from fsl_runtime.errors import InputError
from fsl_runtime.images import Picture
from fsl_runtime.results import Box

BoxLike = Sequence[float] | np.ndarray


def whole(pixels: np.ndarray) -> Box:
    return Box(0, 0, pixels.shape[1], pixels.shape[0])


def cut(pixels: np.ndarray, box: Box) -> np.ndarray:
    return pixels[box.y : box.y + box.height, box.x : box.x + box.width]


def bounding_box(mask: np.ndarray) -> Box:
    return Box(*cv2.boundingRect(mask.astype(np.uint8)))


def centre(box: Box) -> tuple[float, float]:
    return box.x + box.width / 2, box.y + box.height / 2


def area(box: Box) -> int:
    return box.width * box.height


def shared_area(a: Box, b: Box) -> int:
    width = min(a.x + a.width, b.x + b.width) - max(a.x, b.x)
    height = min(a.y + a.height, b.y + b.height) - max(a.y, b.y)
    return max(width, 0) * max(height, 0)


def overlaps(first: Sequence[Sequence[float]], second: Sequence[Sequence[float]]) -> np.ndarray:
    """The intersection over union of every pair of boxes."""
    a, b = np.array(first, float).reshape(-1, 1, 4), np.array(second, float).reshape(1, -1, 4)
    sides = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(min=0).prod(axis=2)
    return shared / np.maximum(a[..., 2:].prod(axis=2) + b[..., 2:].prod(axis=2) - shared, 1e-9)


def checked_box(box: BoxLike, picture: Picture) -> Box:
    """Round to pixels and clip to the picture, since detectors' boxes often reach over its edge."""
    try:
        x, y, width, height = map(float, np.asarray(box, float))
    except (TypeError, ValueError) as error:
        raise InputError(f"The box {box!r} is not four numbers: (x, y, width, height).") from error
    shown = f"({x:g}, {y:g}, {width:g}, {height:g})"
    if not math.isfinite(x + y + width + height) or width < 1 or height < 1 or (width, height) == (1, 1):
        raise InputError(f"The box {shown} has no area. Give (x, y, width, height) in pixels, not fractions.")
    rows, columns = picture.pixels.shape[:2]
    left, top = max(math.floor(x + 0.5), 0), max(math.floor(y + 0.5), 0)
    right, bottom = min(math.floor(x + width + 0.5), columns), min(math.floor(y + height + 0.5), rows)
    if right <= left or bottom <= top:
        raise InputError(
            f"The box {shown} lies outside {picture.name}, which is {columns}x{rows}. "
            "Give (x, y, width, height) in that image's pixels."
        )
    return Box(left, top, right - left, bottom - top)


def checked_mask(mask: np.ndarray, picture: Picture) -> np.ndarray:
    shape = picture.pixels.shape[:2]
    if not isinstance(mask, np.ndarray) or mask.dtype != bool or mask.shape != shape:
        raise InputError(f"The mask for {picture.name} must be a boolean array of shape {shape}.")
    if not mask.any():
        raise InputError(f"The mask for {picture.name} is empty. Set it to True on the thing to enroll.")
    return mask
