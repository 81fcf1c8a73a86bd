"""IDEAL: prototypes that discount noisy supports, compared in two spaces.

Where the paper and the authors' code differ, or the code has a fault:

- The paper describes one Transformer layer over a class's supports, and the code has a 6 + 6-layer encoder-decoder
  that attends across classes. This is the paper's, with 5 heads if 5 divides the shot and else 1.
- The paper's prose and the code go on training the contrastive backbone, and its algorithm does not. The recipe
  `paper` trains it; `--set stages.rate_factors.encoder.contrastive=0` freezes it.
- The 2023 code clustered in the contrastive space. Here, as in the paper and the later code, it is the meta space;
  `clustered_space` changes that. The code's k-means moves an empty cluster, which here keeps its centre.
- The code embeds the supports three times a step, and this once.
- The paper does not say whether its Euclidean ablation squares the distances. Here it does not.
"""

from abc import abstractmethod
from typing import ClassVar, Literal, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator
from torch import Tensor, nn

from handful.errors import InputError
from handful.heads import formulas
from handful.heads.checkpoint import describe_head
from handful.research.episodes import OUTSIDE, Episodes
from handful.research.methods.base import Context, Losses, Method, Prediction, Step, Variant, query_loss
from handful.research.methods.intra_class import RecurrentWeights, TransformerWeights
from handful.research.methods.metric import cosines, squared_distances
from handful.research.modules import onnx_graph
from handful.research.settings import Settings

Space = Literal["contrastive", "meta"]
SPACES = ("contrastive", "meta")
MOST_UPDATES = 300  # of k-means, as in scikit-learn, which the authors call
SWEEP = (0.3, 0.5, 0.7, 0.9)  # of η and of γ, besides 0 and the default


class IdealSettings(Settings):
    """In the paper's letters: α and β are the shares, τ and T the temperatures, η and γ the loss weights."""

    intra_share: NonNegativeFloat = 0.9
    inter_share: NonNegativeFloat = 0.1
    cluster_temperature: PositiveFloat = 0.1
    temperature: PositiveFloat = 0.1
    intra_loss_weight: NonNegativeFloat = 0.1
    inter_loss_weight: NonNegativeFloat = 0.1
    learned_weights: bool = True
    scored_spaces: tuple[Space, ...] = Field(default=("contrastive", "meta"), min_length=1)
    clustered_space: Space = "meta"
    similarity: Literal["cosine", "euclidean"] = "cosine"
    transformer_dropout: float = Field(default=0.1, ge=0, lt=1)

    @model_validator(mode="after")
    def _has_a_prototype(self) -> Self:
        if not self.intra_share + self.inter_share:
            raise ValueError("intra_share and inter_share cannot both be 0")
        return self


class TwoSpaces(nn.Module):
    """Two backbones with their own weights: (images, 3, size, size) to (images, 2, width)."""

    stacks_children = True  # so each has its own cached features

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.contrastive, self.meta = context.new_backbone(), context.new_backbone()

    def forward(self, images: Tensor) -> Tensor:
        return torch.stack([self.contrastive(images), self.meta(images)], 1)


def _members(support: Tensor) -> Tensor:
    """(way, way × shot): 1 where a support of (episodes, way, shot, ...) carries the class's label."""
    way, shot = support.shape[1:3]
    return torch.eye(way, dtype=support.dtype, device=support.device).repeat_interleave(shot, 1)


def cluster_weights(support: Tensor, temperature: float) -> Tensor:
    """(episodes, way, shot, width) to the (episodes, way, way × shot) inter-class weights, without a gradient."""
    with torch.autocast(support.device.type, enabled=False):  # half precision would misplace points between centres
        support = support.detach().to(torch.promote_types(support.dtype, torch.float32))
        return formulas.inter_class_weights(support.flatten(1, 2), _members(support), temperature, MOST_UPDATES)


def intra_class_loss(weights: Tensor, noisy: Tensor) -> Tensor:
    """−log(1 − weight), summed over a class's noisy supports and averaged over the classes."""
    return -(noisy * (1 - weights.float()).clamp(min=1e-14).log()).sum(-1).mean()


def inter_class_loss(features: Tensor, truth: Tensor) -> Tensor:
    """Draws together the (episodes, supports, width) of one true class and parts the rest; an outsider stands alone."""
    same = (truth[:, :, None] == truth[:, None]) & (truth != OUTSIDE)[:, None]
    signs = (2 * same - 1) * (1 - torch.eye(truth.shape[1], device=truth.device))
    return -(signs * cosines(features, features)).mean()


