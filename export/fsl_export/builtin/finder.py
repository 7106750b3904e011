"""The object finder: a one-stage detector with no classes, after FCOS (Tian et al. 2019, arXiv:1904.01355)."""

import timm
import torch
from torch import Tensor, nn

from fsl_export.torch_export import Standardize, rgb_planes

WIDTH = 64
# The channels of MobileNetV4-S at strides 8, 16 and 32.
STAGE_WIDTHS = (64, 96, 128)
INITIAL_LOGIT, INITIAL_REACH = -4.0, 2.0


def _convolution(inputs: int, side: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, WIDTH, side, stride, side // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(WIDTH), nn.ReLU(inplace=True))


def _head() -> nn.Module:
    last = nn.Conv2d(WIDTH, 5, 1)
    nn.init.normal_(last.weight, std=0.01)
    last.bias = nn.Parameter(torch.tensor([INITIAL_LOGIT] + 4 * [INITIAL_REACH]))
    return nn.Sequential(_convolution(WIDTH), last)


class Finder(nn.Module):
    """uint8 BGR images, whose sides are multiples of 32, to (batch, cells, 5).

    There is a row for each cell of the strides 8, 16 and 32, row by row: the logit of its objectness, then the
    distances in strides from the cell's centre to its box's left, top, right and bottom.
    """

    def __init__(self) -> None:
        super().__init__()
        self.standardize = Standardize()
        mobilenet = timm.create_model("mobilenetv4_conv_small", num_classes=0, exportable=True)
        assert isinstance(mobilenet, timm.models.MobileNetV3)
        self.conv_stem, self.bn1, self.blocks = mobilenet.conv_stem, mobilenet.bn1, mobilenet.blocks[:4]
        self.lateral = nn.ModuleList(_convolution(width, side=1) for width in STAGE_WIDTHS)
        self.top_down = nn.ModuleList(_convolution(WIDTH) for _ in STAGE_WIDTHS)
        self.shrink = nn.ModuleList(_convolution(WIDTH, stride=2) for _ in STAGE_WIDTHS[1:])
        self.bottom_up = nn.ModuleList(_convolution(WIDTH) for _ in STAGE_WIDTHS[1:])
        self.heads = nn.ModuleList(_head() for _ in STAGE_WIDTHS)

    def forward(self, images: Tensor) -> Tensor:
        planes, levels = self.blocks[0](self.bn1(self.conv_stem(self.standardize(rgb_planes(images))))), []
        for stage, lateral in zip(self.blocks[1:], self.lateral, strict=True):
            levels.append(lateral(planes := stage(planes)))
        levels[2] = self.top_down[2](levels[2])
        for fine in (1, 0):
            coarser = nn.functional.interpolate(levels[fine + 1], scale_factor=2.0)
            levels[fine] = self.top_down[fine](levels[fine] + coarser)
        for fine in (0, 1):
            levels[fine + 1] = self.bottom_up[fine](levels[fine + 1] + self.shrink[fine](levels[fine]))
        cells = [head(level).flatten(2) for head, level in zip(self.heads, levels, strict=True)]
        return torch.cat(cells, dim=2).transpose(1, 2)
