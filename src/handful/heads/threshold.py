"""The unknown threshold that a false-reject rate asks for."""

from dataclasses import dataclass

import numpy as np

from handful.heads.base import HeldOut

ROUNDING = 1e-9  # a rank that is a whole number but for rounding must not move up by one


@dataclass(frozen=True)
class Threshold:
    """A query whose unknown score is above `value` is unknown.

    Attributes:
        rate: The share of good images that this is expected to reject, or None if it is uncalibrated. It is above
            the rate that was asked for when there are too few examples to support that.
    """

    value: float
    rate: float | None


def threshold_for(held_out: HeldOut, false_reject_rate: float, default: float) -> Threshold:
    """The conformal quantile: the held-out score at weighted rank (1 - rate) * (total + 1), at most the highest."""
    total = float(held_out.weights.sum())
    if total <= 0:
        return Threshold(default, None)
    order = np.argsort(held_out.scores)
    ranks = np.cumsum(held_out.weights[order])
    wanted = (1 - false_reject_rate) * (total + 1) - ROUNDING
    index = min(int(np.searchsorted(ranks, wanted)), len(order) - 1)
    return Threshold(float(held_out.scores[order[index]]), max(false_reject_rate, 1 / (total + 1)))


def least_rejecting_rate(held_out: HeldOut, scores: np.ndarray, default: float) -> np.ndarray:
    """For each score, the least rate whose `threshold_for` lies below it: its conformal p-value, or 0 or infinity."""
    total = float(held_out.weights.sum())
    if total <= 0:
        rates = np.where(scores > default, 0.0, np.inf)
    else:
        order = np.argsort(held_out.scores)
        between = 1 - (np.cumsum(held_out.weights[order])[:-1] + ROUNDING) / (total + 1)
        rates = np.r_[np.inf, between, 0.0][np.searchsorted(held_out.scores[order], scores)]
    return np.where(np.isnan(scores), np.nan, rates)