class Ideal(Method):
    citation = (
        "An et al. (2023), From Instance to Metric Calibration: A Unified Framework for Open-World Few-Shot Learning"
    )
    variants: ClassVar = {
        "no-intra-calibration": Variant({"intra_share": 0}),
        "no-inter-calibration": Variant({"inter_share": 0}),
        "no-contrastive-score": Variant({"scored_spaces": ["meta"]}),
        "no-meta-score": Variant({"scored_spaces": ["contrastive"]}),
        "euclidean": Variant({"similarity": "euclidean"}),
        "uniform-weights": Variant({"learned_weights": False, "inter_share": 0}),
        "no-noise-losses": Variant({"intra_loss_weight": 0, "inter_loss_weight": 0}, needs_training=True),
        "no-intra-loss": Variant({"intra_loss_weight": 0}, needs_training=True),
        "no-inter-loss": Variant({"inter_loss_weight": 0}, needs_training=True),
        **{f"eta={weight}": Variant({"intra_loss_weight": weight}, needs_training=True) for weight in SWEEP},
        **{f"gamma={weight}": Variant({"inter_loss_weight": weight}, needs_training=True) for weight in SWEEP},
    }
    backbone_passes = 2
    settings: IdealSettings

    def __init__(self, settings: IdealSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.weight_network = self.build_weight_network(context.task.shot)

    def build_encoder(self) -> nn.Module:
        return TwoSpaces(self.context)

    @abstractmethod
    def build_weight_network(self, shot: int) -> nn.Module: ...

    def weights(self, support: Tensor) -> tuple[Tensor, Tensor]:
        """Intra-class (episodes, way, shot) and inter-class (episodes, way, way × shot) weights."""
        shot = support.shape[2]
        inter = cluster_weights(
            support[..., SPACES.index(self.settings.clustered_space), :], self.settings.cluster_temperature
        )
        if shot == 1 or not self.settings.learned_weights:
            return support.new_full(support.shape[:3], 1 / shot), inter
        if shot != self.context.task.shot:
            raise InputError(
                f"This {self.title} weighs {self.context.task.shot} supports a class, not {shot}: "
                f"train one with --set task.shot={shot}."
            )
        contrastive = support[..., 0, :].flatten(0, 1)  # (classes, shot, width)
        return self.weight_network(cosines(contrastive, contrastive)).view(support.shape[:3]), inter

    def _similarity(self, support: Tensor, queries: Tensor, intra: Tensor, inter: Tensor) -> Tensor:
        """(episodes, queries, way) against the modified prototypes, which use the same weights in both spaces."""
        settings, scored = self.settings, [SPACES.index(space) for space in self.settings.scored_spaces]
        shares = settings.intra_share, settings.inter_share
        intra = _members(support) * intra.flatten(1)[:, None]  # (episodes, way, way × shot)
        features = support.flatten(1, 2)
        asked = [queries[:, :, space] for space in scored]
        prototypes = [formulas.modified_prototypes(features[:, :, space], intra, inter, *shares) for space in scored]
        if settings.similarity == "cosine":
            return formulas.summed_cosines(asked, prototypes)
        squares = [squared_distances(rows, known / sum(shares)) for rows, known in zip(asked, prototypes, strict=True)]
        return -torch.stack(squares).clamp(min=1e-12).sqrt().mean(0)

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        """The paper rejects nothing; the unknown score given here is how far the best similarity is from perfect."""
        similarity = self._similarity(support, queries, *self.weights(support))
        perfect = len(self.settings.scored_spaces) * (self.settings.similarity == "cosine")
        return Prediction(similarity / self.settings.temperature, {"similarity": perfect - similarity.amax(-1)})

    def episode_loss(self, episodes: Episodes, step: Step) -> Losses:
        settings, (intra, inter) = self.settings, self.weights(episodes.support)
        similarity = self._similarity(episodes.support, episodes.queries, intra, inter)
        meta, truth = episodes.support[..., 1, :].flatten(1, 2), episodes.support_truth.flatten(1)
        return {
            "queries": query_loss(similarity / settings.temperature, episodes),
            "intra_class": settings.intra_loss_weight * intra_class_loss(intra, episodes.noisy),
            "inter_class": settings.inter_loss_weight * inter_class_loss(meta, truth),
        }

    def head_files(self) -> dict[str, bytes]:
        settings, shot = self.settings, self.context.task.shot
        if settings.similarity != "cosine" or not settings.learned_weights:
            return {}
        return describe_head(
            "ideal",
            onnx_graph(self.weight_network, torch.zeros(3, shot, shot), free_axes=1),
            shot=shot,
            scored_spaces=[SPACES.index(space) for space in settings.scored_spaces],
            clustered_space=SPACES.index(settings.clustered_space),
            **settings.model_dump(include={"intra_share", "inter_share", "cluster_temperature", "temperature"}),
        )


class IdealB(Ideal):
    title = "IDEAL-B"

    def build_weight_network(self, shot: int) -> nn.Module:
        return RecurrentWeights(shot)


class IdealT(Ideal):
    title = "IDEAL-T"

    def build_weight_network(self, shot: int) -> nn.Module:
        return TransformerWeights(shot, self.settings.transformer_dropout)
