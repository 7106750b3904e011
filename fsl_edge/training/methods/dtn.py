"""Diversity Transfer Network (Chen et al. 2020): the difference between two images of one training class is carried
over to a shot, to make up more shots. A classifier over all training classes is an auxiliary task."""

from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fsl_edge.training.encoder import Encoder
from fsl_edge.training.methods.base import Episode, Method, Scale, Setup, classifier_task, episode_loss
from fsl_export.torch_export import unit

GENERATED = 64
# Organised auxiliary training: a run is cut into units of five parts, and the last so many of each are episodic.
EPISODIC_PARTS, PARTS = (0, 0, 1, 1, 2, 2), 5


def is_episodic(progress: float) -> bool:
    stage, part = divmod(int(progress * len(EPISODIC_PARTS) * PARTS), PARTS)
    return part >= PARTS - EPISODIC_PARTS[stage]


class Generator(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.widen, self.narrow = (
            nn.Sequential(nn.Linear(*sizes), nn.LeakyReLU(0.2), nn.Dropout(0.3))
            for sizes in ((width, 2 * width), (2 * width, width))
        )
        # It starts close to shot + first - second: random output would undo what the auxiliary task has taught.
        signs = torch.cat([torch.eye(width), -torch.eye(width)])
        for layers, weight in (self.widen, signs), (self.narrow, signs.T):
            layers[0].load_state_dict({"weight": weight, "bias": torch.zeros(len(weight))})

    def forward(self, vectors: Tensor) -> Tensor:
        """On the device: halfway from each vector to the middle of those that it would generate.

        The pairs' differences average to nothing, so no bank of them is needed. Shots and queries are treated alike,
        so that the angles within a gallery are those that a query meets.
        """
        return unit(vectors + unit(self.narrow(self.widen(vectors))))

    def generate(self, shots: Tensor, pairs: Tensor) -> Tensor:
        """Shots (..., width) and reference pairs (count, 2, width) give (..., count, width)."""
        first, second = self.widen(pairs).unbind(dim=1)
        return unit(self.narrow(self.widen(shots)[..., None, :] + first - second))


class DiversityTransfer(Method):
    new_head: ClassVar[Callable[[int], nn.Module]] = Generator
    head: Generator

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.scale = Scale()
        self.centres, self.auxiliary_scale = nn.Parameter(setup.class_centres()), Scale()

    def forward(self, encoder: Encoder, episode: Episode) -> Tensor:
        if not is_episodic(episode.progress):
            vectors, labels, rows = classifier_task(self.centres, encoder, episode, self.shot)
            return cross_entropy(self.auxiliary_scale(vectors @ rows.T), labels)
        vectors = encoder(episode.images)
        support, queries = vectors[:, : self.shot], vectors[:, self.shot :]
        pairs = torch.stack([vectors, vectors.roll(1, dims=1)], dim=2).flatten(0, 1)
        generated = self.head.generate(support, pairs[torch.randperm(len(pairs))[:GENERATED]])
        proxies = unit(support.sum(dim=1) + generated.sum(dim=(1, 2)))
        return episode_loss(self.scale(queries @ proxies.T))
