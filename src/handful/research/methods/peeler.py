"""PEELER: each class is a Gaussian with learned scales, and training spreads unknown queries evenly over the classes.

The base-class loss is taken on the episode's own queries; the authors' code draws further images for it. The scaled
differences are pooled as the backbone pools its maps, so a Conv-4's are flattened and not averaged.
"""

from typing import ClassVar

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional

from handful.research.backbones.base import Back, Front
from handful.research.backbones.resnet import basic_block
from handful.research.episodes import OUTSIDE, Episodes
from handful.research.methods.base import Context, Losses, Method, Prediction, Step, Variant, query_loss
from handful.research.modules import evaluating
from handful.research.settings import Settings

BASE_WEIGHTS = ((1 / 6, 0.5), (1 / 3, 0.3), (2 / 3, 0.1))
"""Until what share of the stage the base-class loss has which weight. After the last it has none."""


class PeelerSettings(Settings):
    """Without `learned_scales` every scale is 1, which leaves the distance to a class's mean."""

    entropy_weight: NonNegativeFloat = 0.5
    learned_scales: bool = True


class TwoBranches(nn.Module):
    """A backbone with two last blocks: (images, 3, size, size) to (images, 2, *map), the mean map and the scale map."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        backbone = context.new_backbone()
        self.trunk, self.mean, self.scale = Front(backbone, -1), Back(backbone, -1), Back(context.new_backbone(), -1)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.trunk(images)
        return torch.stack([self.mean(maps), self.scale(maps)], 1)


class Peeler(Method):
    title = "PEELER"
    citation = "Liu et al. (2020), Few-Shot Open-Set Recognition using Meta-Learning"
    training_only = ("classifier",)
    variants: ClassVar = {"unit-scales": Variant({"learned_scales": False})}
    settings: PeelerSettings

    def __init__(self, settings: PeelerSettings, context: Context) -> None:
        super().__init__(settings, context)
        with evaluating(self.encoder):
            channels = self.encoder(torch.zeros(1, 3, context.images.size, context.images.size)).shape[2]
        self.episode_scale = nn.Sequential(basic_block(channels, channels), basic_block(channels, channels))
        self.class_scale = nn.Sequential(basic_block(2 * channels, channels), basic_block(channels, channels))
        self.classifier = nn.Linear(self.encoder.mean.width, context.base_classes)

    def build_encoder(self) -> nn.Module:
        return TwoBranches(self.context)

    def scales(self, maps: Tensor) -> Tensor:
        """The supports' (episodes, way, shot, *map) scale maps to each class's (episodes, way, *map)."""
        shared = self.episode_scale(maps.flatten(0, 2)).unflatten(0, maps.shape[:3]).mean((1, 2), keepdim=True)
        joined = torch.cat([maps, shared.expand_as(maps)], 3)
        return self.class_scale(joined.flatten(0, 2)).unflatten(0, maps.shape[:3]).mean(2)

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        means = support[:, :, :, 0].mean(2)
        scales = self.scales(support[:, :, :, 1]) if self.settings.learned_scales else torch.ones_like(means)
        gaps = scales[:, None] * (queries[:, :, None, 0] - means[:, None])  # (episodes, queries, way, *map)
        lengths = torch.linalg.vector_norm(self.encoder.mean.pool(gaps.flatten(0, 2)), dim=-1)
        return Prediction(-lengths.view(gaps.shape[:3]))

    def episode_loss(self, episodes: Episodes, step: Step) -> Losses:
        logits, unknown = self.predict(episodes.support, episodes.queries).logits, episodes.query_labels == OUTSIDE
        base_logits = self.classifier(self.encoder.mean.pool(episodes.queries[:, :, 0].flatten(0, 1)))
        base_weight = next((weight for end, weight in BASE_WEIGHTS if step.progress < end), 0.0)
        losses = {
            "queries": query_loss(logits, episodes),
            "classes": base_weight * functional.cross_entropy(base_logits, episodes.query_classes.flatten()),
        }
        if unknown.any():
            logs = logits[unknown].log_softmax(-1)
            losses["entropy"] = self.settings.entropy_weight * (logs.exp() * logs).sum(-1).mean()
        return losses
