"""An encoder and a method as one module, with their optimiser."""

import importlib
import math

import torch
from torch import Tensor

from fsl_edge.training.encoder import Encoder
from fsl_edge.training.methods import METHODS
from fsl_edge.training.methods.base import Episode, Method

METHOD_RATE, WEIGHT_DECAY, WARM_UP = 3e-3, 0.05, 0.05


def method_class(name: str) -> type[Method]:
    module, attribute = METHODS[name].split(":")
    return getattr(importlib.import_module(f"fsl_edge.training.methods.{module}"), attribute)


class Learner(torch.nn.Module):
    def __init__(self, encoder: Encoder, method: Method) -> None:
        super().__init__()
        self.encoder, self.method = encoder, method
        if not encoder.pretrained:  # a new head would learn a few photos by heart, and dwarf a small network
            encoder.head = method.head

    def forward(self, images: Tensor, labels: Tensor, photos: Tensor, progress: float) -> Tensor:
        return self.method(self.encoder, Episode(images, labels, photos, progress))

    def optimizer(self, learning_rate: float) -> torch.optim.Optimizer:
        weights = list(self.encoder.network.parameters())
        decay = 0 if self.encoder.pretrained else WEIGHT_DECAY
        groups = [
            {"params": [each for each in weights if each.ndim > 1], "peak": learning_rate, "weight_decay": decay},
            {"params": [each for each in weights if each.ndim <= 1], "peak": learning_rate},
            {"params": list(self.method.parameters()), "peak": METHOD_RATE},
        ]
        return torch.optim.AdamW(groups, weight_decay=0, betas=(0.9, 0.99), fused=True)


def set_rates(optimizer: torch.optim.Optimizer, progress: float) -> None:
    """One cycle: a short rise, then half a cosine."""
    share = min(0.1 + progress / WARM_UP, (1 + math.cos(math.pi * progress)) / 2)
    for group in optimizer.param_groups:
        group["lr"] = share * group["peak"]
