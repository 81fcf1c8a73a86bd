"""TraNFS: a transformer reads all supports with their given labels, and its class tokens become the prototypes."""

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from handful.errors import InputError
from handful.research.episodes import Episodes
from handful.research.methods.base import Context, Losses, Prediction, Step, query_loss
from handful.research.methods.protonet import ProtoNet, ProtoNetSettings

HEADS = 8


class TranfsSettings(ProtoNetSettings):
    """The temperature also divides the squared distance from a prototype to the mean of its clean supports."""

    width: int = Field(default=128, gt=0, multiple_of=HEADS)
    layers: PositiveInt = 3
    dropout: float = Field(default=0.1, ge=0, lt=1)
    clean_mean_weight: NonNegativeFloat = 1.0
    noise_loss_weight: NonNegativeFloat = 0.5


class Tranfs(ProtoNet):
    title = "TraNFS"
    citation = "Liang et al. (2022), Few-shot Learning with Noisy Labels"
    training_only = ("noise_head",)
    settings: TranfsSettings
    class_tokens: Tensor

    def __init__(self, settings: TranfsSettings, context: Context) -> None:
        super().__init__(settings, context)
        width, way = settings.width, context.task.way
        self.down = nn.Linear(self.encoder.width, width, bias=False)
        self.up = nn.Linear(width, self.encoder.width, bias=False)
        with torch.no_grad():
            self.up.weight.copy_(nn.init.orthogonal_(self.down.weight).T)
        self.register_buffer("class_tokens", torch.randn(way, width))
        self.labels = nn.Embedding(way, width)
        layer = nn.TransformerEncoderLayer
        self.layers = nn.Sequential(
            *(layer(width, HEADS, width, settings.dropout, batch_first=True) for _ in range(settings.layers))
        )
        self.noise_head = nn.Linear(width, 1)

    def transformed(self, support: Tensor) -> tuple[Tensor, Tensor]:
        """The (episodes, way, width) prototypes, and the transformer's output for each support."""
        episodes, way, shot, _ = support.shape
        if way > len(self.class_tokens):
            raise InputError(
                f"This TraNFS has tokens for {len(self.class_tokens)} classes, not {way}: "
                f"train one with --set task.way={way}."
            )
        labels = self.labels.weight[:way]
        classes = (self.class_tokens[:way] + labels).expand(episodes, -1, -1)
        outputs = self.layers(torch.cat([classes, (self.down(support) + labels[:, None]).flatten(1, 2)], 1))
        return self.up(outputs[:, :way]), outputs[:, way:].unflatten(1, (way, shot))

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        return super().predict(self.transformed(support)[0][:, :, None], queries)

    def episode_loss(self, episodes: Episodes, step: Step) -> Losses:
        settings, (prototypes, outputs) = self.settings, self.transformed(episodes.support)
        clean = ~episodes.noisy[..., None]
        clean_means = (clean * episodes.support).sum(2) / clean.sum(2).clamp(min=1)
        gaps = (prototypes - clean_means).square().sum(-1) * clean.any(2)[..., 0]
        flagged = self.noise_head(outputs)[..., 0]
        noise = functional.binary_cross_entropy_with_logits(flagged, episodes.noisy.to(flagged.dtype))
        return {
            "queries": query_loss(super().predict(prototypes[:, :, None], episodes.queries).logits, episodes),
            "clean_mean": settings.clean_mean_weight * gaps.mean() / settings.temperature,
            "noise": settings.noise_loss_weight * noise,
        }
