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
    """What a method's shape may depend on: the recipe's backbone, images and task, and the training classes.

    Attributes:
        feature_rms: Unless 0, every backbone's vectors are scaled to this root mean square.
    """

    backbone: str = "conv4"
    images: ImageSettings = field(default_factory=ImageSettings)
    task: Task = field(default_factory=Task)
    base_classes: int = 64
    feature_rms: float = 0.0

    def new_backbone(self) -> Backbone:
        backbone = BACKBONES.get(self.backbone)(self.images)
        if self.feature_rms:  # as a hook, it serves any package's backbone and leaves the weights' names alone
            backbone.register_forward_hook(self._scaled)
        return backbone

    def _scaled(self, backbone: nn.Module, inputs: Any, features: Tensor) -> Tensor:
        return functional.normalize(features, dim=-1) * (self.feature_rms * features.shape[-1] ** 0.5)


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
        shipped_classes: What a network that comes with the method was trained on. It is never scored on these.
        backbone_passes: How often training takes an image through a backbone and back, for estimates of its time.
    """

    title: ClassVar[str]
    citation: ClassVar[str] = ""
    transductive: bool = False
    variants: ClassVar[Mapping[str, Variant]] = {}
    training_only: ClassVar[tuple[str, ...]] = ()
    shipped_classes: ClassVar[frozenset[str]] = frozenset()
    backbone_passes: ClassVar[float] = 1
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

    def checked_prediction(self, support: Tensor, queries: Tensor) -> Prediction:
        """`predict`, with an error that names the fault if its answer has a wrong shape or is not a number."""
        prediction = self.predict(support, queries)
        if not isinstance(prediction, Prediction):
            raise InputError(f"{self.title}'s predict gave a {type(prediction).__name__}: return Prediction(logits).")
        sizes = {"episodes": len(support), "queries": queries.shape[1], "way": support.shape[1]}
        parts = [("logits", prediction.logits, 3)]
        parts += [(f"the unknown score {name!r}", scores, 2) for name, scores in prediction.unknown_scores.items()]
        parts += [] if prediction.threshold is None else [("a threshold", prediction.threshold, 1)]
        for name, values, axes in parts:
            if fault := _fault(values, dict(list(sizes.items())[:axes])):
                raise InputError(f"{self.title}'s predict gave {name} {fault}.")
        return prediction

    def training_features(self, images: Tensor) -> Tensor:
        """What `episode_loss` gets of each image, unless the stage is `cached`: by default the encoder's output."""
        return self.encoder(images)

    def episode_loss(self, episodes: Episodes, step: Step) -> Losses:
        """The loss of a stage that samples episodes, from their features."""
        return {"queries": query_loss(self.checked_prediction(episodes.support, episodes.queries).logits, episodes)}

    def image_loss(self, images: Tensor, labels: Tensor, step: Step) -> Losses:
        """The loss of a stage that samples images: augmented (images, 3, size, size) and their base classes."""
        raise InputError(f'{self.title} trains on episodes: set sampling = "episodes" in stage {step.stage!r}.')

    def begin(self, training_features: Callable[[int], tuple[Tensor, Tensor]]) -> None:
        """Fit whatever the stages build on. The argument embeds so many images of each base class, and labels them."""

    def finish(self, training_episodes: Callable[[int], Episodes]) -> None:
        """Fit whatever needs no gradient, after the last stage. The argument embeds so many base-class episodes."""

    def head_files(self) -> dict[str, bytes]:
        """The files from which `handful fit --checkpoint` builds a head; none if the method cannot serve the tool."""
        return {}


def _fault(values: Any, sizes: Mapping[str, int]) -> str | None:
    """What is wrong with an array whose axes should have these names and sizes, and the cure."""
    if not isinstance(values, Tensor):
        return f"as {type(values).__name__}: return a torch tensor"
    wanted = tuple(sizes.values())
    if values.shape != wanted:
        hint = "; its axes seem to be exchanged" if sorted(values.shape) == sorted(wanted) else ""
        return f"of shape {tuple(values.shape)}: return ({', '.join(sizes)}), which is {wanted} here{hint}"
    # A logit of −∞ rules a class out, which is sound as long as the best class has a finite one.
    sound = values.amax(-1).isfinite() if "way" in sizes else ~values.isnan()
    if not sound.all():
        return "with NaN or infinity: look for a division by 0 or a logarithm of 0, or lower the learning_rate"
    return None


def query_loss(logits: Tensor, episodes: Episodes) -> Tensor:
    """Mean cross-entropy of (episodes, queries, way) logits over the known queries."""
    return functional.cross_entropy(logits.flatten(0, 1), episodes.query_labels.flatten(), ignore_index=OUTSIDE)
