"""Conv-4 (Vinyals et al., 2016), which IDEAL's tables call C64E."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from handful.research.backbones.base import Backbone, ImageSettings

PIXELS_AT_A_TIME = 4096  # with 64 channels, 1 MiB of maps


class FirstBlock(nn.Sequential):
    """A padded 3×3 convolution without bias, a batch norm, a pooling and a ReLU, without the full-size maps.

    Those maps are three quarters of all the numbers that the network holds, and on a CPU it takes far longer to move
    them through memory than to compute them. The convolution is linear, so its batch statistics follow from the
    moments of the 27 numbers under its kernel. The batch norm then folds into the kernel, and a few images at a time
    are convolved and pooled within the processor's cache. Outputs, gradients and running statistics are those of the
    plain block.
    """

    def forward(self, images: Tensor) -> Tensor:
        convolution, norm, pool, activation = self.children()
        plain = not images.is_cpu or torch.compiler.is_compiling()
        if plain or type(norm) is not nn.BatchNorm2d:
            return super().forward(images)
        kernel: Tensor = convolution.get_parameter("weight")
        pieces = images.split(max(1, PIXELS_AT_A_TIME // images.shape[2:].numel()))
        with torch.autocast("cpu", enabled=False):  # the variance is a difference of large sums
            mean, variance = _statistics(norm, kernel.flatten(1), pieces)
        scale = norm.weight * (variance + norm.eps).rsqrt()
        kernel, bias = kernel * scale.view(-1, 1, 1, 1), norm.bias - scale * mean
        return activation(torch.cat([pool(functional.conv2d(piece, kernel, bias, padding=1)) for piece in pieces]))


def _statistics(norm: nn.BatchNorm2d, kernel: Tensor, pieces: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
    """The mean and variance that `norm` would use for the output of the (channels, 27) kernel."""
    assert norm.running_mean is not None and norm.running_var is not None and norm.num_batches_tracked is not None
    if not norm.training:
        return norm.running_mean, norm.running_var
    count = sum(piece[:, 0].numel() for piece in pieces)
    moments = [(patches.sum(1), patches @ patches.T) for patches in map(_patches, pieces)]
    centre, squares = (torch.stack(parts).double().sum(0) / count for parts in zip(*moments, strict=True))
    covariance = (squares - centre.outer(centre)).to(kernel.dtype)
    mean, variance = kernel @ centre.to(kernel.dtype), (kernel @ covariance * kernel).sum(1).clamp(min=0)
    with torch.no_grad():
        norm.running_mean.lerp_(mean, norm.momentum or 0)
        norm.running_var.lerp_(variance * count / (count - 1), norm.momentum or 0)
        norm.num_batches_tracked += 1
    return mean, variance


def _patches(images: Tensor) -> Tensor:
    """(images, 3, rows, columns) to (27, images × rows × columns): what the kernel covers at each place."""
    planes = functional.pad(images.transpose(0, 1).contiguous(), [1] * 4)
    return planes.unfold(2, 3, 1).unfold(3, 3, 1).permute(0, 4, 5, 1, 2, 3).flatten(3).flatten(0, 2)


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


ROOT_STEPS = 4  # so few leave the weakest directions, which are mostly noise, smaller than the exact root would
LEAST_NORM = 1e-6  # for an image that excites no channel


def approximate_root(matrices: Tensor, steps: int = ROOT_STEPS) -> Tensor:
    """The square roots of positive (..., n, n) matrices, each first scaled to unit norm, by Newton-Schulz steps."""
    root = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=LEAST_NORM)
    identity = torch.eye(root.shape[-1], dtype=root.dtype, device=root.device)
    inverse = 1.5 * identity - 0.5 * root
    root = root @ inverse
    for _ in range(steps - 1):
        correction = 1.5 * identity - 0.5 * inverse @ root
        root, inverse = root @ correction, correction @ inverse
    return root


class CovarianceConv4(Conv4):
    """Conv-4's weights, with second-order pooling (Li et al., 2018) in place of the last max-pooling and flattening.

    The 2,080 features are the upper triangle of the square root of the channels' uncentred covariance over all places.
    They say which patterns occur together and not where, and have the same meaning at every image size.
    Outside training, they are the mean of those of the image and of its mirror image.
    """

    title = "C64E-covariance"
    upper: Tensor

    def __init__(self, images: ImageSettings) -> None:
        super().__init__(images)
        *early, last = self.blocks.children()
        for block in early:
            block.add_module("2", nn.MaxPool2d(2))
        last.add_module("2", nn.Identity())
        rows, columns = torch.triu_indices(CHANNELS, CHANNELS)
        self.register_buffer("upper", rows * CHANNELS + columns, persistent=False)
        self.width = len(self.upper)

    def forward(self, images: Tensor) -> Tensor:
        features = super().forward(images)
        return features if self.training else (features + super().forward(images.flip(-1))) / 2

    def pool(self, maps: Tensor) -> Tensor:
        with torch.autocast(maps.device.type, enabled=False):  # each step would add its rounding errors
            places = maps.flatten(2).to(self.mean.dtype)
            return approximate_root(places @ places.mT).flatten(1).index_select(1, self.upper)
