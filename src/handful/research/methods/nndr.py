"""NNDR: a query is unknown if its nearest prototype is hardly nearer than the next.

The original compares training samples; SnaTCHer's tables apply it to prototypes, and so does this.
"""

from torch import Tensor

from handful.errors import InputError
from handful.research.methods.base import Prediction
from handful.research.methods.metric import squared_distances
from handful.research.methods.protonet import ProtoNet


class Nndr(ProtoNet):
    title = "NNDR"
    citation = "Mendes Júnior et al. (2017), Nearest Neighbors Distance Ratio Open-Set Classifier"

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        if support.shape[1] < 2:
            raise InputError("NNDR compares the two nearest classes: give it a way of 2 or more.")
        distances = squared_distances(queries, support.mean(2))
        nearest, second = distances.topk(2, largest=False).values.clamp(min=1e-12).unbind(-1)
        return Prediction(-distances / self.settings.temperature, {"ratio": (nearest / second).sqrt()})
