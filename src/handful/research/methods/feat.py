"""FEAT: prototypes adapted to one another by a set transform. The queries are left as they are."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn import functional

from handful.research.episodes import Episodes
from handful.research.methods.base import Context, Losses, Method, Prediction, Step, query_loss
from handful.research.methods.metric import squared_distances
from handful.research.methods.set_transforms import SetAttention, SetTransform
from handful.research.settings import Settings


class FeatSettings(Settings):
    """The temperatures divide squared distances; 64 suits a ResNet-12's features."""

    temperature: PositiveFloat = 64.0
    contrastive_temperature: PositiveFloat = 64.0
    contrastive_weight: NonNegativeFloat = 0.1


class Feat(Method):
    title = "FEAT"
    citation = "Ye et al. (2020), Few-Shot Learning via Embedding Adaptation with Set-to-Set Functions"
    settings: FeatSettings

    def __init__(self, settings: FeatSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.transform = self.build_transform(self.encoder.width)

    def build_transform(self, width: int) -> SetTransform:
        return SetAttention(width)

    def logits(self, queries: Tensor, adapted: Tensor) -> Tensor:
        return -squared_distances(queries, adapted) / self.settings.temperature

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        return Prediction(self.logits(queries, self.transform(support.mean(2))))

    def episode_loss(self, episodes: Episodes, step: Step) -> Losses:
        """Besides the queries' loss, every image must be nearest to the centre of its own transformed class."""
        support, way = episodes.support, episodes.support.shape[1]
        members = episodes.members()
        distances = squared_distances(members.flatten(1, 2), self.transform(members).mean(2))
        labels = torch.arange(way, device=support.device).repeat_interleave(members.shape[2]).repeat(len(episodes))
        contrastive = functional.cross_entropy(-distances.flatten(0, 1) / self.settings.contrastive_temperature, labels)
        return {
            "queries": query_loss(self.logits(episodes.queries, self.transform(support.mean(2))), episodes),
            "contrastive": self.settings.contrastive_weight * contrastive,
        }
