"""Handful: one inductive method for noisy supports and unknown queries, trained on the training classes alone.

It has the audit and the scorer of the default head (`docs/head.md`), with weights of its own. The default head must
serve any encoder. This one knows its backbone, and so also uses the training classes, in two ways:

- It compares images in a space where the directions in which the images of one class vary count for less.
- Their centroids are a cohort, as in speaker verification. A query that resembles the cohort as much as it resembles
  a class is probably unknown, and one that resembles nothing else is probably known.
"""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from handful.errors import InputError
from handful.heads.calibrated.audit import audit
from handful.heads.calibrated.inputs import Features
from handful.heads.calibrated.layers import below_best
from handful.heads.calibrated.query_features import query_features
from handful.heads.calibrated.scorer import score_logits
from handful.heads.calibrated.summary import project, subspace, summarise
from handful.research.episodes import OUTSIDE, Episodes
from handful.research.head_learning import TrainableLayers, answers_loss, last_beliefs, rounds_loss
from handful.research.methods.base import Context, Losses, Method, Prediction, Step, Variant
from handful.research.methods.metric import cosines
from handful.research.settings import Settings

COHORT_SHARPNESS = (8.0, 20.0)  # of the soft maxima of a vector's cosines to the cohort
CENTROID_DISCOUNT = 0.3  # of a centroid's likeness to the cohort, which is taken off every cosine to it
COSINE_SCALE = 6.0  # brings cosines to the size of the networks' other inputs
ABSENT = -1.0  # the cosine to a class that is left out of the cohort
ONE_SHOT_EVERY = 5  # steps


class HandfulSettings(Settings):
    """The first `directions` of within-class variance are shrunk, each by the root of 1 + its variance ÷ the knee's.

    Attributes:
        knee: The rank of the direction whose variance is halved.
        images_per_class: How many of each training class the space and the cohort are computed from.
        audits: If not, every label is believed.
        uses_cohort: If not, the scorer reads only what the default head's does.
    """

    directions: PositiveInt = 48
    knee: PositiveInt = 6
    images_per_class: PositiveInt = 200
    audits: bool = True
    uses_cohort: bool = True


class TrainingClasses(nn.Module):
    """What the method keeps of the training classes: their mean, their within-class directions and their centroids."""

    mean: Tensor
    directions: Tensor
    shrinkage: Tensor
    centroids: Tensor

    def __init__(self, width: int, classes: int, directions: int) -> None:
        super().__init__()
        directions = min(directions, width)
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("directions", torch.zeros(directions, width))
        self.register_buffer("shrinkage", torch.zeros(directions))
        self.register_buffer("centroids", torch.zeros(classes, width))

    def fit(self, features: Tensor, labels: Tensor, knee: int) -> None:
        """From (images, width) features of the (images,) training classes."""
        vectors = functional.normalize(features, dim=-1)
        members = functional.normalize(functional.one_hot(labels).T.to(vectors), p=1)  # (classes, images)
        within = vectors - (members @ vectors)[labels]
        variances, directions = (each.flip(-1) for each in torch.linalg.eigh(within.T @ within))
        floor = variances[:knee][-1].clamp(min=torch.finfo(variances.dtype).eps)
        self.mean.copy_(vectors.mean(0))
        self.directions.copy_(directions.T[: len(self.directions)])
        self.shrinkage.copy_(1 - (1 + variances[: len(self.directions)].clamp(min=0) / floor).rsqrt())
        self.centroids.copy_(functional.normalize(members.to(self.mean) @ self(features.to(self.mean)), dim=-1))

    def forward(self, features: Tensor) -> Tensor:
        """(..., width) features to unit vectors of the method's space."""
        centred = functional.normalize(features, dim=-1) - self.mean
        return functional.normalize(centred - (centred @ self.directions.T * self.shrinkage) @ self.directions, dim=-1)

    def compare(self, centroids: Tensor, queries: Tensor, left_out: Tensor | None) -> tuple[Features, Features]:
        """The scorer's further inputs, (episodes, queries, way) and (episodes, queries, 1).

        Args:
            centroids: (episodes, way, width) unit vectors.
            queries: (episodes, queries, width) unit vectors.
            left_out: (episodes, any) the training classes that are not in an episode's cohort.
        """
        similarity = queries @ centroids.mT
        profiles = torch.cat([centroids, queries], 1) @ self.centroids.T  # (episodes, way + queries, classes)
        if left_out is not None:
            profiles = profiles.scatter(2, left_out[:, None].expand(-1, profiles.shape[1], -1), ABSENT)
        pair, query = {"cosine": similarity}, {}
        for sharpness in COHORT_SHARPNESS:
            likeness = (sharpness * profiles).logsumexp(-1, keepdim=True) / sharpness
            of_class, query[f"cohort.{sharpness}"] = likeness.split([centroids.shape[1], queries.shape[1]], 1)
            pair[f"cohort.{sharpness}"] = of_class.mT.expand_as(similarity)
            pair[f"cohort.{sharpness}.gap"] = below_best(similarity - CENTROID_DISCOUNT * of_class.mT)
            pair[f"cohort.{sharpness}.lead"] = similarity - query[f"cohort.{sharpness}"]
        scaled_pair, scaled_query = ({name: COSINE_SCALE * x for name, x in part.items()} for part in (pair, query))
        return scaled_pair, scaled_query


