"""The spatial median of a class's supports as its prototype, which one stray support moves less than the mean."""

from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor

from handful.research.methods.base import Prediction
from handful.research.methods.metric import squared_distances
from handful.research.methods.protonet import ProtoNet, ProtoNetSettings


class MedianPrototypeSettings(ProtoNetSettings):
    """`smoothing` is added to squared distances, so its effect depends on the features' scale."""

    iterations: NonNegativeInt = 5
    smoothing: PositiveFloat = 0.25


class MedianPrototype(ProtoNet):
    title = "Median prototype"
    citation = "Liang et al. (2022), Few-shot Learning with Noisy Labels"
    settings: MedianPrototypeSettings

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        prototypes = support.mean(2, keepdim=True)  # (episodes, way, 1, width)
        for _ in range(self.settings.iterations):
            weights = (squared_distances(prototypes, support) + self.settings.smoothing).rsqrt()
            prototypes = weights @ support / weights.sum(-1, keepdim=True)
        return Prediction(-squared_distances(queries, prototypes[:, :, 0]) / self.settings.temperature)
