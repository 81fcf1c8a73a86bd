"""The two residual networks of few-shot learning, as FEAT and SnaTCHer build them."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from handful.research.backbones.base import Backbone, ImageSettings

DROP_RATE = 0.1
DROP_RAMP = 40_000  # forward passes


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out")
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, main: nn.Module, shortcut: nn.Module) -> None:
        super().__init__()
        self.main, self.shortcut = main, shortcut

    def forward(self, maps: Tensor) -> Tensor:
        return self.main(maps) + self.shortcut(maps)


class DropBlock(nn.Module):
    """Zeroes squares of each channel (Ghiasi et al., 2018), at a rate that grows from 0 with the passes made."""

    passes: Tensor

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side
        self.register_buffer("passes", torch.zeros((), dtype=torch.long))

    def forward(self, maps: Tensor) -> Tensor:
        if not self.training:
            return maps
        self.passes += 1
        rate = DROP_RATE * (self.passes / DROP_RAMP).clamp(max=1)
        size, side = maps.shape[-1], min(self.side, maps.shape[-1])
        places = size - side + 1
        corners = torch.rand(*maps.shape[:2], places, places, device=maps.device) < rate * (size / side / places) ** 2
        kept = 1 - functional.max_pool2d(functional.pad(corners.float(), [side - 1] * 4), side, stride=1)
        return maps * (kept / kept.mean().clamp(min=1e-6)).to(maps.dtype)


class ResNet12(Backbone):
    """Four blocks of three convolutions. DropBlock's squares are 5 wide, or 2 for images under 64 px."""

    title = "ResNet-12"
    width = 640

    def __init__(self, images: ImageSettings) -> None:
        super().__init__(images)
        blocks = []
        for depth, (inputs, outputs) in enumerate([(3, 64), (64, 160), (160, 320), (320, 640)]):
            main = nn.Sequential(
                _convolution(inputs, outputs),
                nn.LeakyReLU(0.1),
                _convolution(outputs, outputs),
                nn.LeakyReLU(0.1),
                _convolution(outputs, outputs),
            )
            drop = nn.Dropout(DROP_RATE) if depth < 2 else DropBlock(5 if images.size >= 64 else 2)
            residual = Residual(main, _convolution(inputs, outputs, kernel=1))
            blocks.append(nn.Sequential(residual, nn.LeakyReLU(0.1), nn.MaxPool2d(2), drop))
        self.blocks = nn.Sequential(*blocks)


class ResNet18(Backbone):
    """With a 3×3 stem and no pooling after it. The stem is part of the first of the four blocks."""

    title = "ResNet-18"
    width = 512

    def __init__(self, images: ImageSettings) -> None:
        super().__init__(images)
        first = nn.Sequential(_convolution(3, 64), nn.ReLU(), basic_block(64, 64), basic_block(64, 64))
        rest = (nn.Sequential(basic_block(size // 2, size, 2), basic_block(size, size)) for size in (128, 256, 512))
        self.blocks = nn.Sequential(first, *rest)


def basic_block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    """Two convolutions and a shortcut (He et al., 2016)."""
    main = nn.Sequential(_convolution(inputs, outputs, stride=stride), nn.ReLU(), _convolution(outputs, outputs))
    same_shape = stride == 1 and inputs == outputs
    shortcut = nn.Identity() if same_shape else _convolution(inputs, outputs, kernel=1, stride=stride)
    return nn.Sequential(Residual(main, shortcut), nn.ReLU())
