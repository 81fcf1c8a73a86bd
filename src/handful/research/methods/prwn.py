"""Prototypical random walk networks: a walk from a prototype through the points should end where it began.

The paper walks over extra unlabelled images. An episode here has none, so its supports and queries stand in. Only
training differs from ProtoNet.
"""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from handful.research.episodes import Episodes
from handful.research.methods.base import Losses, Step
from handful.research.methods.metric import squared_distances
from handful.research.methods.protonet import ProtoNet, ProtoNetSettings

WEIGHTS_BY_LENGTH = (1.0, 0.7, 0.49, 0.35)
UNIFORM_SHARE = 0.1


class PrwnSettings(ProtoNetSettings):
    walk_weight: NonNegativeFloat = 0.5


def walk_losses(prototypes: Tensor, points: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
    """How rarely a walk returns to its own prototype, and how unevenly its first step visits the points."""
    logits = -squared_distances(prototypes, points) / temperature  # (episodes, way, points)
    leave, land = ((1 - UNIFORM_SHARE) * logits.softmax(axis) + UNIFORM_SHARE / logits.shape[axis] for axis in (2, 1))
    itself = torch.eye(points.shape[1], dtype=torch.bool, device=points.device)
    moves = (-squared_distances(points, points) / temperature).masked_fill(itself, -torch.inf).softmax(-1)
    walk, place = logits.new_zeros(()), leave
    for weight in WEIGHTS_BY_LENGTH:
        walk = walk - weight * (place * land).sum(-1).log().mean()
        place = place @ moves
    return walk, -leave.mean(1).log().mean()


class Prwn(ProtoNet):
    title = "PRWN"
    citation = "Ayyad et al. (2021), Semi-Supervised Few-Shot Learning with Prototypical Random Walks"
    settings: PrwnSettings

    def episode_loss(self, episodes: Episodes, step: Step) -> Losses:
        points = torch.cat([episodes.support.flatten(1, 2), episodes.queries], 1)
        walk, visit = walk_losses(episodes.support.mean(2), points, self.settings.temperature)
        weight = self.settings.walk_weight
        return super().episode_loss(episodes, step) | {"walk": weight * walk, "visit": weight * visit}
