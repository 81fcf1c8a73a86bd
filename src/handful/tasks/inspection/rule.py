"""The limits on the defect score that the asked rates give. Each part counts once, however many shots it has."""

from __future__ import annotations

import json
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self, cast

import numpy as np

from handful.errors import InputError
from handful.heads.base import Array, HeldOut
from handful.heads.examples import shares_of
from handful.model.model import Model
from handful.model.options import DEFAULT_ESCAPE_RATE, FitOptions, asked_rate, label_texts
from handful.model.rule import Outputs, Prediction, Rule

DEFAULT_PASS, DEFAULT_FAIL = 1.5, 2.5  # where no good part can be held out
HIGHEST_LIMIT = 100.0  # below the score of a blank frame
MOST_STRETCH = 1.5  # a limit that is extrapolated stays within so many times the worst good score
DEFAULT_KIND_WITHIN = 0.5  # of cosine distance, where no kind has two parts
LEAST_KIND_WITHIN = 0.2
UNNAMED_SHARE = 0.1  # of the defects of known kinds may be called unknown
JUST_BELOW = 1 - 1e-6  # a defect that sets the limit must not pass it
ROUNDING = 1e-9


class Decision(StrEnum):
    """What becomes of an inspected part. The export numbers them from 0, in this order."""

    PASS = "pass"
    FAIL = "fail"
    REVIEW = "review"


@dataclass(frozen=True)
class InspectedPart(Prediction):
    """A prediction with a decision. The label is a good class if the part passes, and otherwise a kind of defect.

    Attributes:
        decision: "pass", "fail" or "review". An unreadable image is for review.
        defect_score: 1 for a typical good part; it grows with doubt.
        x, y: The worst spot, as shares of the upright frame's width and height.
    """

    decision: Decision = Decision.REVIEW
    defect_score: float | None = None
    x: float | None = None
    y: float | None = None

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
    """

    pass_up_to: float
    fail_above: float
    kind_within: float
    escape_rate: float | None

    @classmethod
    def calibrate(cls, held_out: HeldOut, options: FitOptions, default_threshold: float) -> Self:
        """The limits are float32 numbers, so that the export compares as Python does.

        The pass limit is never above what the good parts need, even if the defective examples would allow it: a kind
        that was never shown may be fainter than they are.
        """
        false_reject_rate, escape_rate = asked_rate(options), asked_escape_rate(options)
        (good, good_parts), (bad, bad_parts) = side_of(held_out, False), side_of(held_out, True)
        pass_up_to, fail_above, rejected, escaped = DEFAULT_PASS, DEFAULT_FAIL, None, None
        if len(good):
            pass_up_to = fail_above = exceeded_by(false_reject_rate, good, good_parts)
            rejected = _promised(false_reject_rate, good_parts)
            if rejected > false_reject_rate:
                fail_above = _beyond(false_reject_rate, good, good_parts)
        if len(bad):
            pass_up_to = min(pass_up_to, -exceeded_by(escape_rate, -bad, bad_parts) * JUST_BELOW)
            escaped = _promised(escape_rate, bad_parts)
        kind_distance, group = held_out.details["kind_distance"], held_out.details["group"]
        named, kind_within = ~np.isnan(kind_distance), DEFAULT_KIND_WITHIN
        if named.any():
            kind_within = exceeded_by(UNNAMED_SHARE, kind_distance[named], group[named])
        limits = np.array([pass_up_to, fail_above, max(kind_within, LEAST_KIND_WITHIN)], np.float32)
        limits = limits.clip(max=HIGHEST_LIMIT)
        return cls(default_threshold, rejected, float(limits[0]), float(limits[1]), float(limits[2]), escaped)

    def with_threshold(self, value: float, held_out: HeldOut) -> Self:
        raise InputError("An inspection model's limits follow from its rates: set false_reject_rate and escape_rate.")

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

    def columns(self, outputs: Outputs) -> dict[str, Any]:
        decision = list(Decision)[int(self.decide(outputs)["decision"])]
        return {"decision": decision} | {name: float(outputs[name]) for name in ("defect_score", "x", "y")}

    def metadata(self) -> dict[str, str]:
        limits = {"pass_up_to": repr(self.pass_up_to), "fail_above": repr(self.fail_above)}
        return super().metadata() | {"decisions": json.dumps(list(Decision))} | limits


def rule_of(model: Model) -> InspectionRule:
    return cast(InspectionRule, model.rule)


def is_good(labels: np.ndarray, options: FitOptions) -> np.ndarray:
    """True where the label is that of a class of good parts."""
    return np.isin(label_texts(labels.tolist()), label_texts(options.good))


def asked_escape_rate(options: FitOptions) -> float:
    return DEFAULT_ESCAPE_RATE if options.escape_rate is None else float(options.escape_rate)


def side_of(held_out: HeldOut, defective: bool) -> tuple[np.ndarray, np.ndarray]:
    """The held-out scores and the groups of the good or of the defective examples."""
    chosen = held_out.details["defective"].astype(bool) == defective
    return held_out.scores[chosen], held_out.details["group"][chosen]


def parts_needed(rate: float) -> float:
    """The fewest parts that can promise a rate: a new part is the most extreme of n + 1 once in n + 1 times."""
    return float(np.ceil(1 / rate - 1 - ROUNDING)) if rate else np.inf


def _promised(rate: float, group: np.ndarray) -> float:
    parts = len(np.unique(group))
    return rate if parts >= parts_needed(rate) else 1 / (parts + 1)


def exceeded_by(rate: float, scores: np.ndarray, group: np.ndarray) -> float:
    """The value that this share of new parts exceed on average, at most the highest score.

    The k-th lowest of n parts lies above k / (n + 1) of all parts. A part's shots share its rank between them.
    """
    order = np.argsort(scores)
    weights = shares_of(group)[order]
    ranks = np.cumsum(weights) + (1 - weights) / 2
    return float(np.interp((1 - rate) * (weights.sum() + 1), ranks, scores[order]))


def _beyond(rate: float, scores: np.ndarray, group: np.ndarray) -> float:
    """For a rate that so few parts cannot show: Student's prediction bound, as if the scores were log-normal."""
    from scipy.special import stdtrit

    parts, logs, highest = len(np.unique(group)), np.log(scores), float(scores.max())
    if parts < 2 or rate == 0:
        return MOST_STRETCH * highest
    mean = np.average(logs, weights=shares_of(group))
    variance = np.average((logs - mean) ** 2, weights=shares_of(group)) * (parts + 1) / (parts - 1)
    bound = mean + stdtrit(parts - 1, 1 - rate) * np.sqrt(variance)
    return float(np.exp(np.clip(bound, np.log(highest), np.log(MOST_STRETCH * highest))))
