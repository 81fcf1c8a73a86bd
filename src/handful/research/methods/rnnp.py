"""RNNP: ProtoNet's prototypes, refined at test time by soft k-means on the supports and on blends of them.

This follows the authors' release, in which queries take no part. Where the release draws each blend's partner at
random, this takes the supports that follow in the class, so an answer needs no seed. With five shots, those are all
four classmates.
"""

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor

from handful.research.methods.base import Prediction
from handful.research.methods.metric import squared_distances
from handful.research.methods.protonet import ProtoNet, ProtoNetSettings


class RnnpSettings(ProtoNetSettings):
    """Each support gives `hybrids` blends, of which it is `own_share` and a classmate the rest."""

    hybrids: NonNegativeInt = 4
    own_share: float = Field(default=0.9, ge=0, le=1)
    iterations: NonNegativeInt = 2


class Rnnp(ProtoNet):
    title = "RNNP"
    citation = "Mazumder et al. (2021), RNNP: A Robust Few-Shot Learning Approach"
    settings: RnnpSettings

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        settings, shot = self.settings, support.shape[2]
        offsets = [1 + number % (shot - 1) for number in range(settings.hybrids)] if shot > 1 else []
        hybrids = [torch.lerp(support.roll(-offset, 2), support, settings.own_share) for offset in offsets]
        points, prototypes = torch.cat([support, *hybrids], 2).flatten(1, 2), support.mean(2)
        for _ in range(settings.iterations):
            membership = (-squared_distances(prototypes, points) / settings.temperature).log_softmax(1)
            prototypes = membership.softmax(2) @ points  # a weighted mean that stays finite if no point is near
        return Prediction(-squared_distances(queries, prototypes) / settings.temperature)
