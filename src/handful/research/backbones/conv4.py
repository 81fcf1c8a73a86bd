"""Conv-4 (Vinyals et al., 2016), which IDEAL's tables call C64E."""

import torch
from torch import Tensor, nn

from handful.research.backbones.base import Backbone, ImageSettings
from handful.research.backbones.first_block import FirstBlock

CHANNELS = 64


class HalvingPool(nn.Module):
    """2×2 max-pooling that never goes below `side`, so that the small views of early training fit the same head."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, maps: Tensor) -> Tensor:
        if maps.shape[-1] // 2 < self.side:
            return nn.functional.adaptive_max_pool2d(maps, self.side)
        return nn.functional.max_pool2d(maps, 2)


class Conv4(Backbone):
    """Four blocks of convolution, batch norm, ReLU and pooling, flattened: 256 features at 32 px, 1,600 at 84 px."""

    title = "C64E"

    def __init__(self, images: ImageSettings) -> None:
        super().__init__(images)
        side = images.size // 16
        self.width = CHANNELS * side**2
        blocks = (
            (FirstBlock if inputs == 3 else nn.Sequential)(
                nn.Conv2d(inputs, CHANNELS, 3, padding=1, bias=False),  # the batch norm would cancel a bias
                nn.BatchNorm2d(CHANNELS),
                HalvingPool(side),  # before the ReLU: the same result from a quarter of the work
                nn.ReLU(inplace=True),
            )
            for inputs in (3, CHANNELS, CHANNELS, CHANNELS)
        )
        self.blocks = nn.Sequential(*blocks).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def pool(self, maps: Tensor) -> Tensor:
        return maps.flatten(1)


class PooledConv4(Conv4):
    """FEAT's Conv-4, max-pooled to 64 features."""

    title = "C64E-pooled"

    def __init__(self, images: ImageSettings) -> None:
        super().__init__(images)
        self.width = CHANNELS

    def pool(self, maps: Tensor) -> Tensor:
        return maps.amax((2, 3))
