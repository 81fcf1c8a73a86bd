"""Whether new images are still like a model's examples, judged from their scores alone.

The scores of images like the examples are exchangeable with the examples' held-out scores. Two one-sided tests follow
from that. The number of rejections has a beta-binomial distribution, since the limit is a conformal quantile. And the
scores' mean rank among the held-out ones, which is the Mann-Whitney statistic, lies near a half. A test counts only
if the effect is also large enough to matter. The constants were chosen with `benchmarks.deploy.drift`.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from handful.model.model import Model
from handful.model.rule import Status

CLASS_EFFECT = 0.12  # how much one class's scores may differ from the others', as a share of their variance
UNTESTED_RATE, UNTESTED_WEIGHT = 0.2, 4.0  # what is assumed of a model of which no example could be held out
SHIFTED_RANK = 0.6  # above it, the accepted images have changed too
LEAST_IMAGES = 10
WINDOW = 100  # recent images
CHECK_EVERY = 10  # images


class Bar(NamedTuple):
    """What counts as drift.

    Attributes:
        chance: The tests' significance level.
        rejections: The least number of rejections, as a multiple of those expected.
        rank: The least mean rank, if there are that many rejections.
        rank_alone: The least mean rank otherwise. Answers can go wrong before any is rejected.
    """

    chance: float
    rejections: float
    rank: float
    rank_alone: float


FOR_A_BATCH = Bar(0.01, 2.0, 0.76, 0.88)
TO_RAISE = FOR_A_BATCH._replace(chance=0.001)  # A stream is tested again and again.
TO_STAY = Bar(0.3, 1.5, 0.65, 0.8)  # A lower bar, so that an alarm does not flicker.


@dataclass(frozen=True)
class Drift:
    """Whether some images are still like the examples.

    Attributes:
        drifted: True if they differ so much that the model's figures no longer hold for them.
        unknown_share: The share of the checked images that are unknown.
        reason: What was found, in a sentence or two.
        images: How many images were checked. Unreadable ones are not, nor those in which a detector finds nothing.
    """

    drifted: bool
    unknown_share: float
    reason: str
    images: int


class _Seen(NamedTuple):
    closest: Any
    score: float | None
    rank: float
    rejected: bool
    unknown: bool


class DriftCheck:
    """Takes rows of `predict` one at a time, and keeps only sums."""

    def __init__(self, model: Model) -> None:
        scale, held_out = model.task.score_scale(model), model.held_out
        self._column, self._limit, self._scores = model.task.score_column, scale.limit, sorted(scale.examples.tolist())
        self._rate, self._weight = UNTESTED_RATE, UNTESTED_WEIGHT
        if self._scores and model.rule.false_reject_rate:
            self._rate = min(model.rule.false_reject_rate, 0.99)
            self._weight = float(held_out.weights.mean()) * len(self._scores)  # Shots of one object count once.
        self._class_count = len(model.classes)
        self._closest: Counter[Any] = Counter()
        self._copies: Counter[float | None] = Counter()  # by score, for a bounded number of different scores
        self._images = self._rejected = self._unknown = 0
        self._ranks = self._accepted_ranks = 0.0

    def add(self, row: Mapping[str, Any]) -> None:
        if seen := self._see(row):
            self._count(seen, 1)

    def watching(self, rows: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        """The same rows, each added as it passes."""
        for row in rows:
            self.add(row)
            yield row

    def result(self) -> Drift:
        return self._described(self._reaches(FOR_A_BATCH))

    def _see(self, row: Mapping[str, Any]) -> _Seen | None:
        score, unknown = row[self._column], row["status"] == Status.UNKNOWN
        if score is None:  # It is unreadable, holds no object, or lies far outside an instrument's scale.
            return _Seen(None, None, 1.0, True, True) if unknown else None
        place = (bisect_left(self._scores, score) + bisect_right(self._scores, score)) / 2
        rank = place / len(self._scores) if self._scores else 0.5
        return _Seen(row["closest"], score, rank, score > self._limit, unknown)

    def _count(self, seen: _Seen, step: int) -> None:
        self._images += step
        self._closest[seen.closest] += step
        if seen.score in self._copies or len(self._copies) <= WINDOW:
            self._copies[seen.score] += step
            if not self._copies[seen.score]:
                del self._copies[seen.score]
        self._rejected += step * seen.rejected
        self._unknown += step * seen.unknown
        self._ranks += step * seen.rank
        self._accepted_ranks += step * seen.rank * (not seen.rejected)

    def _reaches(self, bar: Bar) -> bool:
        if self._images < LEAST_IMAGES:
            return False
        rank, many = self._ranks / self._images, self._has_many_rejections(bar)
        if not many and rank <= bar.rank_alone:
            return False
        weight = self._effective_weight()
        if many and chance_of_rejecting(self._rejected, self._images, self._rate, weight) < bar.chance:
            return True
        # One accepted image that is sent again and again, as by a monitor, is one piece of evidence.
        return rank > bar.rank and chance_of_rank(rank, len(self._copies), weight) < bar.chance

    def _has_many_rejections(self, bar: Bar) -> bool:
        return self._rejected >= min(bar.rejections * self._rate, (1 + self._rate) / 2) * self._images

    def _effective_weight(self) -> float:
        """How many held-out examples vouch for these images. For a lopsided batch only its own classes' do."""
        if self._class_count == 1:
            return self._weight
        concentration = sum((count / self._images) ** 2 for count in self._closest.values())
        return 1 / (1 / self._weight + CLASS_EFFECT * max(concentration - 1 / self._class_count, 0))

    def _described(self, drifted: bool) -> Drift:
        return Drift(drifted, self._unknown / max(self._images, 1), self._reason(drifted), self._images)

    def _reason(self, drifted: bool) -> str:
        if self._images < LEAST_IMAGES:
            return f"It takes {LEAST_IMAGES} images with scores to tell whether they differ from the examples."
        rejected = f"{self._rejected:,} of {self._images:,} {'is' if self._rejected == 1 else 'are'} rejected"
        found = f"{rejected}, where about {100 * self._rate:.2g}% would be usual"
        if not drifted:
            return f"Nothing shows that these images differ from the examples: {found}."
        changed = "as after a change of camera, light or setting, so the model's figures no longer hold"
        if not self._has_many_rejections(TO_STAY):
            return f"These images differ from the examples: nearly all of them look less familiar, {changed}."
        accepted = self._images - self._rejected
        if accepted < self._images / 4:
            cause = "Either they show other things, or the camera, light or setting has changed"
            return f"These images differ from the examples: {found}. {cause}, and the model's figures no longer hold."
        if self._accepted_ranks / accepted > SHIFTED_RANK * (1 - self._rate):
            return f"These images differ from the examples: {found}. The others look less familiar too, {changed}."
        others = "The others look as the examples do, so the rejected ones probably show something new"
        return f"Some of these images differ from the examples: {found}. {others}."


