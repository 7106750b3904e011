"""Distillation without labels (after Fang et al. 2021, SEED): the student learns which photos a teacher finds alike.

It learns similarities rather than coordinates, so the two may differ in width and nothing is added to the student.
"""

import torch
from torch import Tensor
from torch.nn.functional import kl_div

from fsl_edge.training.encoder import Encoder
from fsl_edge.training.methods.base import Episode, Method, Scale, Setup

TEACHER_SCALE = 5  # softer than the student's own scale at the start, so that more than the nearest photos count


class Distillation(Method):
    labelled = False
    targets: Tensor

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.register_buffer("targets", setup.teacher_vectors(), persistent=False)
        self.scale = Scale()

    def forward(self, encoder: Encoder, episode: Episode) -> Tensor:
        student, teacher = encoder(episode.images).flatten(0, 1), self.targets[episode.photos.flatten()]
        others = ~torch.eye(len(student), dtype=torch.bool, device=student.device)
        learned, taught = (
            logits[others].view(len(student), -1).log_softmax(dim=1)
            for logits in (self.scale(student @ student.T), TEACHER_SCALE * teacher @ teacher.T)
        )
        return kl_div(learned, taught, reduction="batchmean", log_target=True)
