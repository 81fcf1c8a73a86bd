"""A rule turns held-out scores and the asked rates into limits, and a sample's scores into its prediction."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import Any, ClassVar, Self

import numpy as np

from handful.heads.base import Array, HeldOut
from handful.heads.threshold import threshold_for
from handful.model.options import FitOptions, asked_rate

Outputs = Mapping[str, Array]
"""A head's results for one sample, by name. `probabilities` (classes,) and `unknown_score` are always among them."""


class Status(StrEnum):
    KNOWN = "known"
    UNKNOWN = "unknown"
    ERROR = "error"
    EMPTY = "empty"  # a frame in which no object was found


@dataclass(frozen=True)
class Prediction:
    """The answer for one input. Its fields are the columns of `handful predict`.

    Attributes:
        path: The path as given, or None for an input in memory.
        status: "known", "unknown" or "error".
        label: The class if the status is "known"; otherwise None.
        closest: The best known class, even for an unknown image.
        confidence: The chance that `closest` is right if the image is of a known class.
        unknown_score: Grows with doubt that the image is of any known class.
        error: Why the image has no scores: it cannot be read, or its values lie far outside the model's scale.

    Example:
        >>> answer = model.classify(["new.jpg"])[0]
        >>> print(answer.label or f"unknown, but closest to {answer.closest}")
    """

    path: str | None
    status: Status
    label: Any = None
    closest: Any = None
    confidence: float | None = None
    unknown_score: float | None = None
    error: str | None = None

    outputs: ClassVar[Outputs] = {}
    """All that the head gave for this input, so that nothing scores it again. It is no column, and so no field."""

    @classmethod
    def columns(cls) -> tuple[str, ...]:
        return tuple(column.name for column in fields(cls))

    def keeping(self, outputs: Outputs) -> Self:
        object.__setattr__(self, "outputs", outputs)
        return self


@dataclass(frozen=True)
class Rule:
    """Calls an input unknown if its unknown score is above a limit. A task's own rule adds limits and decisions.

    The model file stores the fields, so they are plain numbers.

    Attributes:
        false_reject_rate: The share of good inputs that is expected to be rejected, or None if nothing could be held
            out. It is above the rate that was asked for when there are too few examples to support that.
    """

    unknown_above: float
    false_reject_rate: float | None

    @classmethod
    def calibrate(cls, held_out: HeldOut, options: FitOptions, default_threshold: float) -> Self:
        """The limits that give the rates in `options`."""
        threshold = threshold_for(held_out, asked_rate(options), default_threshold)
        return cls(threshold.value, threshold.rate)

    def with_threshold(self, value: float, held_out: HeldOut) -> Self:
        """The rule with a threshold that was chosen by hand, and with the rate that the held-out scores expect."""
        scores, weights = held_out.scores, held_out.weights
        rate = float((weights[scores > value].sum() + 1) / (weights.sum() + 1)) if weights.sum() else None
        return replace(self, unknown_above=value, false_reject_rate=rate)

    def is_unknown(self, unknown_score: Array) -> Array:
        return unknown_score > self.unknown_above

    def decide(self, outputs: Outputs) -> dict[str, Array]:
        """Further decisions by name, as int64 numbers. This is plain arithmetic, which the export traces."""
        return {}

    def columns(self, outputs: Outputs) -> dict[str, Any]:
        """The values of the fields that the task's prediction has beyond those of `Prediction`."""
        return {}

    def metadata(self) -> dict[str, str]:
        """What an exported file says of its limits."""
        return {"threshold": repr(self.unknown_above)}

    def limits(self, names: list[str]) -> dict[str, np.ndarray]:
        """Those of its fields that are among a scoring graph's inputs."""
        return {name: np.asarray(value, np.float32) for name, value in vars(self).items() if name in names}
