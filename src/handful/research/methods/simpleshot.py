"""SimpleShot: the nearest prototype, after centring on the base classes' mean and scaling to unit length.

As in OSLO's code and in easyfsl, nearest is by the cosine. The unknown score is the one that OSLO's authors pair it
with: the mean distance to the nearest supports.
"""

from collections.abc import Callable

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn.functional import normalize

from handful.research.episodes import Episodes
from handful.research.methods.base import Context, Method, Prediction
from handful.research.settings import Settings


class SimpleShotSettings(Settings):
    """The base classes' mean is that of the queries of so many `episodes`. No more `neighbours` count than the shot."""

    neighbours: PositiveInt = 3
    episodes: PositiveInt = 200


class SimpleShot(Method):
    title = "SimpleShot"
    citation = "Wang et al. (2019), SimpleShot: Revisiting Nearest-Neighbor Classification for Few-Shot Learning"
    settings: SimpleShotSettings
    centre: Tensor

    def __init__(self, settings: SimpleShotSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.register_buffer("centre", torch.zeros(self.encoder.width))

    def finish(self, training_episodes: Callable[[int], Episodes]) -> None:
        self.centre.copy_(training_episodes(self.settings.episodes).queries.mean((0, 1)))

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        support, queries = normalize(support - self.centre, dim=-1), queries - self.centre
        # Dividing the products by the queries' lengths costs less than dividing the queries.
        lengths = torch.linalg.vector_norm(queries, dim=-1, keepdim=True).clamp(min=1e-12)
        to_supports = queries @ support.flatten(1, 2).mT / lengths
        to_prototypes = queries @ normalize(support.mean(2), dim=-1).mT / lengths
        nearest = to_supports.topk(min(self.settings.neighbours, support.shape[2]), sorted=False).values
        distances = (2 - 2 * nearest).clamp(min=0).sqrt()  # between unit vectors
        return Prediction(10 * to_prototypes, {"k-nn": distances.mean(-1)})
