"""Counts of right and wrong answers, with intervals."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import sqrt
from typing import Any

import numpy as np

Z95 = 1.959964


@dataclass(frozen=True, repr=False)
class Share:
    """`count` out of `total`.

    Attributes:
        worth: How many independent trials the total is worth, if shots of one object make that fewer.
    """

    count: int
    total: int
    worth: float | None = field(default=None, compare=False)

    @classmethod
    def of(cls, outcomes: Iterable[Any], groups: np.ndarray | None = None) -> "Share":
        """The share that is true. Outcomes in one of the `groups` are taken to stand or fall together."""
        counted = [bool(outcome) for outcome in outcomes]
        if groups is None or not counted:
            return cls(sum(counted), len(counted))
        sizes = np.unique(groups, return_counts=True)[1]
        return cls(sum(counted), len(counted), float(sizes.sum() ** 2 / (sizes**2).sum()))  # Kish's effective size

    @property
    def value(self) -> float | None:
        return self.count / self.total if self.total else None

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% score interval."""
        trials, value = self.worth or self.total, self.value or 0.0
        middle = value * trials + Z95**2 / 2
        half = Z95 * sqrt(trials * value * (1 - value) + Z95**2 / 4)
        low, high = (middle - half) / (trials + Z95**2), (middle + half) / (trials + Z95**2)
        return 0.0 if self.count == 0 else low, 1.0 if self.count == self.total else high

    @property
    def low(self) -> float:
        return self.interval[0]

    @property
    def high(self) -> float:
        return self.interval[1]

    def __repr__(self) -> str:
        return f"Share({self.count} of {self.total}, low={self.low:.3f}, high={self.high:.3f})"


@dataclass(frozen=True)
class Tally:
    """How images with known labels were classified.

    Attributes:
        by_class: The share of each label's images that got that label.
        confusions: (label, answer, count) for the wrong answers, the most frequent first.
    """

    accuracy: Share
    by_class: dict[Any, Share]
    confusions: list[tuple[Any, Any, int]]

    @classmethod
    def of(cls, labels: np.ndarray, answers: np.ndarray, groups: np.ndarray) -> "Tally":
        right = labels == answers
        by_class = {
            label: Share.of(right[labels == label], groups[labels == label]) for label in np.unique(labels).tolist()
        }
        return cls(Share.of(right, groups), by_class, count_pairs(labels[~right], answers[~right]))


def count_pairs(labels: np.ndarray, answers: np.ndarray) -> list[tuple[Any, Any, int]]:
    """(label, answer, count), the most frequent first."""
    pairs = Counter(zip(labels.tolist(), answers.tolist(), strict=True))
    return sorted(((*pair, count) for pair, count in pairs.items()), key=lambda row: (-row[2], row[0], row[1]))
