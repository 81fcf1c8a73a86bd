"""Figures from a model's answers on labelled images that it has not seen."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from handful.metrics.tally import Share, Tally, count_pairs
from handful.metrics.testing import TestRun

COLUMNS = ("measure", "label", "answer", "count", "total", "value", "low", "high")
BY = "by"  # the further column of `evaluate --by`
MEASURES = ("accuracy", "known_rejected", "accepted_accuracy", "unknown_rejected")
ONE_CLASS_ORDER = ("known_rejected", "unknown_rejected", "accuracy", "accepted_accuracy")
RATES = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5)  # the false-reject rates that a report compares


class AtRate(NamedTuple):
    """What the tested images would get under one false-reject rate. The shares are as in `Evaluation`."""

    rate: float
    known_rejected: Share
    unknown_rejected: Share
    precision: Share
    right_answers: Share


@dataclass(frozen=True)
class Evaluation:
    """An image whose label the model lacks should be called unknown. Intervals count shots of one object once.

    Attributes:
        accuracy: Of the closest class, on images of known classes.
        known_rejected: The share of the images of known classes that is called unknown.
        accepted_accuracy: The accuracy on the images of known classes that are accepted.
        unknown_rejected: The share of the images of other classes that is called unknown.
        right_answers: Of all images, those that got their class or, being of another class, were called unknown.
        precision: Of all accepted images, those that got their class. One of another class counts as wrong.
        tally: The closest class by label, on images of known classes.
        rejected_by_class: For each label that the model lacks, the share called unknown.
        precision_by_class: For each of the model's classes, the share of the images given that class that are of it.
        others_called: (label, answer, count) for the images of other classes that were accepted.
    """

    accuracy: Share
    known_rejected: Share
    accepted_accuracy: Share
    unknown_rejected: Share
    right_answers: Share
    precision: Share
    tally: Tally = field(repr=False)
    rejected_by_class: dict[str, Share] = field(repr=False)
    precision_by_class: dict[str, Share] = field(repr=False)
    others_called: list[tuple[str, str, int]] = field(repr=False)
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
            ("stranger_accepted", self.others_called, rejected),
        ):
            for label, answer, count in pairs:
                rows.append(share_row(measure, Share(count, shares[label].total, shares[label].worth), label, answer))
        rows += [share_row(name, getattr(self, name)) for name in ("right_answers", "precision")]
        return rows + [share_row("class_precision", share, label) for label, share in self.precision_by_class.items()]

    def by(self, values: Iterable[Any]) -> dict[str, "Evaluation"]:
        """The same figures for the images of each value, such as a camera or a day. There is one value an image."""
        return {value: evaluate(part) for value, part in self.run.split_by(values).items()}

    def at_rates(self) -> list[AtRate]:
        """The figures under each usual false-reject rate that the model's examples can support, and under its own."""
        model, run, scores = self.run.model, self.run, self.run.unknown_scores
        rules = {rule.false_reject_rate: rule for rule in (model.with_rate(rate).rule for rate in RATES)}
        rules[model.rule.false_reject_rate] = model.rule
        found = []
        for rate in sorted(rate for rate in rules if rate is not None):
            rejected = rules[rate].is_unknown(scores)
            right = np.where(run.known, ~rejected & (run.closest == run.labels), rejected)
            shares = (rejected, run.known), (rejected, run.foreign), (right, ~rejected), (right, True)
            found.append(AtRate(rate, *(run.share(outcomes, run.answered & among) for outcomes, among in shares)))
        return found


def share_row(measure: str, share: Share, label: str | None = None, answer: str | None = None) -> dict[str, Any]:
    figures = (share.value, *share.interval) if share.total else (None,) * 3
    return dict(zip(COLUMNS, (measure, label, answer, share.count, share.total, *figures), strict=True))


def evaluate(run: TestRun) -> Evaluation:
    scored, accepted = run.known & run.images.readable, run.answered & ~run.rejected
    tally = Tally.of(run.labels[scored], run.closest[scored], run.groups[scored])
    other_labels, let_through = np.unique(run.labels[run.foreign]).tolist(), run.foreign & accepted
    return Evaluation(
        accuracy=tally.accuracy,
        known_rejected=run.share(run.rejected, run.known),
        accepted_accuracy=run.share(run.right, run.known & accepted),
        unknown_rejected=run.share(run.rejected, run.foreign),
        right_answers=run.share(run.right, run.answered),
        precision=run.share(run.right, accepted),
        tally=tally,
        rejected_by_class={
            label: run.share(run.rejected, run.foreign & (run.labels == label)) for label in other_labels
        },
        precision_by_class={label: run.share(run.right, accepted & (run.closest == label)) for label in run.classes},
        others_called=count_pairs(run.labels[let_through], run.closest[let_through]),
        run=run,
    )


def figures_by(run: TestRun, values: Iterable[Any]) -> dict[str, list[dict[str, Any]]]:
    """For the images of each value, the rows of the task's evaluation that are about all classes together."""
    figures = {}
    for value, part in run.split_by(values).items():
        rows = run.model.task.evaluate(part).rows()
        figures[value] = [row | {BY: value} for row in rows if row["label"] is None and row["value"] is not None]
    return figures
