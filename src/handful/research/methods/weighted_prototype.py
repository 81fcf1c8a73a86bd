"""A prototype in which each support counts by how much it resembles its classmates."""

from typing import ClassVar, Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor

from handful.research.methods.base import Prediction, Variant
from handful.research.methods.metric import cosines, squared_distances
from handful.research.methods.protonet import ProtoNet, ProtoNetSettings


class WeightedPrototypeSettings(ProtoNetSettings):
    """`weight_temperature` divides the similarities. For the two distances it depends on the features' scale."""

    similarity: Literal["cosine", "euclidean", "absolute"] = "cosine"
    weight_temperature: PositiveFloat = 0.2


class WeightedPrototype(ProtoNet):
    title = "Weighted prototype"
    citation = "Liang et al. (2022), Few-shot Learning with Noisy Labels"
    variants: ClassVar = {
        "euclidean": Variant({"similarity": "euclidean", "weight_temperature": 25}),
        "absolute": Variant({"similarity": "absolute", "weight_temperature": 25}),
    }
    settings: WeightedPrototypeSettings

    def similarities(self, support: Tensor) -> Tensor:
        """(episodes, way, shot, shot) within each class."""
        if self.settings.similarity == "absolute":
            return -torch.cdist(support, support, p=1)
        if self.settings.similarity == "euclidean":
            return -squared_distances(support, support)
        return cosines(support, support)

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        pairs, classmates = self.similarities(support), max(1, support.shape[2] - 1)
        agreement = (pairs.sum(-1) - pairs.diagonal(dim1=-2, dim2=-1)) / classmates
        weights = (agreement / self.settings.weight_temperature).softmax(-1)
        prototypes = (weights[..., None] * support).sum(2)
        return Prediction(-squared_distances(queries, prototypes) / self.settings.temperature)
