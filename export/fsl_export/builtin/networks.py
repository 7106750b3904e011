"""The built-in models in PyTorch. Run this module to regenerate the graphs that ship."""

import math
from collections.abc import Callable

import onnx
import timm
import torch
from safetensors.torch import load_file

from fsl_export.builtin.colours import ColourHistogram, PatchColours, centre_weights
from fsl_export.builtin.dino import PATCH, Dino
from fsl_export.builtin.finder import Finder
from fsl_export.builtin.recipes import FINDER_WEIGHTS, GRAPHS, RECIPES
from fsl_export.torch_export import Standardize, rgb_planes, to_onnx, unit


class Objects(torch.nn.Module):
    """MobileNetV4-S, pooled toward the centre, joined with a colour histogram."""

    pooling: torch.Tensor

    def __init__(self, size: tuple[int, int], colour_share: float = 1 / 3) -> None:
        super().__init__()
        self.colour_share = colour_share
        self.standardize = Standardize()
        self.backbone = timm.create_model("mobilenetv4_conv_small", num_classes=0, exportable=True)
        self.colours = ColourHistogram(size[0])
        side = math.ceil(size[0] / 32)
        self.register_buffer("pooling", centre_weights(side, 0.7) * side**2, persistent=False)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        planes = rgb_planes(images)
        features = self.backbone.forward_features(self.standardize(planes))  # type: ignore[operator]
        shape = unit(self.backbone.forward_head(features * self.pooling))  # type: ignore[operator]
        return torch.cat([shape * (1 - self.colour_share) ** 0.5, self.colours(planes) * self.colour_share**0.5], dim=1)


class ObjectsAccurate(torch.nn.Module):
    """DINOv2-S's class token, which knows kinds of things, joined with `Objects`, which knows print and colour."""

    DINO_SHARE, COLOUR_SHARE = 0.45, 0.35

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        self.dino, self.objects = Dino(size), Objects(size, self.COLOUR_SHARE / (1 - self.DINO_SHARE))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        kind = unit(self.dino(self.objects.standardize(rgb_planes(images)))[:, 0])
        return torch.cat([kind * self.DINO_SHARE**0.5, self.objects(images) * (1 - self.DINO_SHARE) ** 0.5], dim=1)


class Locate(torch.nn.Module):
    """DINOv2-S's patch features, each joined with its patch's colours: (batch, patches, 528), row by row."""

    COLOUR_SHARE = 0.35

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        self.standardize, self.dino, self.colours = Standardize(), Dino(size), PatchColours(size, PATCH)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        planes = rgb_planes(images)
        shapes = unit(self.dino(self.standardize(planes))[:, 1:])
        return torch.cat(
            [shapes * (1 - self.COLOUR_SHARE) ** 0.5, self.colours(planes) * self.COLOUR_SHARE**0.5], dim=2
        )


NETWORKS: dict[str, Callable[[tuple[int, int]], torch.nn.Module]] = {
    "objects": Objects,
    "objects-accurate": ObjectsAccurate,
    "locate": Locate,
}


def load_network(name: str) -> torch.nn.Module:
    """A built-in model with its published weights. It takes uint8 BGR images and gives unit vectors."""
    recipe = RECIPES[name]
    network = NETWORKS[name](recipe.card.input_size)
    published = {
        prefix + key: tensor
        for prefix, file in recipe.weights.items()
        for key, tensor in load_file(file.fetch()).items()
    }
    network.load_state_dict({key: published[key] for key in network.state_dict()})
    return network.eval()


def load_finder() -> Finder:
    """The object finder with the weights that ship."""
    network = Finder()
    network.load_state_dict(load_file(FINDER_WEIGHTS))
    return network.eval()


def weightless_graph(name: str) -> onnx.ModelProto:
    """Of a built-in model's embedder, or of the "finder"."""
    if name == "finder":
        network: torch.nn.Module = load_finder()
        graph = to_onnx(network, (160, 96), keep_names=True, detector=True)
    else:
        network = load_network(name)
        graph = to_onnx(network, RECIPES[name].card.input_size, keep_names=True)
    graph.ClearField("producer_version")
    learned = network.state_dict()
    for tensor in graph.graph.initializer:
        if tensor.name in learned:
            tensor.ClearField("raw_data")
    return graph


if __name__ == "__main__":
    for name in (*NETWORKS, "finder"):
        onnx.save(weightless_graph(name), GRAPHS / f"{name}.onnx")
