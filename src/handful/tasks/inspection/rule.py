"""The limits on the defect score that the asked rates give. Each part counts once, however many shots it has."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self, cast

import numpy as np

from handful.errors import InputError
from handful.heads.base import Array, HeldOut
from handful.heads.examples import shares_of
from handful.heads.inspection.scoring import Reason
from handful.heads.threshold import ROUNDING, threshold_for
from handful.model.model import Model
from handful.model.options import DEFAULT_ESCAPE_RATE, DEFAULT_REVIEW_RATE, FitOptions, asked_rate, label_texts
from handful.model.rule import Outputs, Prediction, Rule

DEFAULT_PASS, DEFAULT_FAIL = 1.5, 2.5  # where no good part can be held out
HIGHEST_LIMIT = 100.0
MOST_STRETCH = 1.5  # a limit that is extrapolated stays within so many times the worst good score
LEAST_DEVIATION = 0.15  # of the log scores, for that limit; a few even parts hide the long tail of real ones
DEFAULT_KIND_WITHIN = 0.5  # of cosine distance, where no kind has two parts
LEAST_KIND_WITHIN = 0.2
UNNAMED_SHARE = 0.1  # of the defects of known kinds may be called unknown
JUST_BELOW = 1 - 1e-6  # a defect that sets the limit must not pass it
WIDE_GAP = 1.25  # times the worst good score; defects beyond this leave room for a margin on both sides
PASS_MARGIN = 1.05


class Decision(StrEnum):
    """What becomes of an inspected part. The export numbers them from 0, in this order."""

    PASS = "pass"
    FAIL = "fail"
    REVIEW = "review"


REASON_WORDS = {
    Reason.ODD: "a spot looks odd",
    Reason.MISPLACED: "something is out of place",
    Reason.MISSING: "something is missing",
    Reason.UNLIKE: "it is unlike the good parts",
    Reason.BLANK: "the frame is blank",
}


@dataclass(frozen=True)
class InspectedPart(Prediction):
    """A prediction with a decision. The label is a good class if the part passes, and otherwise a kind of defect.

    Attributes:
        decision: "pass", "fail" or "review". An unreadable image is for review.
        defect_score: 1 for a typical good part; it grows with doubt.
        x, y: The worst spot, as shares of the upright frame's width and height. A blank frame has none.
        reason: Why the part did not pass: "odd", "misplaced", "missing", "unlike" or "blank".
    """

    decision: Decision = Decision.REVIEW
    defect_score: float | None = None
    x: float | None = None
    y: float | None = None
    reason: Reason | None = None

    @property
    def defect_map(self) -> np.ndarray | None:
        """(rows, columns) scores of the patches, which cover the upright frame evenly."""
        return self.outputs.get("defect_map")


@dataclass(frozen=True)
class InspectionRule(Rule):
    """A defect score up to `pass_up_to` passes, and one above `fail_above` fails. Any other, NaN too, is for review.

    Attributes:
        kind_within: A defect farther than this from every kind is unknown.
        false_reject_rate, escape_rate: The shares that are promised, on average over sets of examples. Each is above
            the rate that was asked for if there are too few parts for that, and None if nothing can be promised.
        stop_rate: The same for the good parts that do not pass. None also where defective examples set the pass limit.
    """

    pass_up_to: float
    fail_above: float
    kind_within: float
    escape_rate: float | None
    stop_rate: float | None

    @classmethod
    def calibrate(cls, held_out: HeldOut, options: FitOptions, default_threshold: float) -> Self:
        """The limits are float32 numbers, so that the export compares as Python does."""
        good, bad = side_of(held_out, defective=False), side_of(held_out, defective=True)
        needed = threshold_for(good, asked_rate(options), DEFAULT_FAIL)
        bulk = threshold_for(good, max(asked_review_rate(options), asked_rate(options)), DEFAULT_PASS)
        escape = threshold_for(replace(bad, scores=-bad.scores), asked_escape_rate(options), -np.inf)
        is_too_few = needed.rate is not None and _exceeds(needed.rate, asked_rate(options))
        fail_above = _prediction_bound(asked_rate(options), good) if is_too_few else needed.value

        gap = bad.scores.min() / good.scores.max() if len(bad.scores) and len(good.scores) else 0.0
        if gap >= WIDE_GAP:
            # The pass limit stays near the good parts, because a kind that was never shown may be fainter.
            pass_up_to, stopped = PASS_MARGIN * needed.value, needed.rate
            fail_above = max(fail_above, needed.value * min(np.sqrt(gap), MOST_STRETCH))
        elif needed.rate is None or escape.rate is None or _exceeds(escape.rate, asked_escape_rate(options)):
            pass_up_to, stopped = bulk.value, bulk.rate  # Too few defects are known to say what else may pass.
        else:
            pass_up_to, stopped = needed.value, needed.rate
        if -escape.value * JUST_BELOW < pass_up_to:
            pass_up_to, stopped = -escape.value * JUST_BELOW, None
        limits = np.array([pass_up_to, fail_above, _kind_within(held_out)], np.float32).clip(max=HIGHEST_LIMIT).tolist()
        return cls(default_threshold, needed.rate, limits[0], limits[1], limits[2], escape.rate, stopped)

    def limits(self, names: list[str]) -> dict[str, np.ndarray]:
        """The graph's unknown score is in units of the limit that it is given, and `unknown_above` in the same."""
        return Rule.limits(replace(self, pass_up_to=self.pass_up_to / self.unknown_above), names)

    def with_threshold(self, value: float, held_out: HeldOut) -> Self:
        raise InputError("An inspection model's limits follow from its rates: set false_reject_rate and the others.")

    def passes(self, defect_score: Array) -> Array:
        return defect_score <= self.pass_up_to

    def fails(self, defect_score: Array) -> Array:
        return defect_score > self.fail_above

    def decide(self, outputs: Outputs) -> dict[str, Array]:
        """`decision` is a place in `Decision`."""
        score = outputs["defect_score"]
        xp, number = score.__array_namespace__(), list(Decision).index
        stopped = xp.where(self.fails(score), number(Decision.FAIL), number(Decision.REVIEW))
        return {"decision": xp.where(self.passes(score), number(Decision.PASS), stopped)}

    def decision(self, defect_score: Array) -> Decision:
        return list(Decision)[int(self.decide({"defect_score": np.asarray(defect_score)})["decision"])]

    def columns(self, outputs: Outputs) -> dict[str, Any]:
        decision, reason = self.decision(outputs["defect_score"]), reason_in(outputs)
        numbers = ("defect_score",) if reason is Reason.BLANK else ("defect_score", "x", "y")
        columns = {"decision": decision, "reason": None if decision is Decision.PASS else reason}
        return columns | {name: float(outputs[name]) for name in numbers}

    def metadata(self) -> dict[str, str]:
        limits = {"pass_up_to": repr(self.pass_up_to), "fail_above": repr(self.fail_above)}
        words = {"decisions": json.dumps(list(Decision)), "reasons": json.dumps(list(Reason))}
        return super().metadata() | words | limits


