"""From a frame's candidates to its objects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from handful.features.pyramid import frame_of
from handful.features.samples import Features
from handful.heads import HeldOut
from handful.heads.threshold import threshold_for
from handful.model.model import Model
from handful.model.options import FitOptions, asked_rate
from handful.model.rule import Outputs, Prediction, Rule, Status
from handful.model.scorer import GraphScorer

EVIDENCE = 3  # the most objects by which two readings of a frame are compared


@dataclass(frozen=True)
class Detection(Prediction):
    """One object. A frame without any has one record of the status "empty", and an unreadable one of "error".

    Attributes:
        x0: With `y0`, `x1` and `y1`, the box in pixels of the upright frame.
        object_score: From 0 to 1, growing with the belief that the box fits an object. It is no probability.
    """

    x0: float | None = None
    y0: float | None = None
    x1: float | None = None
    y1: float | None = None
    object_score: float | None = None


@dataclass(frozen=True)
class DetectionRule(Rule):
    """A candidate is an object from `min_score` up. The limit on the unknown score applies to each object."""

    min_score: float

    @classmethod
    def calibrate(cls, held_out: HeldOut, options: FitOptions, default_threshold: float) -> Self:
        threshold = threshold_for(held_out, asked_rate(options), default_threshold)
        return cls(threshold.value, threshold.rate, float(held_out.details["min_score"][0]))

    def metadata(self) -> dict[str, str]:
        return super().metadata() | {"min_score": repr(self.min_score)}


def rule_of(model: Model) -> DetectionRule:
    assert isinstance(model.rule, DetectionRule)
    return model.rule


def with_min_score(model: Model, min_score: float) -> Model:
    return replace(model, rule=replace(rule_of(model), min_score=float(min_score)))


def candidates_in(model: Model, features: Features) -> Outputs:
    """The head's outputs with boxes in pixels, and the frame's `size`.

    Of two readings at different scales, the one counts in which the best objects are found more surely.
    """
    assert isinstance(model.scorer, GraphScorer)
    frame = frame_of(features.tokens)
    readings = [
        model.scorer.run({f"level_{number}": tokens for number, tokens in enumerate(levels)})
        for levels in frame.views.values()
    ]
    found = max(readings, key=lambda outputs: outputs["object_score"][:EVIDENCE].sum())
    return {**found, "boxes": found["boxes"] * np.tile(frame.size, 2), "size": frame.size}


def objects_in(model: Model, path: str | None, outputs: Outputs, most: int | None = None) -> Sequence[Detection]:
    """Those of the candidates that the rule accepts, the surest first."""
    rule, classes, found = rule_of(model), model.classes.tolist(), []
    for row in np.flatnonzero(np.asarray(outputs["object_score"]) >= rule.min_score)[:most]:
        probabilities, unknown_score = np.asarray(outputs["probabilities"][row]), float(outputs["unknown_score"][row])
        closest = classes[probabilities.argmax()]
        status, label = (Status.UNKNOWN, None) if rule.is_unknown(unknown_score) else (Status.KNOWN, closest)
        x0, y0, x1, y1 = (round(float(corner), 1) for corner in outputs["boxes"][row])
        answer = path, status, label, closest, float(probabilities.max()), unknown_score, None
        found.append(Detection(*answer, x0, y0, x1, y1, float(outputs["object_score"][row])))
    return found
