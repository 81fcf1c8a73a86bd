"""What an inspection model promises, and what it did on labelled images. Shots of one part count as one trial."""

from dataclasses import dataclass, field
from math import ceil, log
from typing import Any, cast

import numpy as np

from handful.metrics.comparison import Judged
from handful.metrics.evaluation import COLUMNS, share_row
from handful.metrics.tally import Share
from handful.metrics.testing import TestRun
from handful.model.model import Model
from handful.tasks.inspection.masks import MaskFinder
from handful.tasks.inspection.rule import (
    Decision,
    InspectedPart,
    InspectionRule,
    asked_escape_rate,
    is_good,
    parts_in,
    parts_needed,
    rule_of,
    side_of,
)
from handful.tasks.inspection.sensitivity import Sensitivity, sensitivity_of, tiling_of

CONFIDENCE = 0.95
MEASURES = ("escapes", "false_rejects", "good_passed", "good_reviewed", "defective_reviewed")


@dataclass(frozen=True)
class Outcome:
    """Where good and defective images went.

    Attributes:
        escapes, defective_reviewed: Of the defective images, those that passed and those sent to a person.
        false_rejects, good_reviewed, good_passed: Of the good images, those that failed, were sent and passed.
        trade_off: (limits, 2) the share of good images that each pass limit would stop, and of defects that it would
            let escape, from the lowest limit to the highest. Empty unless there are images of both sorts.
    """

    escapes: Share
    defective_reviewed: Share
    false_rejects: Share
    good_reviewed: Share
    good_passed: Share
    trade_off: np.ndarray = field(repr=False, compare=False)

    @property
    def auroc(self) -> float | None:
        """The chance that a defective image scores above a good one."""
        stopped, escaped = self.trade_off.T
        return 1 - float(np.trapezoid(stopped, escaped)) if len(stopped) else None


def outcome_of(scores: np.ndarray, defective: np.ndarray, groups: np.ndarray, rule: InspectionRule) -> Outcome:
    """The outcome for (images,) defect scores."""
    scores, bad = np.asarray(scores, np.float64), np.asarray(defective, bool)
    passed, failed = rule.passes(scores), rule.fails(scores)

    def share(event: np.ndarray, among: np.ndarray) -> Share:
        return Share.of(event[among], np.asarray(groups)[among])

    return Outcome(
        escapes=share(passed, bad),
        defective_reviewed=share(~passed & ~failed, bad),
        false_rejects=share(failed, ~bad),
        good_reviewed=share(~passed & ~failed, ~bad),
        good_passed=share(passed, ~bad),
        trade_off=_trade_off(scores, bad),
    )


def _trade_off(scores: np.ndarray, bad: np.ndarray) -> np.ndarray:
    if bad.all() or not bad.any():
        return np.zeros((0, 2))
    limits = np.concatenate([[-np.inf], np.unique(scores)])
    good_passed, escaped = (
        np.searchsorted(np.sort(scores[side]), limits, "right") / side.sum() for side in (~bad, bad)
    )
    return np.column_stack([1 - good_passed, escaped])


@dataclass(frozen=True)
class Rate:
    """The share of new parts that is expected beyond a limit set on `parts` held-out ones, with its 95% interval."""

    value: float
    low: float
    high: float
    parts: int

    @classmethod
    def of(cls, value: float, parts: int) -> "Rate":
        """The share beyond the k-th most extreme of n parts follows Beta(k, n + 1 - k), whatever the scores' law."""
        from scipy.special import betaincinv

        rank, tail = value * (parts + 1), (1 - CONFIDENCE) / 2
        low, high = betaincinv(rank, parts + 1 - rank, [tail, 1 - tail])
        return cls(value, float(low), float(high), parts)


@dataclass(frozen=True)
class Promise:
    """What to expect of new parts that are like the examples.

    Attributes:
        false_rejects, escapes: None where nothing can be promised.
        stopped: The good parts that will not pass. None also where defective examples set the pass limit.
        sensitivity: The smallest drawn scratch that is found.
        held_out: Where the held-out examples themselves went.
        more_good, more_defective: How many more parts it would take to promise the asked rate on average. None for
            a rate of 0, which no number of parts can promise.
        more_to_be_sure: How many more defective parts it would take to be 95% sure of the asked escape rate.
    """

    false_rejects: Rate | None
    escapes: Rate | None
    stopped: Rate | None
    sensitivity: Sensitivity
    held_out: Outcome
    asked_false_reject_rate: float
    asked_escape_rate: float
    more_good: int | None
    more_defective: int | None
    more_to_be_sure: int | None


