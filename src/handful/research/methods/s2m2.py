"""S2M2: base-class training with rotation prediction and manifold mixup, then a new cosine head for each episode.

A stage named "mixup" is the paper's second phase, and any other its first.
"""

import math

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from handful.research.methods.base import Context, Losses, Method, Prediction, Step
from handful.research.methods.metric import cosines
from handful.research.methods.supervised import CosineClassifier
from handful.research.settings import Settings

TURNS = 4
HEAD_SCALE = 2


class S2M2Settings(Settings):
    """Mixup's share is drawn from Beta(`mixup_shape`, `mixup_shape`). The rest is the fit of an episode's head."""

    mixup_shape: PositiveFloat = 2.0
    head_epochs: PositiveInt = 100
    head_batch_size: PositiveInt = 4
    head_learning_rate: PositiveFloat = 0.01


class S2M2(Method):
    title = "S2M2"
    citation = "Mangla et al. (2020), Charting the Right Manifold: Manifold Mixup for Few-shot Learning"
    training_only = ("classifier", "rotation")
    settings: S2M2Settings

    def __init__(self, settings: S2M2Settings, context: Context) -> None:
        super().__init__(settings, context)
        self.classifier = CosineClassifier(self.encoder.width, context.base_classes)
        self.rotation = nn.Linear(self.encoder.width, TURNS)

    def image_loss(self, images: Tensor, labels: Tensor, step: Step) -> Losses:
        if step.stage != "mixup":
            return self.rotation_losses(images, labels)
        share = torch.distributions.Beta(self.settings.mixup_shape, self.settings.mixup_shape).sample().item()
        depth = int(torch.randint(len(self.encoder.blocks) + 1, ()))
        mixup = self.mixup_loss(images, labels, torch.randperm(len(images)), share, depth)
        quarter = math.ceil(len(images) / TURNS)  # a batch is in random order already
        return {"mixup": mixup} | self.rotation_losses(images[:quarter], labels[:quarter])

    def rotation_losses(self, images: Tensor, labels: Tensor) -> Losses:
        """Both the class and the turn of each image, in all four turns."""
        features = self.encoder(torch.cat([images.rot90(turn, (2, 3)) for turn in range(TURNS)]))
        turns = torch.arange(TURNS, device=labels.device).repeat_interleave(len(images))
        return {
            "classes": functional.cross_entropy(self.classifier(features), labels.repeat(TURNS)) / 2,
            "rotation": functional.cross_entropy(self.rotation(features), turns) / 2,
        }

    def mixup_loss(self, images: Tensor, labels: Tensor, partners: Tensor, share: float, depth: int) -> Tensor:
        """After `depth` blocks each image keeps `share` of its maps, and takes the rest from its partner's."""
        maps = self.encoder.blocks[:depth](self.encoder.normalise(images))
        mixed = self.encoder.blocks[depth:](share * maps + (1 - share) * maps[partners])
        logits = self.classifier(self.encoder.pool(mixed))
        own, other = (functional.cross_entropy(logits, each) for each in (labels, labels[partners]))
        return share * own + (1 - share) * other

    def fit_heads(self, support: Tensor) -> tuple[Tensor, Tensor]:
        """Baseline++'s fit, for all episodes at once: (episodes, way, width) directions and (episodes, way) lengths.

        Every episode has the same random start and order, so that its head does not depend on its batch.
        """
        episodes, way, shot, width = support.shape
        random = torch.Generator().manual_seed(0)
        start = ((2 * torch.rand(way, width, generator=random) - 1) / math.sqrt(width)).to(support)
        directions, lengths = start.repeat(episodes, 1, 1), start.norm(dim=-1).repeat(episodes, 1)
        optimizer = torch.optim.SGD(
            [directions, lengths], self.settings.head_learning_rate, momentum=0.9, dampening=0.9, weight_decay=1e-3
        )
        points = functional.normalize(support.detach().flatten(1, 2), dim=-1)
        targets = torch.eye(way).repeat_interleave(shot, 1).to(support)  # (way, way × shot)
        for _ in range(self.settings.head_epochs):
            order = torch.randperm(way * shot, generator=random)
            size = self.settings.head_batch_size
            for batch, wanted in zip(points[:, order].split(size, 1), targets[:, order].split(size, 1), strict=True):
                directions.grad, lengths.grad = _head_gradients(directions, lengths, batch, wanted)
                optimizer.step()
        return directions, lengths

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        directions, lengths = self.fit_heads(support)
        return Prediction(HEAD_SCALE * lengths[:, None] * cosines(queries, directions))


def _head_gradients(directions: Tensor, lengths: Tensor, points: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Of the mean cross-entropy of (episodes, batch, width) unit vectors; by hand, as autograd's overhead dominates."""
    norms = torch.linalg.vector_norm(directions, dim=-1, keepdim=True)
    similarity = directions @ points.mT / norms  # (episodes, way, batch)
    errors = ((HEAD_SCALE * lengths[..., None] * similarity).softmax(1) - targets) * (HEAD_SCALE / points.shape[1])
    along, gain = (errors * similarity).sum(-1, keepdim=True), lengths[..., None] / norms
    return ((gain * errors) @ points).addcmul_(directions, gain * along / norms, value=-1), along[..., 0]
