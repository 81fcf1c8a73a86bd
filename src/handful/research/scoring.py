"""A method's answers to episodes of cached features, and the metrics of each episode."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from handful.research.episodes import OUTSIDE, Episodes
from handful.research.methods.base import Method
from handful.research.modules import device_of, evaluating

NUMBERS_PER_BATCH = 2**19  # of features; larger batches fall out of the processor's cache


@dataclass(frozen=True)
class Answers:
    """Every metric is (episodes,), from 0 to 1. Unknown is the positive class.

    Attributes:
        labels: (episodes, queries) the truth, `OUTSIDE` for an unknown query.
        predicted: (episodes, queries) the best known class.
        scores: Name to (episodes, queries) unknown scores, the method's own first.
        threshold: (episodes,) from the method's own rule, if it has one.
    """

    labels: np.ndarray
    predicted: np.ndarray
    scores: dict[str, np.ndarray]
    threshold: np.ndarray | None = None

    @property
    def unknown(self) -> np.ndarray:
        return self.labels == OUTSIDE

    @property
    def own_score(self) -> np.ndarray:
        return next(iter(self.scores.values()))

    def accuracy(self) -> np.ndarray:
        """Over the known queries, none being rejected."""
        return (self.predicted == self.labels).sum(1) / (~self.unknown).sum(1)

    def auroc(self, score: str | None = None) -> np.ndarray:
        """The chance that an unknown query scores above a known one of its episode; a tie counts half."""
        scores = self.scores[score] if score else self.own_score
        unknown, known = (scores[chosen].reshape(len(scores), -1) for chosen in (self.unknown, ~self.unknown))
        wins = (unknown[:, :, None] > known[:, None]).mean((1, 2))
        return wins + (unknown[:, :, None] == known[:, None]).mean((1, 2)) / 2

    def thresholded(self, threshold: np.ndarray | float) -> dict[str, np.ndarray]:
        """Known-or-unknown accuracy and F1 when scores above the threshold are rejected."""
        rejected = self.own_score > np.reshape(threshold, (-1, 1))
        return {
            "thresholded_accuracy": (rejected == self.unknown).mean(1),
            "f1": 2 * (rejected & self.unknown).sum(1) / (rejected.sum(1) + self.unknown.sum(1)),
        }


def answer(method: Method, episodes: Episodes, features: Tensor) -> Answers:
    """Run `method` in batches on episodes of image numbers, which index `features`."""
    numbers = (episodes.support[0].numel() + episodes.queries[0].numel()) * features[0].numel()
    size, device = max(1, NUMBERS_PER_BATCH // numbers), device_of(method)

    def taken(numbers: Tensor) -> Tensor:  # several times as fast as features[numbers]
        return features.index_select(0, numbers.flatten().to(features.device)).unflatten(0, numbers.shape).to(device)

    with evaluating(method), torch.random.fork_rng([]):
        torch.manual_seed(0)  # for the methods that draw random numbers
        batches = (episodes[start : start + size] for start in range(0, len(episodes), size))
        parts = [method.checked_prediction(taken(batch.support), taken(batch.queries)) for batch in batches]
    logits = torch.cat([part.logits.detach().cpu() for part in parts])
    scores = {name: _joined([part.unknown_scores[name] for part in parts]) for name in parts[0].unknown_scores}
    best = logits.argmax(-1, keepdim=True)
    # 1 − the largest probability, as the sum of the others, which does not round to a tie at 0
    scores.setdefault("probability", logits.double().softmax(-1).scatter_(-1, best, 0).sum(-1).numpy())
    thresholds = [part.threshold for part in parts if part.threshold is not None]
    threshold = _joined(thresholds) if thresholds else None
    return Answers(episodes.query_labels.numpy(), best[..., 0].numpy(), scores, threshold)


def _joined(tensors: list[Tensor]) -> np.ndarray:
    return torch.cat(tensors).detach().cpu().numpy()
