"""What every backbone takes and gives, and how one is cut between two blocks.

The parts `Front` and `Back` keep the whole's names for their weights, so either can start from a run's encoder.
"""

from typing import Self

import torch
from pydantic import Field, PositiveFloat, model_validator
from torch import Tensor, nn
from torch.nn import functional

from handful.errors import InputError
from handful.research.settings import Settings


class ImageSettings(Settings):
    """How images reach a backbone.

    Attributes:
        size: The side that the backbone sees.
        resize: Outside training, scale to this side and crop the centre. By default there is no crop.
    """

    size: int = Field(default=32, ge=16)
    resize: int | None = None
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    deviation: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.229, 0.224, 0.225)

    @model_validator(mode="after")
    def _crop_fits(self) -> Self:
        if self.frame < self.size:
            raise ValueError("resize cannot be smaller than size")
        return self

    @property
    def frame(self) -> int:
        """The side of an image before the centre crop."""
        return self.resize or self.size

    def evaluation_view(self, pixels: Tensor) -> Tensor:
        """(images, side, side, 3) uint8 to (images, 3, size, size) in [0, 1]."""
        images = as_images(pixels)
        if images.shape[-1] != self.frame:
            images = functional.interpolate(images, (self.frame, self.frame), mode="bilinear", antialias=True)
        margin = (self.frame - self.size) // 2
        return images[..., margin : margin + self.size, margin : margin + self.size]


def as_images(pixels: Tensor) -> Tensor:
    """(images, side, side, 3) uint8 to (images, 3, side, side) in [0, 1]."""
    return pixels.permute(0, 3, 1, 2).float() / 255


class Backbone(nn.Module):
    """(images, 3, size, size) in [0, 1] to (images, width): normalise, run `blocks`, `pool`.

    Attributes:
        title: The name in the papers' tables.
        trainable: False for a pretrained encoder, with which recipes skip their pre-training and cache the features.
        blocks: The stages, for methods that work on feature maps or between two stages.
    """

    title: str
    width: int
    trainable = True
    blocks: nn.Sequential
    mean: Tensor
    deviation: Tensor

    def __init__(self, images: ImageSettings) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(images.mean).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor(images.deviation).view(3, 1, 1))

    def normalise(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last)

    def pool(self, maps: Tensor) -> Tensor:
        """(images, channels, rows, columns) to (images, width)."""
        return maps.mean((2, 3))

    def forward(self, images: Tensor) -> Tensor:
        return self.pool(self.blocks(self.normalise(images)))


class Front(nn.Module):
    """(images, 3, size, size) in [0, 1] to the feature maps after the first `depth` blocks, or after all."""

    normalise = Backbone.normalise

    def __init__(self, backbone: Backbone, depth: int | None = None) -> None:
        super().__init__()
        self.blocks = _blocks(backbone)[:depth]
        self.register_buffer("mean", backbone.mean)
        self.register_buffer("deviation", backbone.deviation)

    def forward(self, images: Tensor) -> Tensor:
        return self.blocks(self.normalise(images))  # type: ignore[misc]


class Back(nn.Module):
    """From the feature maps after `depth` blocks to those after the last, which `pool` turns into (images, width)."""

    def __init__(self, backbone: Backbone, depth: int) -> None:
        super().__init__()
        self.blocks, self.pool, self.width = _blocks(backbone)[depth:], backbone.pool, backbone.width

    def forward(self, maps: Tensor) -> Tensor:
        return self.blocks(maps)


def _blocks(backbone: Backbone) -> nn.Sequential:
    if not hasattr(backbone, "blocks"):
        raise InputError(f"This method works on feature maps, which {backbone.title} does not give: use conv4, say.")
    return backbone.blocks