class RecentDrift(DriftCheck):
    """The same check over the latest images of a stream. One thread at a time may use it."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.drifted = False
        self._recent: deque[_Seen] = deque()
        self._added = 0

    def add(self, row: Mapping[str, Any]) -> None:
        if not (seen := self._see(row)):
            return
        self._recent.append(seen)
        self._count(seen, 1)
        if len(self._recent) > WINDOW:
            self._count(self._recent.popleft(), -1)
        self._added += 1
        if self._added % CHECK_EVERY == 0:
            self.drifted = self._reaches(TO_STAY if self.drifted else TO_RAISE)

    def result(self) -> Drift:
        return self._described(self.drifted)


def check_drift(model: Model, rows: Iterable[Mapping[str, Any]]) -> Drift:
    check = DriftCheck(model)
    for row in rows:
        check.add(row)
    return check.result()


def chance_of_rejecting(rejected: int, images: int, rate: float, held_out: float) -> float:
    """The chance of at least so many rejections, if the limit for `rate` came from `held_out` examples."""
    above, below = rate * (held_out + 1), (1 - rate) * (held_out + 1)
    fewer = min(rejected, images + 1)
    # The beta-binomial's probabilities from 0 upwards, each from the one before. SciPy's is slow to import.
    log_none = math.lgamma(images + below) + math.lgamma(above + below)
    log_none -= math.lgamma(images + above + below) + math.lgamma(below)
    counts = np.arange(fewer - 1)
    steps = np.log((images - counts) * (counts + above) / ((counts + 1) * (images - counts - 1 + below)))
    return max(0.0, 1 - float(np.exp(log_none + np.cumsum([0, *steps])[:fewer]).sum()))


def chance_of_rank(mean_rank: float, images: int, held_out: float) -> float:
    """The chance of so high a mean rank among `held_out` examples, by the normal approximation."""
    return 1 - NormalDist(0.5, math.sqrt((1 / images + 1 / held_out) / 12)).cdf(mean_rank)
