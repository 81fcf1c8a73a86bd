"""CSS: a supervised backbone is trained on, guided by a graph of its own and a self-supervised backbone's features.

Its three stages are three runs: `css-prior`, `css-simsiam` and `css`. Both prototype losses use the cosine, as the
authors intended; a misspelt option makes their code use the squared distance for the plain one.
"""

import torch
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor, nn

from handful.research.episodes import Episodes
from handful.research.methods.base import Context, Losses, Method, Prediction, Step, query_loss
from handful.research.methods.conditional_simsiam import ConditionalSimSiam
from handful.research.methods.metric import cosines
from handful.research.modules import evaluating
from handful.research.settings import Settings

CITATION = "An et al. (2021), Conditional Self-Supervised Learning for Few-Shot Classification"


class CssSettings(Settings):
    """A `projection_width` of 0 leaves the projection out. `sharpness` multiplies the cosines."""

    projection_width: NonNegativeInt = 2048
    sharpness: PositiveFloat = 10.0


class CssPrior(Method):
    """The first stage: cosine prototypes behind a projection that the recipes leave nearly frozen."""

    title = "CSS/prior"
    citation = f"{CITATION}; its first stage"
    settings: CssSettings

    def __init__(self, settings: CssSettings, context: Context) -> None:
        super().__init__(settings, context)
        width = settings.projection_width
        self.projection = nn.Linear(self.encoder.width, width) if width else nn.Identity()

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        return Prediction(self.settings.sharpness * cosines(self.projection(queries), self.projection(support.mean(2))))


class CssSimSiam(ConditionalSimSiam):
    """The second stage, whose recipes take the first as the teacher."""

    title = "CSS/self-supervised"


class Graph(nn.Module):
    """(episodes, images, width) guiding features to the (episodes, images, images) weights that mix the images."""

    def __init__(self) -> None:
        super().__init__()
        self.own_weight = nn.Parameter(torch.ones(()))

    def forward(self, guides: Tensor) -> Tensor:
        identity = torch.eye(guides.shape[1], device=guides.device)
        edges = cosines(guides, guides) * (1 - identity)
        scale = edges.sum(-1, keepdim=True).clamp(min=1e-6).rsqrt()
        return (self.own_weight * identity + scale * edges * scale.mT).square()


class Css(CssPrior):
    """The third stage. The graph joins all images of an episode, but only in training: answers are inductive."""

    title = "CSS"
    citation = CITATION
    training_only = ("prior", "self_supervised", "graph")

    def __init__(self, settings: CssSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.prior, self.self_supervised, self.graph = context.new_backbone(), context.new_backbone(), Graph()

    def training_features(self, images: Tensor) -> Tensor:
        """(images, 3 × width): the encoder's features, then those of the two frozen guides."""
        with evaluating(self.prior), evaluating(self.self_supervised):
            guides = self.prior(images), self.self_supervised(images)
        return torch.cat([self.encoder(images), *guides], 1)

    def episode_loss(self, episodes: Episodes, step: Step) -> Losses:
        """On cached features, which come from a frozen encoder, that encoder is the only guide."""
        joined = torch.cat([episodes.support.flatten(1, 2), episodes.queries], 1)  # (episodes, images, ...)
        width, asked = self.encoder.width, episodes.queries.shape[1]
        features, guides = joined[..., :width], joined[..., width:] if joined.shape[-1] > width else joined

        def loss(points: Tensor) -> Tensor:
            support = points[:, :-asked].unflatten(1, episodes.support.shape[1:3])
            return query_loss(self.predict(support, points[:, -asked:]).logits, episodes)

        return {"queries": loss(features), "graph": loss(self.graph(guides) @ features)}
