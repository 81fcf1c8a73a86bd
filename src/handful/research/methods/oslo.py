"""OSLO: the queries refine the prototypes, each as far as it seems to belong to a known class. Transductive."""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import normalize

from handful.research.methods.base import Method, Prediction
from handful.research.methods.metric import cosines
from handful.research.settings import Settings


class OsloSettings(Settings):
    """The temperatures are the paper's λ for the inlierness ξ and for the assignments z."""

    iterations: PositiveInt = 2
    inlier_temperature: PositiveFloat = 0.05
    assignment_temperature: PositiveFloat = 0.1


class Oslo(Method):
    title = "OSLO"
    citation = "Boudiaf et al. (2023), Open-Set Likelihood Maximization for Few-Shot Learning"
    transductive = True
    settings: OsloSettings

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        settings, way = self.settings, support.shape[1]
        centre = torch.cat([support.flatten(1, 2), queries], 1).mean(1, keepdim=True)
        support, queries = normalize(support - centre[:, None], dim=-1), normalize(queries - centre, dim=-1)
        # Only a prototype's direction matters, so the weighted sums are never divided by their weights.
        prototypes, assignments = support.sum(2), queries.new_full((*queries.shape[:2], way), 1 / way)
        for _ in range(settings.iterations):
            similarity = cosines(queries, prototypes)  # (episodes, queries, way)
            inlier_odds = (assignments * similarity).sum(-1, keepdim=True) / settings.inlier_temperature
            inlierness = inlier_odds.sigmoid()
            assignments = (inlierness * similarity / settings.assignment_temperature).softmax(-1)
            prototypes = support.sum(2) + (inlierness * assignments).mT @ queries
        # The log-odds rank as 1 − ξ does, and do not round to ties at 0.
        logits = cosines(queries, prototypes) / settings.assignment_temperature
        return Prediction(logits, {"outlierness": -inlier_odds[..., 0]})
