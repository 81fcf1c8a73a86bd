"""Relation networks: a small convolutional network compares a query's feature map with each class's mean map.

Every convolution of the backbone is padded, so that it can start from any run; the published one leaves its first
two unpadded, and has maps of 19×19 where these are 21×21.
"""

from typing import Literal

import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn
from torch.nn import functional

from handful.research.backbones.base import Front
from handful.research.backbones.conv4 import HalvingPool
from handful.research.episodes import OUTSIDE, Episodes
from handful.research.methods.base import Context, Losses, Method, Prediction, Step, query_loss
from handful.research.modules import evaluating
from handful.research.settings import Settings

CHANNELS, HIDDEN = 64, 8
SMALLEST_UNPADDED = 10


class RelationNetSettings(Settings):
    """Only the first `pooled_blocks` of a Conv-4 keep their pooling."""

    pooled_blocks: NonNegativeInt = 2
    loss: Literal["squared_error", "cross_entropy"] = "squared_error"


class Relation(nn.Module):
    """(episodes, way, *map) and (episodes, queries, *map) to the (episodes, queries, way) scores before the sigmoid.

    A convolution of two joined maps is the sum of one of each, so the first is computed for maps and not for pairs.
    """

    def __init__(self, channels: int, side: int) -> None:
        super().__init__()
        padding = int(side < SMALLEST_UNPADDED)
        self.of_class, self.of_query = (nn.Conv2d(channels, CHANNELS, 3, padding=padding, bias=False) for _ in range(2))
        for _ in range(2):
            side = max(1, (side + 2 * padding - 2) // 2)
        self.rest = nn.Sequential(
            *(nn.BatchNorm2d(CHANNELS), HalvingPool(1), nn.ReLU()),
            nn.Conv2d(CHANNELS, CHANNELS, 3, padding=padding, bias=False),
            *(nn.BatchNorm2d(CHANNELS), HalvingPool(1), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(CHANNELS * side**2, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1)),
        )

    def forward(self, classes: Tensor, queries: Tensor) -> Tensor:
        def convolved(convolution: nn.Module, maps: Tensor) -> Tensor:
            flat = maps.flatten(0, 1).contiguous(memory_format=torch.channels_last)
            return convolution(flat).unflatten(0, maps.shape[:2])

        pairs = convolved(self.of_query, queries)[:, :, None] + convolved(self.of_class, classes)[:, None]
        return self.rest(pairs.flatten(0, 2).contiguous(memory_format=torch.channels_last)).view(pairs.shape[:3])


class RelationNet(Method):
    title = "RelationNet"
    citation = "Sung et al. (2018), Learning to Compare: Relation Network for Few-Shot Learning"
    settings: RelationNetSettings

    def __init__(self, settings: RelationNetSettings, context: Context) -> None:
        super().__init__(settings, context)
        with evaluating(self.encoder):
            _, channels, side, _ = self.encoder(torch.zeros(1, 3, context.images.size, context.images.size)).shape
        self.relation = Relation(channels, side)

    def build_encoder(self) -> nn.Module:
        encoder = Front(self.context.new_backbone())
        for block in list(encoder.blocks.children())[self.settings.pooled_blocks :]:
            for name, layer in block.named_children():
                if isinstance(layer, HalvingPool):
                    setattr(block, name, nn.Identity())
        return encoder

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        return Prediction(self.relation(support.mean(2), queries))

    def episode_loss(self, episodes: Episodes, step: Step) -> Losses:
        logits = self.predict(episodes.support, episodes.queries).logits
        if self.settings.loss == "cross_entropy":
            return {"queries": query_loss(logits, episodes)}
        known = episodes.query_labels != OUTSIDE
        targets = functional.one_hot(episodes.query_labels[known], logits.shape[-1])
        return {"queries": (logits[known].sigmoid() - targets).square().mean()}
