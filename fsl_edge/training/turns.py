"""A network that looks at an image in each of its quarter turns."""

import torch
from torch import Tensor

TURNS = 4


class EveryTurn(torch.nn.Module):
    """Joins the unit vectors of an image's four turns, in order, so that a 6 stays unlike a 9.

    A network that learned each turn as a class of its own knows them all equally well, and errs differently in each.
    """

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        turned = [images.float()]  # TensorRT wants the cast first
        for _ in range(TURNS - 1):
            turned.append(turned[-1].transpose(1, 2).flip(1))
        vectors = self.network(torch.stack(turned, dim=1).flatten(0, 1))
        return vectors.reshape(images.shape[0], -1) / TURNS**0.5
