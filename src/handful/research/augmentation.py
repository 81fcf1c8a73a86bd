"""Random views of a whole batch, each image with its own draw, from torch's generator."""

import math

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from handful.research.settings import Settings

LUMA = (0.299, 0.587, 0.114)


class Augmentation(Settings):
    """Random resized crop, flip and colour jitter. The defaults are those of both papers.

    Attributes:
        smallest_area: The crop covers from this share of the image to all of it.
        aspect: The crop's sides differ by at most this factor.
        overhang: How far the crop may reach past an edge, which is mirrored, as a share of the side.
        brightness: Factors are drawn from 1 ± this; likewise `contrast` and `saturation`.
        hue: The largest turn, as a share of the colour circle.
        grey: The chance of greyscale.
        blur: Whether to apply a 5×5 Gaussian with a deviation between 0.1 and 2.
    """

    smallest_area: float = Field(default=0.08, gt=0, le=1)
    aspect: float = Field(default=4 / 3, ge=1)
    overhang: float = Field(default=0.0, ge=0, le=0.5)
    flip: bool = True
    brightness: float = Field(default=0.4, ge=0, le=1)
    contrast: float = Field(default=0.4, ge=0, le=1)
    saturation: float = Field(default=0.4, ge=0, le=1)
    hue: float = Field(default=0.0, ge=0, le=0.5)
    grey: float = Field(default=0.0, ge=0, le=1)
    blur: bool = False

    def __call__(self, images: Tensor, size: int) -> Tensor:
        """(images, 3, side, side) to (images, 3, size, size), both in [0, 1]."""
        with torch.autocast(images.device.type, enabled=False):  # half precision cannot address every pixel
            images = self._colour(self._crop(images, size))
            if self.blur:
                from kornia.filters import gaussian_blur2d

                images = gaussian_blur2d(images, 5, _uniform(images, 0.1, 2).view(-1, 1).expand(-1, 2))
        return images

    def _crop(self, images: Tensor, size: int) -> Tensor:
        side = _uniform(images, self.smallest_area, 1).sqrt()
        stretch = (_uniform(images, -0.5, 0.5) * math.log(self.aspect)).exp()
        extent = torch.stack([side * stretch, side / stretch], 1).clamp(max=1)  # (images, 2) width and height
        centre = (2 * torch.rand_like(extent) - 1) * (1 - extent + 2 * self.overhang)
        if self.flip:
            extent[:, 0] *= torch.where(_uniform(images, 0, 1) < 0.5, -1, 1)
        affine = torch.cat([torch.diag_embed(extent), centre[..., None]], 2)  # (images, 2, 3)
        grid = functional.affine_grid(affine, [len(images), 3, size, size], align_corners=False)
        return functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)

    def _colour(self, images: Tensor) -> Tensor:
        def factor(reach: float) -> Tensor:
            return _uniform(images, 1 - reach, 1 + reach).view(-1, 1, 1, 1)

        images = (images * factor(self.brightness)).clamp(0, 1)
        images = torch.lerp(_grey(images).mean((2, 3), keepdim=True), images, factor(self.contrast)).clamp(0, 1)
        if self.hue:
            from kornia.enhance import adjust_hue

            images = adjust_hue(images, _uniform(images, -self.hue, self.hue) * 2 * math.pi)
        coloured = (_uniform(images, 0, 1) >= self.grey).view(-1, 1, 1, 1)
        return torch.lerp(_grey(images), images, factor(self.saturation) * coloured).clamp(0, 1)


def _uniform(images: Tensor, low: float, high: float) -> Tensor:
    return low + (high - low) * torch.rand(len(images), device=images.device)


def _grey(images: Tensor) -> Tensor:
    return (images * images.new_tensor(LUMA).view(3, 1, 1)).sum(1, keepdim=True)
