"""What every method takes, returns and must do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn
from torch.nn import functional

from handful.errors import InputError
from handful.research.backbones import BACKBONES, Backbone, ImageSettings
from handful.research.episodes import OUTSIDE, Episodes, Task
from handful.research.settings import Settings

Losses = dict[str, Tensor]
"""Weighted scalar terms by name. The trainer minimises their sum and logs each."""


@dataclass(frozen=True)
class Context:
    """What a method's shape may depend on: the recipe's backbone, images and task, and the training classes."""

    backbone: str = "conv4"
    images: ImageSettings = field(default_factory=ImageSettings)
    task: Task = field(default_factory=Task)
    base_classes: int = 64

    def new_backbone(self) -> Backbone:
        return BACKBONES.get(self.backbone)(self.images)


class Step(NamedTuple):
    """Where training stands: the stage's name, the step within it from 0, and the share of it that is done."""

    stage: str = "train"
    number: int = 0
    progress: float = 0.0


@dataclass(frozen=True)
class Variant:
    """An ablation, addressed as `method/variant`: the settings that it changes, and whether only training shows it."""

    settings: Mapping[str, Any]
    needs_training: bool = False


@dataclass(frozen=True)
class Prediction:
    """A method's answer for a batch of episodes.

    Attributes:
        logits: (episodes, queries, way).
        unknown_scores: Name to (episodes, queries), growing with doubt. The first is the method's own; without any,
            that is 1 − the largest probability.
        threshold: (episodes,) the method's own rule for its own score, if it has one.
    """

    logits: Tensor
    unknown_scores: Mapping[str, Tensor] = field(default_factory=dict)
    threshold: Tensor | None = None


class Method(nn.Module, ABC):
    """An `encoder` that sees each image alone, and `predict`, which sees only its output.

    The split lets the benchmark embed every image once. A method that adapts its backbone to the episode uses
    `nn.Identity()` as its encoder. A subclass that takes settings names their class in an annotation of `settings`.

    Attributes:
        title: The name in tables.
        citation: The paper.
        transductive: Whether a query's answer may depend on the other queries. A variant may change it.
        variants: The ablations by name.
        training_only: Submodules that a finished checkpoint leaves out.
    """

    title: ClassVar[str]
    citation: ClassVar[str] = ""
    transductive: bool = False
    variants: ClassVar[Mapping[str, Variant]] = {}
    training_only: ClassVar[tuple[str, ...]] = ()
    settings: Settings

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__()
        self.settings = settings
        self.context = context
        self.encoder: Any = self.build_encoder()

    def build_encoder(self) -> nn.Module:
        """The module from (images, 3, size, size) in [0, 1] to (images, ...)."""
        return self.context.new_backbone()

    @abstractmethod
    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        """Answer (episodes, queries, ...) from (episodes, way, shot, ...), both as the encoder gives them."""

    def training_features(self, images: Tensor) -> Tensor:
        """What `episode_loss` gets of each image, unless the stage is `cached`: by default the encoder's output."""
        return self.encoder(images)

    def episode_loss(self, episodes: Episodes, step: Step) -> Losses:
        """The loss of a stage that samples episodes, from their features."""
        return {"queries": query_loss(self.predict(episodes.support, episodes.queries).logits, episodes)}

    def image_loss(self, images: Tensor, labels: Tensor, step: Step) -> Losses:
        """The loss of a stage that samples images: augmented (images, 3, size, size) and their base classes."""
        raise InputError(f'{self.title} trains on episodes: set sampling = "episodes" in stage {step.stage!r}.')

    def finish(self, training_episodes: Callable[[int], Episodes]) -> None:
        """Fit whatever needs no gradient, after the last stage. The argument embeds so many base-class episodes."""

    def head_files(self) -> dict[str, bytes]:
        """The files from which `handful fit --checkpoint` builds a head; none if the method cannot serve the tool."""
        return {}


def query_loss(logits: Tensor, episodes: Episodes) -> Tensor:
    """Mean cross-entropy of (episodes, queries, way) logits over the known queries."""
    return functional.cross_entropy(logits.flatten(0, 1), episodes.query_labels.flatten(), ignore_index=OUTSIDE)
