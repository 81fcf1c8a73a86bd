"""A backbone cut between two blocks. Both parts keep the whole's names, so either can start from a run's encoder."""

from torch import Tensor, nn

from handful.errors import InputError
from handful.research.backbones.base import Backbone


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
