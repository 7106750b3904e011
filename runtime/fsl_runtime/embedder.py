"""From crops to unit vectors."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

from fsl_runtime.backends.base import Backend
from fsl_runtime.card import Card, View
from fsl_runtime.errors import ModelError
from fsl_runtime.resizing import resize

Item = TypeVar("Item")

# On a CPU, a larger batch takes more memory and is hardly quicker.
BATCH, CPU_BATCH = 8, 4


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while batch := list(itertools.islice(iterator, size)):
        yield batch


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def _look(pixels: np.ndarray, view: View) -> np.ndarray:
    height, width = pixels.shape[:2]
    top, left = int(height * (1 - view.share) / 2), int(width * (1 - view.share) / 2)
    centre = pixels[top : height - top, left : width - left]
    return centre[:, ::-1] if view.mirror else centre


class Embedder:
    def __init__(self, card: Card, backend: Backend) -> None:
        self.card, self.backend = card, backend

    def queries(self, crops: Iterable[np.ndarray]) -> np.ndarray:
        """One vector for each crop. Only one batch of inputs is held at a time."""
        inputs = (resize(crop, self.card.input_size) for crop in crops)
        size = CPU_BATCH if self.backend.name == "cpu" else BATCH
        outputs = [self.backend.run(np.array(batch))[0] for batch in batches(inputs, size)]
        if not outputs:
            return self.queries([np.zeros((1, 1, 3), np.uint8)])[:0]
        return np.concatenate(outputs)

    def shots(self, crops: Iterable[np.ndarray]) -> np.ndarray:
        """One vector for each crop, averaged over the card's enrollment views."""
        views = self.card.views
        vectors = self.queries(_look(crop, view) for crop in crops for view in views)
        if not np.isfinite(vectors).all():
            raise ModelError(f"The model {self.card.name} gave vectors that are not numbers. Export it again.")
        return unit(vectors.reshape(-1, len(views), vectors.shape[1]).mean(axis=1))
