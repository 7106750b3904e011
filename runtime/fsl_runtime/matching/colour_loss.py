"""Tells from two pictures of one backdrop whether the thing in the first has left the second.

A thing that moves or turns takes its colours along, so the pixels that changed hold the same colours before and
after. If it is taken away or swapped, they do not.
"""

import cv2
import numpy as np

from fsl_runtime.resizing import resize

SIDE, GLANCE_SIDE = 64, 10
# Levels are logarithms, so that exposure and white balance only add to them. The 20 damps the noise in the dark.
LEVELS = np.rint(96 * np.log1p(np.arange(256) / 20)).astype(np.uint8)
# A pixel has changed if it differs by more levels than this, which is about 13%.
CHANGE = 12
# The backdrop is another if the borders' difference deviates this much at a glance,
# or if this share of the border or of the whole picture has changed.
GLANCE_DEVIATION, BORDER_CHANGED, ALL_CHANGED = 20, 0.12, 0.22
# From BGR levels to brightness and two hues, in units within which colours count as one.
AXES = np.array([[1, 1, 1], [0, -1, 1], [-2, 1, 1]], np.float32).T / np.array([52, 7, 17], np.float32)
# A colour is wholly lost once it is e to this power times rarer.
RARER = 4.0
# Weight that counts as having kept its colour, in all and for each changed pixel. A pixel at the centre weighs 1,
# so neither a speck nor something that leaves at the side can make a large loss.
DOUBT, DOUBT_PER_PIXEL = 2.0, 0.15
SAMPLES = 48
SPECK = np.ones((2, 2), np.uint8)
NEIGHBOURS = np.ones((3, 3), np.uint8)


def _border(side: int) -> np.ndarray:
    return np.pad(np.zeros((side - 2 * (side // 8),) * 2, np.uint8), side // 8, constant_values=1)


BORDER, GLANCE_BORDER = _border(SIDE), _border(GLANCE_SIDE)
BORDER_SAMPLES = np.flatnonzero(BORDER)[::17]
_LINE = np.exp(-0.5 * (np.linspace(-1, 1, SIDE) / 0.35) ** 2)
CENTRE = np.outer(_LINE, _LINE).ravel()


def _levels(pixels: np.ndarray, side: int) -> np.ndarray:
    return cv2.LUT(resize(pixels, (side, side)), LEVELS)


def _any_channel_above(levels: np.ndarray, limit: int) -> np.ndarray:
    return cv2.bitwise_not(cv2.inRange(levels, (0, 0, 0), (limit, limit, limit)))  # type: ignore[call-overload]


def _sample(mask: np.ndarray, count: int) -> tuple[np.ndarray, int]:
    """The flat indices of at most `count` of the mask's pixels, and how many pixels each stands for."""
    indices = np.flatnonzero(mask > 0)
    step = len(indices) // count + 1
    return indices[::step], step


def _colours(levels: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return levels.reshape(-1, 3).take(indices, axis=0).astype(np.float32) @ AXES


def _density(colours: np.ndarray, among: np.ndarray) -> np.ndarray:
    """How common each of `colours` is, under a Gaussian kernel. The product is too small to wake BLAS's threads."""
    exponents = colours @ among.T - 0.5 * (among * among).sum(axis=1) - 0.5 * (colours * colours).sum(axis=1)[:, None]
    return np.exp(np.maximum(exponents, -30)).sum(axis=1) / len(among) + 1e-4


class Scene:
    """A shot's picture, ready to be compared with frames."""

    def __init__(self, pixels: np.ndarray) -> None:
        self._glance, self._levels = _levels(pixels, GLANCE_SIDE), _levels(pixels, SIDE)
        self._range = cv2.erode(self._levels, NEIGHBOURS), cv2.dilate(self._levels, NEIGHBOURS)

    def colour_loss(self, pixels: np.ndarray) -> float:
        """From 0 to 1: how much of what changed, near the centre above all, took its colours out of the picture.

        It is 0 if `pixels` show another backdrop, or a thing that fills them.
        """
        glance = cv2.subtract(_levels(pixels, GLANCE_SIDE), self._glance, dtype=cv2.CV_16S)
        if cv2.meanStdDev(glance, mask=GLANCE_BORDER)[1][1, 0] > GLANCE_DEVIATION:
            return 0.0
        before, after = self._levels, self._exposed_alike(_levels(pixels, SIDE))
        changed = self._changed(after)
        if cv2.mean(changed, BORDER)[0] > 255 * BORDER_CHANGED or cv2.mean(changed)[0] > 255 * ALL_CHANGED:
            return 0.0
        area = cv2.dilate(cv2.morphologyEx(changed, cv2.MORPH_OPEN, SPECK), NEIGHBOURS)
        probes, step = _sample(area & _any_channel_above(cv2.absdiff(before, after), CHANGE), SAMPLES)
        if not len(probes):
            return 0.0
        places, _ = _sample(cv2.dilate(area, NEIGHBOURS), 2 * SAMPLES)
        colours = _colours(before, probes)
        then, now = (_density(colours, _colours(levels, places)) for levels in (before, after))
        lost, weights = np.log(then / now).clip(0, RARER) / RARER, CENTRE[probes]
        return float(lost @ weights / (weights.sum() + DOUBT_PER_PIXEL * len(probes) + DOUBT / step))

    def _exposed_alike(self, levels: np.ndarray) -> np.ndarray:
        shot, frame = (image.reshape(-1, 3).take(BORDER_SAMPLES, axis=0) for image in (self._levels, levels))
        median = np.sort(shot.astype(np.int16) - frame, axis=0)[len(BORDER_SAMPLES) // 2]
        return cv2.add(levels, (*median.tolist(), 0))  # type: ignore[call-overload]

    def _changed(self, levels: np.ndarray) -> np.ndarray:
        """Where either picture leaves the range of the neighbouring pixels in the other, so the camera may tremble."""
        came = cv2.max(cv2.subtract(self._range[0], levels), cv2.subtract(levels, self._range[1]))
        low, high = cv2.erode(levels, NEIGHBOURS), cv2.dilate(levels, NEIGHBOURS)
        went = cv2.max(cv2.subtract(low, self._levels), cv2.subtract(self._levels, high))
        return _any_channel_above(cv2.max(came, went), CHANGE)
