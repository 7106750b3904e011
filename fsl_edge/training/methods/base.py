"""The interface that every method meets, and the pieces that several share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from fsl_edge.training.encoder import Encoder
from fsl_export.torch_export import unit

RARE_WAYS = 8


@dataclass(frozen=True)
class Setup:
    width: int
    """Of the encoder's vectors."""
    shot: int
    class_centres: Callable[[], Tensor]
    """(classes, width) unit vectors, from which a classifier starts without disturbing a pretrained network."""
    teacher_vectors: Callable[[], Tensor]
    """(photos, the teacher's width)"""


@dataclass(frozen=True)
class Episode:
    images: Tensor
    """(way, each, height, width, 3) uint8 BGR. Of a class's `each` images, the first `shot` are its support."""
    labels: Tensor
    """(way, each): numbers of training classes."""
    photos: Tensor
    """(way, each): numbers of training photos."""
    progress: float
    """The share of the run that is done."""


class Method(torch.nn.Module):
    """Turns an episode into a loss. Its own parameters are trained with the encoder's; only `head` is exported."""

    labelled: ClassVar[bool] = True
    new_head: ClassVar[Callable[[int], torch.nn.Module]] = torch.nn.Identity
    """From the width, a module that improves unit vectors (count, width) on the device."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.shot, self.head = setup.shot, type(self).new_head(setup.width)

    def forward(self, encoder: Encoder, episode: Episode) -> Tensor:
        raise NotImplementedError


class Scale(torch.nn.Module):
    """Turns cosines into logits, by a learned factor."""

    def __init__(self, start: float = 10.0) -> None:
        super().__init__()
        self.logarithm = torch.nn.Parameter(torch.tensor(math.log(start)))

    def forward(self, cosines: Tensor) -> Tensor:
        return cosines * self.logarithm.exp()


def classifier_task(centres: Tensor, encoder: Encoder, episode: Episode, shot: int) -> tuple[Tensor, Tensor, Tensor]:
    """Vectors (count, width), their labels, and the unit rows (classes, width) of the classifier to score them by.

    Among very many classes, each comes up too rarely for its learned row to keep pace with a new network. The
    episode's own support then stands in for the rows.
    """
    vectors = encoder(episode.images)
    if encoder.pretrained or len(centres) <= RARE_WAYS * len(vectors):
        return vectors.flatten(0, 1), episode.labels.flatten(), unit(centres)
    queries = vectors[:, shot:]
    labels = torch.arange(len(queries), device=queries.device).repeat_interleave(queries.shape[1])
    return queries.flatten(0, 1), labels, unit(vectors[:, :shot].mean(dim=1))


def every_split(vectors: Tensor, shot: int) -> tuple[Tensor, Tensor]:
    """Let the images of a class take turns as its support, so that one pass of the network serves `each` episodes.

    (way, each, width) gives support (each, way, shot, width) and queries (each, way, each - shot, width).
    """
    turns = torch.stack([vectors.roll(turn, dims=1) for turn in range(vectors.shape[1])])
    return turns[:, :, :shot], turns[:, :, shot:]


def episode_loss(logits: Tensor) -> Tensor:
    """Cross-entropy of logits (..., way, queries, way), whose first `way` axis is the true class."""
    return -logits.log_softmax(dim=-1).diagonal(dim1=-3, dim2=-1).mean()
