"""What a detector's held-out frames promise: what it misses and invents, and how far off a count may be."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from handful.heads.objects.naming import SURE
from handful.metrics.tally import Share
from handful.model.model import Model
from handful.tasks.detection.examples import NO_OBJECT, frames_of
from handful.tasks.detection.rule import rule_of

COUNT_COLUMNS = ("path", "label", "counted", "estimated", "low", "high", "unknown", "error")
UNSEEN_ERRORS = 1  # of kinds that no held-out frame showed


def share_of(right: np.ndarray, groups: np.ndarray) -> Share:
    """The share that is right. The more the objects of one frame fare alike, the wider is the interval."""
    if not len(right):
        return Share(0, 0)
    share, group = right.mean(), np.unique(groups, return_inverse=True)[1]
    count, independent = group.max() + 1, len(right) * share * (1 - share)
    clustered = (np.bincount(group, right - share) ** 2).sum() * count / max(count - 1, 1)
    # Korn and Graubard (1998): the design effect, and a further allowance for estimating it from few groups.
    few_groups = (
        scipy.special.stdtrit(max(count - 1, 1), 0.975) / scipy.special.stdtrit(max(len(right) - 1, 1), 0.975)
    ) ** 2
    return Share(int(right.sum()), len(right), len(right) / max((clustered + 1) / (independent + 1), 1) / few_groups)


@dataclass(frozen=True)
class DetectionEstimate:
    """From example frames that were held out in turn, judged by the boxes as they were drawn.

    Attributes:
        recall: The share of the objects that is found, with an IoU of at least a half.
        precision: The share of what is found that is such an object.
        class_accuracy: The share of the objects that are found whose closest class is right.
        recall_by_class: `recall` for each class.
        frames: How many example frames there are.
    """

    recall: Share
    precision: Share
    class_accuracy: Share
    recall_by_class: dict[str, Share]
    frames: int


class HeldOutFrames:
    """The objects that were drawn in the example frames, and those that were found there when they were held out."""

    def __init__(self, model: Model) -> None:
        self.model, self.examples = model, model.examples[model.examples.readable]
        self.frame, self.group = frames_of(self.examples), model.audit.group[model.examples.readable]
        self.first = np.unique(self.frame, return_index=True)[1]
        details = model.held_out.details
        accepted = details["scores"] >= rule_of(model).min_score
        self.found = {name: details[name][accepted] for name in ("frame", "matched", "classes", "unknown", "unboxed")}
        self.found_group = self.group[self.first][self.found["frame"]]

    def estimate(self) -> DetectionEstimate:
        labels, matched = self.examples.labels, self.found["matched"]
        was_found, right = np.isin(np.arange(len(labels)), matched), matched >= 0
        named = self.model.classes[self.found["classes"]] == labels[matched]

        def recall(rows: np.ndarray) -> Share:
            return share_of(was_found[rows], self.group[rows])

        return DetectionEstimate(
            recall(labels != NO_OBJECT),
            share_of(right, self.found_group),
            share_of(named[right], self.found_group[right]),
            {label: recall(labels == label) for label in self.model.classes.tolist()},
            len(self.first),
        )

    @cached_property
    def counters(self) -> dict[str | None, "Counter"]:
        """One for each class, and under None one for all objects."""
        labels, matched, counters = self.examples.labels, self.found["matched"], {}
        answers = self.model.classes[self.found["classes"]]
        known = ~self.model.rule.is_unknown(self.found["unknown"])
        for label in [*self.model.classes.tolist(), None]:
            drawn = labels != NO_OBJECT if label is None else labels == label
            found = np.ones(len(matched), bool) if label is None else known & (answers == label)
            unboxed = found & (self.found["unboxed"] > SURE)
            right = found & (matched >= 0) & drawn[matched] | unboxed
            true = self._by_group(self.group[drawn]) + self._by_group(self.found_group[unboxed])
            counted = self._by_group(self.found_group[found])
            counters[label] = Counter.of(true, counted, int(right.sum()), len(self.first), int(unboxed.sum()))
        return counters

    def _by_group(self, groups: np.ndarray) -> np.ndarray:
        return np.asarray(np.bincount(groups, minlength=self.group.max() + 1)[np.unique(self.group)])


@dataclass(frozen=True)
class Counter:
    """A ratio estimator (Cochran 1977) of the true number of objects from the number that was found.

    Attributes:
        found: How many were found in the `frames` held-out frames.
        variance: That of the error of the held-out frames' total.
        unboxed: The share of the estimate that stands for objects which seem to lack a box. They may not be real.
        quantile: Student's, for a 95% interval from so few groups of frames.
    """

    ratio: float
    found: int
    frames: int
    variance: float
    unboxed: float
    quantile: float

    @classmethod
    def of(cls, true: np.ndarray, found: np.ndarray, right: int, frames: int, unboxed: int = 0) -> "Counter":
        """From the counts in each group of frames, and how many of the found objects were real or `unboxed`."""
        ratio = (true.sum() + UNSEEN_ERRORS) / (found.sum() + UNSEEN_ERRORS)
        squares = ((true - ratio * found) ** 2).sum() * len(true) / (len(true) - 1)
        # Misses and inventions may have cancelled by luck, so at least half of them are taken to be independent.
        variance = max(squares, (true.sum() + found.sum() - 2 * right) / 2) + UNSEEN_ERRORS
        return cls(
            ratio,
            int(found.sum()),
            frames,
            variance,
            unboxed / max(true.sum(), 1),
            scipy.special.stdtrit(len(true) - 1, 0.975),
        )

    def __call__(self, counted: int, frames: int) -> dict[str, int]:
        """The estimate for so many objects that were found in so many new frames, with its 95% interval."""
        times = max(counted / (self.found + UNSEEN_ERRORS), frames / self.frames)  # the held-out frames, that these are
        estimated = self.ratio * counted
        margin = self.quantile * np.sqrt(self.variance * (times + times**2))  # their own luck, and the examples'
        low, high = max(round(estimated * (1 - self.unboxed) - margin), 0), round(estimated + margin)
        return {"counted": counted, "estimated": round(estimated), "low": low, "high": high}


def count_rows(model: Model, rows: Iterable[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    """For each frame and then, without a path, for all: a row a class, and one without a label for all objects."""
    counters, blank = HeldOutFrames(model).counters, dict.fromkeys(COUNT_COLUMNS)

    def listed(path: str | None, counts: Mapping[Any, int], unknown: int, frames: int) -> Iterator[dict[str, Any]]:
        for label, counter in counters.items():
            cells = {"path": path, "label": label, "unknown": unknown if label is None else None}
            yield blank | cells | counter(counts[label], frames)

    totals, frames, all_unknown = dict.fromkeys(counters, 0), 0, 0
    for row in rows:
        if row["error"]:
            yield blank | {"path": row["path"], "error": row["error"]}
            continue
        labels = [found["label"] for found in row["objects"]]
        counts = {label: labels.count(label) for label in counters} | {None: len(labels)}
        yield from listed(row["path"], counts, labels.count(None), 1)
        totals = {label: totals[label] + counts[label] for label in counters}
        frames, all_unknown = frames + 1, all_unknown + labels.count(None)
    yield from listed(None, totals, all_unknown, frames)
