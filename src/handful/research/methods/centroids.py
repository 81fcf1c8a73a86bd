"""The pre-training of the `handful` method, and its control: the cosine to the mean of a class's unit vectors."""

import torch
from pydantic import PositiveFloat
from torch import Tensor
from torch.nn import functional

from handful.research.episodes import Episodes
from handful.research.methods.base import Losses, Method, Prediction, Step
from handful.research.methods.metric import cosines
from handful.research.settings import Settings


class CentroidsSettings(Settings):
    """`sharpness` multiplies the cosines."""

    sharpness: PositiveFloat = 30.0


class Centroids(Method):
    title = "Centroids"
    citation = "Handful (docs/research-methods.md): cosine prototypes, trained by leaving one image out"
    settings: CentroidsSettings

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        similarity = cosines(queries, functional.normalize(support, dim=-1).mean(2))
        return Prediction(self.settings.sharpness * similarity, {"cosine": 1 - similarity.amax(-1)})

    def episode_loss(self, episodes: Episodes, step: Step) -> Losses:
        """Every image is a query in its turn, so a pass through the backbone teaches more than in a plain episode.

        In turn k, image k of each class is classified by the centroids of all classes without their image k.
        """
        members = functional.normalize(episodes.members().float(), dim=-1).transpose(1, 2)  # (episodes, turns, way, d)
        with torch.autocast(members.device.type, enabled=False):  # the cosines differ in their third digit
            logits = self.settings.sharpness * cosines(members, members.sum(1, keepdim=True) - members)
        return {"queries": -logits.log_softmax(-1).diagonal(dim1=-2, dim2=-1).mean()}
