"""Figures from a model's answers on labelled images that it has not seen."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from handful.metrics.tally import Share, Tally, count_pairs
from handful.metrics.testing import TestRun

COLUMNS = ("measure", "label", "answer", "count", "total", "value", "low", "high")
MEASURES = ("accuracy", "known_rejected", "accepted_accuracy", "unknown_rejected")
ONE_CLASS_ORDER = ("known_rejected", "unknown_rejected", "accuracy", "accepted_accuracy")


@dataclass(frozen=True)
class Evaluation:
    """An image whose label the model lacks should be called unknown. Intervals count shots of one object once.

    Attributes:
        accuracy: Of the closest class, on images of known classes.
        known_rejected: The share of those that is called unknown.
        accepted_accuracy: The accuracy on the others.
        unknown_rejected: The share of the images of other classes that is called unknown.
        tally: The closest class by label, on images of known classes.
        rejected_by_class: For each label that the model lacks, the share called unknown.
        strangers_called: (label, answer, count) for the images of other classes that were accepted.
    """

    accuracy: Share
    known_rejected: Share
    accepted_accuracy: Share
    unknown_rejected: Share
    tally: Tally = field(repr=False)
    rejected_by_class: dict[str, Share] = field(repr=False)
    strangers_called: list[tuple[str, str, int]] = field(repr=False)
    run: TestRun = field(repr=False)

    def rows(self) -> list[dict[str, Any]]:
        """One dictionary a figure, with the columns of `handful evaluate`."""
        by_class, rejected = self.tally.by_class, self.rejected_by_class
        measures = ONE_CLASS_ORDER if len(self.run.model.classes) == 1 else MEASURES
        rows = [share_row(name, getattr(self, name)) for name in measures]
        rows += [share_row("class_accuracy", share, label) for label, share in by_class.items()]
        rows += [share_row("class_rejected", share, label) for label, share in rejected.items()]
        for measure, pairs, shares in (
            ("confusion", self.tally.confusions, by_class),
            ("stranger_accepted", self.strangers_called, rejected),
        ):
            for label, answer, count in pairs:
                rows.append(share_row(measure, Share(count, shares[label].total, shares[label].worth), label, answer))
        return rows


def share_row(measure: str, share: Share, label: str | None = None, answer: str | None = None) -> dict[str, Any]:
    figures = (share.value, *share.interval) if share.total else (None,) * 3
    return dict(zip(COLUMNS, (measure, label, answer, share.count, share.total, *figures), strict=True))


def evaluate(run: TestRun) -> Evaluation:
    def share(outcomes: np.ndarray, among: np.ndarray) -> Share:
        return Share.of(outcomes[among], run.groups[among])

    tally = Tally.of(run.labels[run.known], run.closest[run.known], run.groups[run.known])
    other_labels, accepted = np.unique(run.labels[run.strange]).tolist(), run.strange & ~run.rejected
    return Evaluation(
        accuracy=tally.accuracy,
        known_rejected=share(run.rejected, run.known),
        accepted_accuracy=share(run.right, run.known & ~run.rejected),
        unknown_rejected=share(run.rejected, run.strange),
        tally=tally,
        rejected_by_class={label: share(run.rejected, run.strange & (run.labels == label)) for label in other_labels},
        strangers_called=count_pairs(run.labels[accepted], run.closest[accepted]),
        run=run,
    )
