"""OpenMax: logits that look unlike those of correct answers lose a share to an extra, unknown class.

As in SnaTCHer's supplement, there is one model for each of an episode's slots and not for each real class. The rest
is our reading: the models are fitted on base-class episodes, for every shot up to the recipe's; all slots are revised;
and the logits are shifted to start at 0, since the rule works backwards on negative ones.
"""

from collections.abc import Callable

import torch
from pydantic import Field, PositiveInt
from torch import Tensor
from torch.nn.functional import cosine_similarity

from handful.errors import InputError
from handful.research.episodes import Episodes
from handful.research.methods.base import Context, Prediction
from handful.research.methods.protonet import ProtoNet, ProtoNetSettings


class OpenMaxSettings(ProtoNetSettings):
    """A slot's Weibull is fitted to the `tail` largest distances in so many `episodes`."""

    tail: int = Field(default=20, ge=2)
    episodes: PositiveInt = 200


def logit_distance(logits: Tensor, means: Tensor) -> Tensor:
    """The paper's blend of Euclidean and cosine distance, along the last axis."""
    return (logits - means).norm(dim=-1) / 200 + 1 - cosine_similarity(logits, means, dim=-1)


class OpenMax(ProtoNet):
    title = "OpenMax"
    citation = "Bendale and Boult (2016), Towards Open Set Deep Networks"
    settings: OpenMaxSettings
    means: Tensor
    shapes: Tensor
    scales: Tensor

    def __init__(self, settings: OpenMaxSettings, context: Context) -> None:
        super().__init__(settings, context)
        shots, way = context.task.shot, context.task.way
        self.register_buffer("means", torch.ones(shots, way, way))
        self.register_buffer("shapes", torch.ones(shots, way))
        self.register_buffer("scales", torch.ones(shots, way))

    def finish(self, training_episodes: Callable[[int], Episodes]) -> None:
        from scipy.stats import weibull_min

        episodes = training_episodes(self.settings.episodes)
        for fit in range(len(self.means)):
            logits = super().predict(episodes.support[:, :, : fit + 1], episodes.queries).logits
            for slot in range(logits.shape[-1]):
                correct = logits[(episodes.query_labels == slot) & (logits.argmax(-1) == slot)]
                self.means[fit, slot] = correct.mean(0)
                tail = logit_distance(correct, self.means[fit, slot]).sort().values[-self.settings.tail :]
                if len(tail.unique()) < 2:
                    raise InputError("OpenMax met too few distinct correct answers to fit: raise settings.episodes.")
                shape, _, scale = weibull_min.fit(tail.double().clamp(min=1e-12).cpu().numpy(), floc=0)
                self.shapes[fit, slot], self.scales[fit, slot] = float(shape), float(scale)

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        _, way, shot, _ = support.shape
        if way != self.context.task.way:
            raise InputError(
                f"This OpenMax is fitted to {self.context.task.way} classes, not {way}: "
                f"train one with --set task.way={way}."
            )
        logits, fit = super().predict(support, queries).logits.double(), min(shot, len(self.means)) - 1
        distances = logit_distance(logits[..., None, :], self.means[fit].double()).clamp(min=0)
        strangeness = -torch.expm1(-((distances / self.scales[fit]) ** self.shapes[fit]))  # the Weibull's CDF
        ranks = logits.argsort(descending=True).argsort()  # 0 for the best slot
        activations = logits - logits.amin(-1, keepdim=True)
        taken = activations * strangeness * (way - ranks) / way
        # The log-odds of the unknown class rank as its probability does, and do not round to ties at 0.
        odds = taken.sum(-1) - (activations - taken).logsumexp(-1)
        return Prediction((activations - taken).to(queries.dtype), {"openmax": odds.to(queries.dtype)})
