"""Cans, bottles, cartons and turned parts, seen from many sides. A photo shows only one side of a thing.

Each view is a map of texture coordinates and normals, so drawing it in any wrapping is one `cv2.remap`.

usage: python -m recipes.pretraining.solids WORK
"""

import sys
from pathlib import Path

import cv2
import numpy as np

SHAPES, VIEWS, SIDE = 320, 24, 128
# A wrapping is (WRAP_HEIGHT, WRAP_WIDTH + WRAP_HEIGHT): the side all around, then a square for both ends.
WRAP_WIDTH, WRAP_HEIGHT = 160, 96
AROUND, ALONG = 560, 300
CAMERA_DISTANCE = 7


def _profile(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Heights and radii from the top down, the depth as a share of the width, and the cross-section's exponent."""
    kind = rng.choice(
        ["can", "bottle", "box", "carton", "tub", "ball", "part"], p=[0.2, 0.2, 0.3, 0.04, 0.08, 0.05, 0.13]
    )
    if kind == "can":
        return np.array([0, rng.uniform(0.8, 4) * rng.choice([1, 2], p=[0.9, 0.1])]), np.ones(2), 1, 2
    if kind == "bottle":
        neck, shoulder, height = rng.uniform(0.05, 0.3), rng.uniform(0.05, 0.35), rng.uniform(3, 7)
        radii = [cap := rng.uniform(0.25, 0.75), cap, rng.uniform(0.8, 1), 1, rng.uniform(0.85, 1)]
        heights = np.array([0, neck, neck + shoulder, 0.8, 1]) * height
        return heights, np.array(radii), rng.choice([1, 0.6]), rng.choice([2, 2, 4])
    if kind == "box":
        return (
            np.array([0, np.exp(rng.uniform(-0.5, 1.6))]),
            np.ones(2),
            rng.uniform(0.15, 0.9),
            rng.choice([8, 40, 40]),
        )
    if kind == "carton":
        return np.array([0, 0.2, 1]) * rng.uniform(3.5, 6), np.array([0.5, 1, 1]), 1, 40
    if kind == "tub":
        return np.array([0, 0.1, 0.11, 1]) * rng.uniform(1, 3), np.array([1, 1, 0.9, rng.uniform(0.6, 0.9)]), 1, 2
    if kind == "ball":
        angles = np.linspace(0.1, np.pi - 0.1, 24)
        return (1 - np.cos(angles)) * rng.uniform(0.6, 1.6), np.sin(angles), 1, 2
    steps = np.sort(np.r_[0, rng.uniform(0, 1, count := rng.integers(1, 4)).repeat(2), 1])
    return steps * rng.uniform(3, 18), rng.uniform(0.3, 1, count + 1).repeat(2), 1, rng.choice([2, 2, 6])


def _evenly(curve: np.ndarray, count: int) -> np.ndarray:
    lengths = np.r_[0, np.linalg.norm(np.diff(curve, axis=0), axis=1).cumsum()]
    return np.stack([np.interp(np.linspace(0, lengths[-1], count), lengths, axis) for axis in curve.T], axis=1)


def _surface(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points within the unit ball, their normals, and where each lies in the wrapping."""
    heights, radii, depth, exponent = _profile(rng)
    radius, height = _evenly(np.c_[np.r_[0, radii, 0], np.r_[0, heights, heights[-1]]], ALONG).T[..., None]
    angles = np.linspace(0, 2 * np.pi, 2000)
    circle = np.c_[np.cos(angles), np.sin(angles)]
    x, z = _evenly(circle / np.linalg.norm(circle, exponent, axis=1, keepdims=True) * (1, depth), AROUND).T
    points = np.stack(np.broadcast_arrays(radius * x, height - heights[-1] / 2, radius * z), axis=-1)
    normals = np.cross(np.gradient(points, axis=0), np.gradient(points, axis=1))
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-12
    end = (height < 1e-6) | (height > heights[-1] - 1e-6)
    # The side's print goes round twice, as on most packages.
    across = np.where(
        end, WRAP_WIDTH + (radius * x + 1) / 2 * (WRAP_HEIGHT - 1), np.linspace(2, 0, AROUND) % 1 * (WRAP_WIDTH - 1)
    )
    down = np.where(end, (radius * z / depth + 1) / 2, height / heights[-1]) * (WRAP_HEIGHT - 1)
    points /= np.linalg.norm(points, axis=-1).max()
    return points.reshape(-1, 3), normals.reshape(-1, 3), np.stack([across, down], axis=-1).reshape(-1, 2)


def _view(points: np.ndarray, normals: np.ndarray, wrapping: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(SIDE, SIDE, 6) uint8: texture coordinates, the normal about 128, and alpha."""
    yaw, pitch = rng.normal(0, 0.8), np.clip(rng.normal(0.3, 0.4), -0.5, 1.25)
    turn = cv2.Rodrigues(np.array([pitch, 0, 0]))[0] @ cv2.Rodrigues(np.array([0, yaw, 0]))[0]
    points = points @ turn.T
    flat = points[:, :2] / (CAMERA_DISTANCE + points[:, 2:])
    columns, rows = ((flat - flat.min(axis=0)) * (SIDE - 0.01) / np.ptp(flat, axis=0).max()).astype(int).T
    nearest = np.full((SIDE, SIDE), -1)
    order = np.argsort(-points[:, 2].astype(np.float16), kind="stable")
    nearest[rows[order], columns[order]] = order
    layers = np.dstack([wrapping[nearest], 128 + 127 * normals[nearest] @ turn.T, 255 * (nearest >= 0)])
    return np.dstack([cv2.medianBlur(layer, 3) for layer in layers.round().astype(np.uint8).transpose(2, 0, 1)])


def load_solids(work: Path) -> np.ndarray:
    """(SHAPES, VIEWS, SIDE, SIDE, 6)"""
    return np.load(work / "solids.npy", mmap_mode="r")


def main(work: Path) -> None:
    rng = np.random.default_rng(0)
    surfaces = (_surface(rng) for _ in range(SHAPES))
    np.save(work / "solids.npy", [[_view(*surface, rng) for _ in range(VIEWS)] for surface in surfaces])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