class Outputs(NamedTuple):
    """The audit's logits in each round, the scorer's class logits in each block, and its logits of "unknown"."""

    rounds: list[Tensor]
    blocks: list[Tensor]
    unknown: Tensor


class Handful(Method):
    title = "Handful"
    citation = "Handful (docs/research-methods.md): the default head's networks, trained for one backbone"
    variants: ClassVar = {
        "no-audit": Variant({"audits": False}),
        "no-cohort": Variant({"uses_cohort": False}, needs_training=True),
    }
    settings: HandfulSettings

    def __init__(self, settings: HandfulSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.training_classes = TrainingClasses(self.encoder.width, context.base_classes, settings.directions)
        layers = TrainableLayers({}, seed=int(torch.randint(2**31, ())))
        with torch.no_grad():  # the networks create their weights as they first run
            self._outputs(layers, torch.rand(1, 2, 2, self.encoder.width), torch.rand(1, 1, self.encoder.width))
        self.networks = nn.ParameterDict({name.replace(".", ":"): weight for name, weight in layers.weights.items()})

    def begin(self, training_features: Callable[[int], tuple[Tensor, Tensor]]) -> None:
        self.training_classes.fit(*training_features(self.settings.images_per_class), self.settings.knee)

    def _layers(self) -> TrainableLayers:
        return TrainableLayers({name.replace(":", "."): weight for name, weight in self.networks.items()})

    def _outputs(
        self, layers: TrainableLayers, support: Tensor, queries: Tensor, left_out: Tensor | None = None
    ) -> Outputs:
        # The networks solve linear systems, which needs single precision, and make arrays without naming a device.
        with torch.autocast(support.device.type, enabled=False), support.device:
            episodes, way, shot, _ = support.shape
            vectors, asked = (self.training_classes(each.detach().float()) for each in (support.flatten(1, 2), queries))
            given = torch.eye(way).repeat_interleave(shot, 0).expand(episodes, -1, -1)
            confirmed = torch.full((episodes, way * shot, 1), float(shot == 1 or not self.settings.audits))
            rounds = audit(layers, vectors @ vectors.mT, given, confirmed)
            belief = last_beliefs(rounds, given, confirmed)

            axes = subspace(vectors)
            state = summarise(project(axes, vectors)[0], belief, torch.ones_like(confirmed))
            pair, query = query_features(state, *project(axes, asked))
            if self.settings.uses_cohort:
                centroids = functional.normalize(belief.mT @ vectors, dim=-1)
                of_pair, of_query = self.training_classes.compare(centroids, asked, left_out)
                pair, query = pair | of_pair, query | of_query
            return Outputs(rounds, *score_logits(layers, state, pair, query))

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        outputs = self._outputs(self._layers(), support, queries)
        nearest = cosines(queries, functional.normalize(support, dim=-1).mean(2)).amax(-1)
        scores = {"unknown": outputs.unknown, "nearest-cosine": 1 - nearest}
        return Prediction(outputs.blocks[-1], scores, outputs.unknown.new_zeros(len(support)))  # at even odds

    def episode_loss(self, episodes: Episodes, step: Step) -> Losses:
        """An episode's classes leave the cohort, as no test class is in it. Some steps have one clean shot."""
        support, truth, known = episodes.support, episodes.support_truth, episodes.query_labels[0] != OUTSIDE
        if known.all():
            raise InputError(f"Handful learns from unknown queries: set unknown_way in stage {step.stage!r}.")
        if (step.number + 1) % ONE_SHOT_EVERY == 0:
            first_clean = episodes.noisy.int().argmin(-1, keepdim=True)
            support, truth = support.take_along_dim(first_clean[..., None], 2), truth.gather(2, first_clean)
        outputs = self._outputs(self._layers(), support, episodes.queries, episodes.query_classes)
        way, shot = support.shape[1:3]
        truth = truth.flatten(1).where(truth.flatten(1) != OUTSIDE, way)  # the audit's last column is "no class"
        with torch.autocast(support.device.type, enabled=False):
            return {
                "audit": rounds_loss(outputs.rounds, truth, torch.full_like(truth[..., None], shot == 1).float()),
                "queries": answers_loss(outputs.blocks, outputs.unknown, episodes.query_labels[:, known]),
            }
