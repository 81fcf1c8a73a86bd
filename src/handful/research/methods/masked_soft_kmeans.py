"""Masked soft k-means: one step of clustering refines the prototypes, and a learned mask keeps far points out.

The paper refines with extra unlabelled images. An episode here has none, so the supports stand in with their labels
hidden, or else the queries. The mask is applied once, as in the paper; the authors' code applies it twice.
"""

from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from handful.research.methods.base import Context, Prediction, Variant
from handful.research.methods.metric import squared_distances
from handful.research.methods.protonet import ProtoNet, ProtoNetSettings


class MaskedSoftKMeansSettings(ProtoNetSettings):
    unlabelled: Literal["supports", "queries"] = "supports"


def summary(values: Tensor) -> Tensor:
    """(..., points) to (..., 5): minimum, maximum, variance, skew and excess kurtosis."""
    centred = values - values.mean(-1, keepdim=True)
    variance = centred.square().mean(-1)
    standard = centred / variance[..., None].clamp(min=1e-12).sqrt()
    shape = standard.pow(3).mean(-1), standard.pow(4).mean(-1) - 3
    return torch.stack([values.amin(-1), values.amax(-1), variance, *shape], -1)


class MaskedSoftKMeans(ProtoNet):
    title = "Masked Soft k-Means"
    citation = "Ren et al. (2018), Meta-Learning for Semi-Supervised Few-Shot Classification"
    variants: ClassVar = {"transductive": Variant({"unlabelled": "queries"})}
    settings: MaskedSoftKMeansSettings

    def __init__(self, settings: MaskedSoftKMeansSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.transductive = settings.unlabelled == "queries"
        self.mask = nn.Sequential(nn.Linear(5, 20), nn.Tanh(), nn.Linear(20, 2))

    def prototypes(self, support: Tensor, unlabelled: Tensor) -> Tensor:
        """(episodes, way, width), refined by the (episodes, points, width) unlabelled features."""
        distances = squared_distances(support.mean(2), unlabelled)  # (episodes, way, points)
        relative = distances / distances.mean(-1, keepdim=True).clamp(min=1e-12)
        threshold, slope = self.mask(summary(relative.detach())).exp().chunk(2, -1)
        weights = (-distances / self.settings.temperature).softmax(1) * (slope * (threshold - relative)).sigmoid()
        return (support.sum(2) + weights @ unlabelled) / (support.shape[2] + weights.sum(-1, keepdim=True))

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        prototypes = self.prototypes(support, queries if self.transductive else support.flatten(1, 2))
        return super().predict(prototypes[:, :, None], queries)
