"""Whether one model is better than another, from their answers on the same labelled images."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from scipy.special import stdtrit

from handful.errors import InputError
from handful.metrics.testing import TestRun
from handful.model.rule import Decision

COLUMNS = ("model", "against", "measure", "total", "value", "against_value", "difference", "low", "high")
IMAGE_COLUMNS = ("model", "against", "path", "label", "answer", "against_answer", "better")
ERROR_RATE = 0.05  # of calling equal models different, over all that are compared


@dataclass(frozen=True)
class Difference:
    """One measure of `model`, less that of `against`, on the `total` images to which it applies for both."""

    model: str
    against: str
    measure: str
    total: int
    value: float
    against_value: float
    difference: float
    low: float
    high: float


@dataclass(frozen=True)
class Comparison:
    """Each later model against the first.

    Attributes:
        differences: Every measure of every later model.
        deciding: For each later model, the one measure by which it is called better or worse.
        images: One dictionary for each image and later model whose answer is not the first model's.
    """

    differences: list[Difference]
    deciding: list[Difference] = field(repr=False)
    images: list[dict[str, Any]] = field(repr=False)

    def rows(self) -> list[dict[str, Any]]:
        """One dictionary a difference, with the columns of `handful compare`."""
        return list(map(asdict, self.differences))


def check_model_count(count: int) -> None:
    if count < 2:
        raise InputError("There is nothing to compare: give at least two models, and then the labelled images.")


def compare_runs(runs: Mapping[str, TestRun]) -> Comparison:
    """`runs` are on the same images, by the name of their model."""
    (first_name, first), *others = runs.items()
    if len({run.model.setup.inspection is None for run in runs.values()}) > 1:
        raise InputError("Some of these models inspect parts and some do not: compare models of one sort.")
    differences, deciding, images = [], [], []
    for name, run in others:
        found = []
        for measure, (among, outcomes, against) in _measures(run, first).items():
            if among.any():
                ours, theirs = outcomes[among], against[among]
                ends = paired_interval(ours, theirs, first.groups[among], ERROR_RATE / len(others))
                values = float(ours.mean()), float(theirs.mean())
                found.append(Difference(name, first_name, measure, len(ours), *values, values[0] - values[1], *ends))
        differences += found
        deciding += found[:1]
        images += [{"model": name, "against": first_name} | row for row in _differing(run, first, name, first_name)]
    return Comparison(differences, deciding, images)


def _measures(run: TestRun, first: TestRun) -> dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each measure: the images to which it applies, and both models' outcomes. The deciding one comes first."""
    if run.model.setup.inspection:
        good, defective = (run.images.readable & ~run.defective & ~first.defective), run.defective & first.defective
        return {
            "right_decisions": (good | defective, _is_right(run), _is_right(first)),
            "escapes": (defective, run.decisions == Decision.PASS, first.decisions == Decision.PASS),
            "false_rejects": (good, run.decisions == Decision.FAIL, first.decisions == Decision.FAIL),
            "reviewed": (good | defective, run.decisions == Decision.REVIEW, first.decisions == Decision.REVIEW),
        }
    known, strange = run.known & first.known, run.strange & first.strange
    accuracy = known, run.closest == run.labels, first.closest == first.labels
    right = run.images.readable & first.images.readable, run.right, first.right
    # Accuracy leaves out the thresholds, but is fair only between models that choose among the same classes.
    same_choice = len(run.model.classes) > 1 and (run.known == first.known).all()
    leading = (
        {"accuracy": accuracy, "right_answers": right}
        if same_choice
        else {"right_answers": right, "accuracy": accuracy}
    )
    rejections = run.rejected, first.rejected
    return leading | {"known_rejected": (known, *rejections), "unknown_rejected": (strange, *rejections)}


def paired_interval(ours: np.ndarray, theirs: np.ndarray, groups: np.ndarray, error_rate: float) -> tuple[float, float]:
    """Of the mean difference between paired yes-or-no outcomes, with a variance that is robust to groups.

    Half a disagreement in each direction is added (Agresti and Min 2005), so that no interval has no width.
    """
    group = np.unique(groups, return_inverse=True)[1]
    sizes, sums = np.bincount(group), np.bincount(group, ours.astype(float) - theirs)
    count, difference = len(sizes), sums.sum() / len(ours)
    if count < 2:
        return -1.0, 1.0
    squares = ((sums - difference * sizes) ** 2).sum() * count / (count - 1) + sizes.mean() ** 2
    half = stdtrit(count - 1, 1 - error_rate / 2) * np.sqrt(squares) / len(ours)
    return float(max(difference - half, -1)), float(min(difference + half, 1))


def _is_right(run: TestRun) -> np.ndarray:
    """An inspection is right if it passes a good part and stops a defective one."""
    return (run.decisions == Decision.PASS) != run.defective if run.model.setup.inspection else run.right


def _said(run: TestRun) -> np.ndarray:
    """The decisions of an inspection; otherwise the labels, with None for unknown."""
    if run.model.setup.inspection:
        return run.decisions.astype(object)
    said = run.closest.astype(object)
    said[run.rejected] = None
    return said


def _differing(run: TestRun, first: TestRun, name: str, first_name: str) -> list[dict[str, Any]]:
    """`better` names the model that alone is right, if there is one."""
    said, first_said, right, first_right = _said(run), _said(first), _is_right(run), _is_right(first)
    rows = []
    for row in np.flatnonzero((said != first_said) & run.images.readable & first.images.readable):
        better = None if right[row] == first_right[row] else name if right[row] else first_name
        cells = run.images.names[row] or f"#{row}", str(run.labels[row]), said[row], first_said[row], better
        rows.append(dict(zip(IMAGE_COLUMNS[2:], cells, strict=True)))
    return rows
