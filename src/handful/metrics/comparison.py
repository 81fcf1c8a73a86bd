"""Whether one model is better than another, from their answers on the same labelled images."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from handful.errors import InputError
from handful.metrics.testing import TestRun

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


@dataclass(frozen=True)
class Judged:
    """One model's answers as `compare` scores them. All arrays are (images,).

    Attributes:
        measures: For each measure, the images to which it applies for both models, and this model's outcomes. The
            measure that decides which model is better comes first.
        said: What is shown as the model's answer.
        right: Whether that answer is right.
    """

    measures: dict[str, tuple[np.ndarray, np.ndarray]]
    said: np.ndarray
    right: np.ndarray


def check_model_count(count: int) -> None:
    if count < 2:
        raise InputError("There is nothing to compare: give at least two models, and then the labelled images.")


def compare_runs(runs: Mapping[str, TestRun]) -> Comparison:
    """`runs` are on the same images, by the name of their model."""
    (first_name, first), *others = runs.items()
    if len(tasks := sorted({run.model.task.name for run in runs.values()})) > 1:
        raise InputError(f"These models are for {' and '.join(tasks)}: compare models of one sort.")
    differences, deciding, images = [], [], []
    for name, run in others:
        found = []
        judged, first_judged = run.model.task.judge(run, first), first.model.task.judge(first, run)
        for measure, (among, outcomes) in judged.measures.items():
            if among.any():
                ours, theirs = outcomes[among], first_judged.measures[measure][1][among]
                ends = paired_interval(ours, theirs, first.groups[among], ERROR_RATE / len(others))
                values = float(ours.mean()), float(theirs.mean())
                found.append(Difference(name, first_name, measure, len(ours), *values, values[0] - values[1], *ends))
        differences += found
        deciding += found[:1]
        images += _differing(run, first, {name: judged, first_name: first_judged})
    return Comparison(differences, deciding, images)


def judge_answers(run: TestRun, other: TestRun) -> Judged:
    """For a task whose answer is a class or unknown. None is said for unknown."""
    known, foreign = run.known & other.known, run.foreign & other.foreign
    accuracy = {"accuracy": (known & run.images.readable & other.images.readable, run.closest == run.labels)}
    right = {"right_answers": (run.answered & other.answered, run.right)}
    rejections = {"known_rejected": (known, run.rejected), "unknown_rejected": (foreign, run.rejected)}
    # Accuracy leaves out the thresholds, but is fair only between models that choose among the same classes.
    same_choice = len(run.model.classes) > 1 and (run.known == other.known).all()
    said = run.closest.astype(object)
    said[run.rejected] = None
    return Judged((accuracy | right if same_choice else right | accuracy) | rejections, said, run.right)


def paired_interval(ours: np.ndarray, theirs: np.ndarray, groups: np.ndarray, error_rate: float) -> tuple[float, float]:
    """Of the mean difference between paired yes-or-no outcomes, with a variance that is robust to groups.

    Half a disagreement in each direction is added (Agresti and Min 2005), so that no interval has no width.
    """
    from scipy.special import stdtrit

    group = np.unique(groups, return_inverse=True)[1]
    sizes, sums = np.bincount(group), np.bincount(group, ours.astype(float) - theirs)
    count, difference = len(sizes), sums.sum() / len(ours)
    if count < 2:
        return -1.0, 1.0
    squares = ((sums - difference * sizes) ** 2).sum() * count / (count - 1) + sizes.mean() ** 2
    half = stdtrit(count - 1, 1 - error_rate / 2) * np.sqrt(squares) / len(ours)
    return float(max(difference - half, -1)), float(min(difference + half, 1))


def _differing(run: TestRun, first: TestRun, judged: dict[str, Judged]) -> list[dict[str, Any]]:
    """`better` names the model that alone is right, if there is one."""
    (name, ours), (first_name, theirs) = judged.items()
    said, first_said, right, first_right = ours.said, theirs.said, ours.right, theirs.right
    rows = []
    for row in np.flatnonzero((said != first_said) & run.answered & first.answered):
        better = None if right[row] == first_right[row] else name if right[row] else first_name
        cells = run.images.names[row] or f"#{row}", str(run.labels[row]), said[row], first_said[row], better
        rows.append(dict(zip(IMAGE_COLUMNS, (name, first_name, *cells), strict=True)))
    return rows