def promise_of(model: Model) -> Promise:
    held_out, limits = model.held_out, rule_of(model)
    false_reject_rate, escape_rate = model.false_reject_rate, asked_escape_rate(model.options)
    good_parts, defective_parts = (parts_in(side_of(held_out, defective)) for defective in (False, True))
    return Promise(
        false_rejects=Rate.of(limits.false_reject_rate, good_parts) if limits.false_reject_rate else None,
        escapes=Rate.of(limits.escape_rate, defective_parts) if limits.escape_rate else None,
        stopped=Rate.of(limits.stop_rate, good_parts) if limits.stop_rate else None,
        sensitivity=sensitivity_of(held_out, limits, tiling_of(model)),
        held_out=outcome_of(held_out.scores, held_out.details["defective"], held_out.details["group"], limits),
        asked_false_reject_rate=false_reject_rate,
        asked_escape_rate=escape_rate,
        more_good=_more(parts_needed(false_reject_rate), good_parts) if false_reject_rate else None,
        more_defective=_more(parts_needed(escape_rate), defective_parts) if escape_rate else None,
        more_to_be_sure=_more(_parts_to_be_sure(escape_rate), defective_parts) if escape_rate else None,
    )


def _parts_to_be_sure(escape_rate: float) -> float:
    """If n parts were all stopped, a rate above r has a chance of (1 - r) ** n (Wilks 1941)."""
    return log(1 - CONFIDENCE) / log(1 - escape_rate)


def _more(needed: float, parts: int) -> int:
    return max(ceil(needed) - parts, 0)


def defective_in(run: TestRun) -> np.ndarray:
    """True for an answered image whose label is none of the good ones."""
    return run.answered & ~is_good(run.labels, run.model.options)


def decisions_in(run: TestRun) -> np.ndarray:
    """A part that is far outside an instrument's scale has no score, and counts as failed."""
    return np.where(run.answered & ~run.images.readable, Decision.FAIL.value, run.column("decision").astype(str))


@dataclass(frozen=True)
class InspectionEvaluation:
    """Any label but the good ones is a defect.

    Attributes:
        inspection: The escapes, the false rejects, and what went to a person.
        kind_right: Of the stopped defects of known kinds, those that got their kind.
        located: Of the defective images with a mask, those whose worst spot lies within 6% of the frame from it.
        pixel_auroc: The chance that a pixel of a mask scores above another of its image, averaged over those images.
    """

    inspection: Outcome
    kind_right: Share
    located: Share
    pixel_auroc: float | None
    run: TestRun = field(repr=False)

    def escapes_by_class(self) -> dict[str, Share]:
        """For each defective label, the share that passed."""
        run, defective = self.run, defective_in(self.run)
        passed = decisions_in(run) == Decision.PASS
        members = {label: defective & (run.labels == label) for label in np.unique(run.labels[defective]).tolist()}
        return {label: Share.of(passed[rows], run.groups[rows]) for label, rows in members.items()}

    def rows(self) -> list[dict[str, Any]]:
        rows = [share_row(name, getattr(self.inspection, name)) for name in MEASURES]
        rows += [share_row("class_escapes", share, label) for label, share in self.escapes_by_class().items()]
        rows += [share_row(name, share) for name in ("kind_right", "located") if (share := getattr(self, name)).total]
        areas = {"auroc": self.inspection.auroc, "pixel_auroc": self.pixel_auroc}
        blank = dict.fromkeys(COLUMNS)
        return rows + [blank | {"measure": name, "value": area} for name, area in areas.items() if area is not None]


def evaluate_parts(run: TestRun) -> InspectionEvaluation:
    read, defective, finder = run.answered, defective_in(run), MaskFinder()
    scores = np.where(run.images.readable, run.column("defect_score"), np.inf).astype(float)
    outcome = outcome_of(scores[read], defective[read], run.groups[read], rule_of(run.model))
    named = defective & run.known & (decisions_in(run) != Decision.PASS)
    mapped = np.flatnonzero(defective & run.images.readable).tolist()
    found = {row: finder.locate(cast(InspectedPart, run.answers[row])) for row in mapped}
    locations = {row: location for row, location in found.items() if location}
    areas = [location.auroc for location in locations.values() if not np.isnan(location.auroc)]
    is_near = np.array([location.is_near for location in locations.values()], bool)
    return InspectionEvaluation(
        inspection=outcome,
        kind_right=Share.of(run.right[named], run.groups[named]),
        located=Share.of(is_near, run.groups[list(locations)]),
        pixel_auroc=float(np.mean(areas)) if areas else None,
        run=run,
    )


def judge_decisions(run: TestRun, other: TestRun) -> Judged:
    """An inspection is right if it passes a good part and stops a defective one."""
    ours, theirs, decisions = defective_in(run), defective_in(other), decisions_in(run)
    good, defective = run.answered & ~ours & ~theirs, ours & theirs
    right = (decisions == Decision.PASS) != ours
    measures = {
        "right_decisions": (good | defective, right),
        "escapes": (defective, decisions == Decision.PASS),
        "false_rejects": (good, decisions == Decision.FAIL),
        "reviewed": (good | defective, decisions == Decision.REVIEW),
    }
    return Judged(measures, decisions.astype(object), right)
