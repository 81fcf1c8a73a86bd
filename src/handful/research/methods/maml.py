"""MAML: weights from which a few gradient steps on the supports give a good classifier.

The published code normalises the queries by their own batch statistics, so that each answer depends on the other
queries: that is the variant `transductive`, and the `paper` recipe. By default they are normalised by the supports'
statistics, and the method is inductive like its rivals.
"""

from typing import ClassVar, Literal

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from handful.errors import InputError
from handful.research.backbones.base import Back, Front
from handful.research.methods.base import Context, Method, Prediction, Variant
from handful.research.settings import Settings


class MamlSettings(Settings):
    """The backbone's first `shared_blocks` are the same for every episode; the rest and the head adapt.

    `statistics` says whose batch statistics normalise the queries.
    """

    steps: PositiveInt = 5
    step_size: PositiveFloat = 0.01
    shared_blocks: NonNegativeInt = 0
    statistics: Literal["supports", "queries"] = "supports"


class LeadingNorm(nn.Module):
    """Batch norm by the statistics of the batch's first `rows`."""

    def __init__(self, replaced: nn.BatchNorm2d) -> None:
        super().__init__()
        self.weight, self.bias, self.eps = replaced.weight, replaced.bias, replaced.eps
        self.rows = 0

    def forward(self, maps: Tensor) -> Tensor:
        if len(maps) == self.rows:
            return functional.batch_norm(maps, None, None, self.weight, self.bias, training=True, eps=self.eps)
        reference = maps[: self.rows]
        mean = reference.mean((0, 2, 3))
        scale = self.weight * ((reference - mean[:, None, None]).square().mean((0, 2, 3)) + self.eps).rsqrt()
        return torch.addcmul((self.bias - scale * mean)[:, None, None], maps, scale[:, None, None])


class Learner(nn.Module):
    """All that adapts: from the encoder's maps to logits."""

    def __init__(self, back: Back, way: int) -> None:
        super().__init__()
        self.back, self.head = back, nn.Linear(back.width, way)
        nn.init.zeros_(self.head.weight)  # slots stand for arbitrary classes, so none is favoured at first
        nn.init.zeros_(self.head.bias)
        for name, layer in list(back.named_modules()):
            if isinstance(layer, nn.BatchNorm2d):
                back.set_submodule(name, LeadingNorm(layer))

    def forward(self, maps: Tensor, leading: int | None = None) -> Tensor:
        """The batch statistics are those of the first `leading` rows, or of all."""
        for layer in self.back.modules():
            if isinstance(layer, LeadingNorm):
                layer.rows = leading or len(maps)
        return self.head(self.back.pool(self.back(maps.contiguous(memory_format=torch.channels_last))))


class Maml(Method):
    title = "MAML"
    citation = "Finn et al. (2017), Model-Agnostic Meta-Learning for Fast Adaptation of Deep Networks"
    variants: ClassVar = {"transductive": Variant({"statistics": "queries"})}
    second_order = True
    settings: MamlSettings

    def __init__(self, settings: MamlSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.transductive = settings.statistics == "queries"
        self.learner = Learner(Back(context.new_backbone(), settings.shared_blocks), context.task.way)

    def build_encoder(self) -> nn.Module:
        return Front(self.context.new_backbone(), self.settings.shared_blocks)

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        way = support.shape[1]
        if way > self.context.task.way:
            raise InputError(
                f"This {self.title} has {self.context.task.way} outputs, not {way}: "
                f"train one with --set task.way={way}."
            )
        return Prediction(torch.stack([self._answer(*episode) for episode in zip(support, queries, strict=True)]))

    def _answer(self, support: Tensor, queries: Tensor) -> Tensor:
        """(queries, way) logits of one episode, after the steps on its (way, shot, ...) supports."""
        way, shot = support.shape[:2]
        support, labels = support.flatten(0, 1), torch.arange(way, device=support.device).repeat_interleave(shot)
        weights: dict[str, Tensor] = dict(self.learner.named_parameters())
        keep_graph = self.second_order and torch.is_grad_enabled()
        for _ in range(self.settings.steps):
            with torch.enable_grad():
                weights = {name: w if w.requires_grad else w.detach().requires_grad_() for name, w in weights.items()}
                logits = functional_call(self.learner, weights, support)
                loss = functional.cross_entropy(logits[:, :way], labels)
                gradients = torch.autograd.grad(loss, list(weights.values()), create_graph=keep_graph)
            weights = {
                name: weight.sub(gradient, alpha=self.settings.step_size)
                for (name, weight), gradient in zip(weights.items(), gradients, strict=True)
            }
        if self.transductive:
            return functional_call(self.learner, weights, queries)[:, :way]
        logits = functional_call(self.learner, weights, (torch.cat([support, queries]), len(support)))
        return logits[len(support) :, :way]


class FirstOrderMaml(Maml):
    """Training treats the gradients of the inner steps as constants."""

    title = "MAML/first-order"
    second_order = False