def rule_of(model: Model) -> InspectionRule:
    return cast(InspectionRule, model.rule)


def reason_in(outputs: Outputs) -> Reason | None:
    """From the head's number or from a row's word. A scoring graph need not give one."""
    reason = outputs.get("reason")
    return None if reason is None else Reason(reason) if isinstance(reason, str) else list(Reason)[int(reason)]


def is_good(labels: np.ndarray, options: FitOptions) -> np.ndarray:
    """True where the label is that of a class of good parts."""
    return np.isin(label_texts(labels.tolist()), label_texts(options.good))


def asked_escape_rate(options: FitOptions) -> float:
    return DEFAULT_ESCAPE_RATE if options.escape_rate is None else float(options.escape_rate)


def asked_review_rate(options: FitOptions) -> float:
    return DEFAULT_REVIEW_RATE if options.review_rate is None else float(options.review_rate)


def side_of(held_out: HeldOut, defective: bool) -> HeldOut:
    """The held-out scores of the good or of the defective examples, with their detail `group`."""
    chosen = held_out.details["defective"].astype(bool) == defective
    group = held_out.details["group"][chosen]
    return HeldOut(held_out.scores[chosen], shares_of(group), {"group": group})


def parts_in(side: HeldOut) -> int:
    return len(np.unique(side.details["group"]))


def parts_needed(rate: float) -> float:
    """The fewest parts that can promise a rate: a new part is the most extreme of n + 1 once in n + 1 times."""
    return float(np.ceil(1 / rate - 1 - ROUNDING)) if rate else np.inf


def _exceeds(promised: float, asked: float) -> bool:
    return promised > asked + ROUNDING


def _prediction_bound(rate: float, good: HeldOut) -> float:
    """For a rate that so few parts cannot show: Student's prediction bound, as if the scores were log-normal."""
    from scipy.special import stdtrit

    parts, logs, highest = parts_in(good), np.log(good.scores), float(good.scores.max())
    if parts < 2 or rate == 0:
        return MOST_STRETCH * highest
    mean = np.average(logs, weights=good.weights)
    variance = np.average((logs - mean) ** 2, weights=good.weights) * parts / (parts - 1)
    bound = mean + stdtrit(parts - 1, 1 - rate) * max(np.sqrt(variance), LEAST_DEVIATION) * np.sqrt(1 + 1 / parts)
    return float(np.exp(np.clip(bound, np.log(highest), np.log(MOST_STRETCH * highest))))


def _kind_within(held_out: HeldOut) -> float:
    distances, group = held_out.details["kind_distance"], held_out.details["group"]
    named = ~np.isnan(distances)
    limit = threshold_for(HeldOut(distances[named], shares_of(group[named])), UNNAMED_SHARE, DEFAULT_KIND_WITHIN)
    return max(limit.value, LEAST_KIND_WITHIN)
