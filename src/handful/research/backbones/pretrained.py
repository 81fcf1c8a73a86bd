"""The tool's own encoders as frozen backbones. They have seen images like every benchmark's test classes."""

from functools import lru_cache

import torch
from torch import Tensor

from handful.encoders import Encoder, open_encoder
from handful.errors import InputError
from handful.research.backbones.base import Backbone, ImageSettings

PATCH = 14


@lru_cache(maxsize=2)
def _shared_encoder(name: str, size: int) -> Encoder:
    """A suite builds dozens of methods on one frozen encoder."""
    return open_encoder(name, size=size)


class DinoV2Small(Backbone):
    """The CLS token, from onnxruntime on the CPU."""

    title = "DINOv2-small"
    trainable = False

    def __init__(self, images: ImageSettings) -> None:
        super().__init__(images)
        if images.size % PATCH:
            raise InputError(f"{self.title} needs a multiple of {PATCH} pixels: add --set images.size=112, say.")
        self._encoder = _shared_encoder(self.title.lower(), images.size)
        self.width = sum(self._encoder.spec.spaces)

    def forward(self, images: Tensor) -> Tensor:
        pixels = (255 * images).round().to(torch.uint8).permute(0, 2, 3, 1).contiguous()
        return torch.from_numpy(self._encoder.embed(pixels.cpu().numpy())).to(images.device)


class DinoV2Base(DinoV2Small):
    title = "DINOv2-base"
