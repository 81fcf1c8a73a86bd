"""The fit of an inspection head: cross-validate, audit, learn from what is trusted, and measure on held-out parts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from handful.errors import InputError
from handful.heads.base import NO_CLASS, Array, Fit, HeldOut
from handful.heads.examples import Examples, held_out_folds, shares_of
from handful.heads.inspection.learning import Parts, learn
from handful.heads.inspection.scoring import SHARPNESS, Scores, State, measure, score
from handful.heads.patches import Frame, PatchHead, is_blank

FOLDS = 5
DEFAULT_TYPICAL = 0.25  # the raw score of a good part, where none can be held out; rough surfaces give about this
SHARPNESSES = np.geomspace(2, 60, 25)  # tried for the kinds
DOUBTED_SHARE = 0.25  # of the good examples are set aside for the second look; no more than these can be flagged
FEWEST_PARTS = 5  # below this, the spread of the good scores is a guess
FLAG_AT = 2.25  # robust standard deviations of the log score; about one good part in forty gets there
CERTAIN_AT = 3.5  # and hardly any gets here (Iglewicz and Hoaglin 1993)
LEAST_SPREAD = 0.2  # so that no part is flagged for less than 1.5 times the score of very even classmates
NORMAL_MAD = 0.6745  # the median absolute deviation of a standard normal variable
OTHER_PRODUCT = 3.0  # an example belongs to another product if it is so many times nearer to that


class InspectionHead(PatchHead):
    """Scores how far a frame's patches lie from those of good parts.

    Its fit has the details `x` and `y`, which give each example's worst spot. Its held-out scores are defect scores,
    with the details `defective`, `group`, and `kind_distance`: that of a defect from the nearest kind, or NaN if the
    example is good or the only part of its kind.

    Args:
        good: (classes,) True for a class of good parts.
    """

    name = "inspection"
    default_threshold = 1.0  # The unknown score is in units of the limits.
    limits = ("pass_up_to", "kind_within")

    def __init__(self, spaces: tuple[int, ...], good: np.ndarray) -> None:
        super().__init__(spaces)
        self.good = good

    def fit(self, examples: Examples) -> Fit:
        parts, blank = Parts(examples, self.good), is_blank(examples.embeddings)
        if not (parts.is_good & ~blank).any():
            raise InputError("Every good example is blank: inspection needs pictures that show a good part.")
        trials = cross_validate(parts, ~blank)
        findings = audit(parts, trials)
        trusted = (findings.believed == examples.labels) & ~blank
        if (trusted != ~blank).any():
            trials = cross_validate(parts, trusted)
        state = learn(parts, trusted)
        # Without the good parts that score worst, the limit would fail more new ones than it promises.
        tests = (trusted | findings.may_be_good) & trials.tested & ~examples.is_proposed
        typical = trials.typical(trusted & parts.is_good)[state.products].astype(np.float32)
        named = tests & ~parts.is_good & ~np.isnan(trials.cosines[np.arange(len(examples)), examples.labels])
        state = replace(state, typical=typical, kind_sharpness=_kind_sharpness(parts, trials, named))

        kind_distance = np.full(len(examples), np.nan)
        kind_distance[named] = 1 - np.nanmax(trials.cosines[named][:, ~parts.good], axis=1, initial=-1)
        scores = trials.scores(trusted & parts.is_good)
        groups = examples.things[tests]
        details = {"defective": ~parts.is_good[tests], "group": groups, "kind_distance": kind_distance[tests]}
        return Fit(
            {name: np.asarray(value) for name, value in vars(state).items()},
            findings.suspicion,
            findings.believed,
            findings.checked,
            details={"x": findings.spot[:, 0], "y": findings.spot[:, 1]},
            held_out=HeldOut(scores[tests], shares_of(groups), details),
        )

    def outputs(self) -> dict[str, list[int | str]]:
        return Scores([len(self.good)], [], [], [], [], ["rows", "columns"])._asdict()

    def score(self, state: Mapping[str, Array], queries: Frame) -> Scores:
        learned: dict[str, Any] = {name: value for name, value in state.items() if name not in self.limits}
        learned["kind_sharpness"] = float(learned["kind_sharpness"])
        return score(State(**learned), len(self.good), queries, state["pass_up_to"], state["kind_within"])


def _kind_sharpness(parts: Parts, trials: Trials, named: np.ndarray) -> float:
    """The sharpness under which the held-out defects' kinds are likeliest."""
    from scipy.special import log_softmax

    if not named.any():
        return SHARPNESS / 2
    cosines = np.nan_to_num(np.where(parts.good, np.nan, trials.cosines[named]), nan=-np.inf)
    right = np.arange(len(cosines)), parts.examples.labels[named]
    return float(max(SHARPNESSES, key=lambda sharpness: log_softmax(sharpness * cosines, axis=1)[right].sum()))


# Cross-validation: each example is scored by a state that was learned without any shot of its part.


@dataclass(frozen=True)
class Trials:
    """One held-out measurement an example.

    Attributes:
        tested: (examples,) False where no other part could stand in. The other arrays mean nothing there.
        product: (examples,) the good class that it was compared with.
        worst, strangeness: (examples,) as in `Measured`, the first in raw units.
        spot: (examples, 2) x and y of the worst patch.
        cosines: (examples, classes) with each good class and each kind; NaN where the class was absent.
    """

    tested: np.ndarray
    product: np.ndarray
    worst: np.ndarray
    strangeness: np.ndarray
    spot: np.ndarray
    cosines: np.ndarray

    def typical(self, good: np.ndarray) -> np.ndarray:
        """(classes,) the median raw score of the `good` examples that were taken for each class, or else of all."""
        good = good & self.tested
        typical = np.full(self.cosines.shape[1], np.median(self.worst[good]) if good.any() else DEFAULT_TYPICAL)
        for product in np.unique(self.product[good]):
            typical[product] = np.median(self.worst[good & (self.product == product)])
        return typical

    def scores(self, good: np.ndarray) -> np.ndarray:
        """(examples,) defect scores, in units of the typical `good` example."""
        return np.maximum(self.worst / self.typical(good)[self.product], self.strangeness)


def cross_validate(parts: Parts, used: np.ndarray) -> Trials:
    """Measure every example, learning from the `used` ones of the other folds."""
    size = len(parts.examples)
    cosines = np.full((size, len(parts.good)), np.nan)
    trials = Trials(
        np.zeros(size, bool),
        np.full(size, NO_CLASS),
        np.ones(size),
        np.zeros(size),
        np.full((size, 2), np.nan),
        cosines,
    )
    everything = np.ones(size, bool)
    for rest, asked in held_out_folds(parts.examples, FOLDS, everything, used, without_classmates=~parts.is_good):
        if not (rest & used & parts.is_good).any():
            continue
        state = learn(parts, rest & used)
        for row in np.flatnonzero(asked).tolist():
            patches, places = parts.patches(row)
            found = measure(state, parts.examples.embeddings[row], patches)
            trials.tested[row], trials.product[row] = True, state.products[found.product_cosines.argmax()]
            trials.worst[row], trials.strangeness[row] = found.worst, found.strangeness
            trials.spot[row] = places[found.patch_scores.argmax()]
            cosines[row, state.products] = found.product_cosines
            cosines[row, state.kinds] = state.prototypes @ found.odd_content
    return trials


# The audit finds the defective parts among the good examples, and good parts that are filed under another product.


@dataclass(frozen=True)
class Findings:
    """(examples,) arrays as in `handful.heads.Fit`, and more.

    Attributes:
        spot: (examples, 2) x and y of each one's worst spot, or NaN.
        may_be_good: True where a flagged example could still be an unusual good part.
    """

    suspicion: np.ndarray
    believed: np.ndarray
    checked: np.ndarray
    spot: np.ndarray
    may_be_good: np.ndarray


def audit(parts: Parts, first: Trials) -> Findings:
    """Judge the examples from a `first` cross-validation on all that are not blank.

    A defective example is never flagged for looking good: it may be just the defect that would escape.
    """
    from scipy.special import expit

    examples, blank = parts.examples, is_blank(parts.examples.embeddings)
    good, trials = parts.is_good & ~blank, _second_look(parts, ~blank, first)
    checked = trials.tested & (len(np.unique(examples.things[good & trials.tested])) >= FEWEST_PARTS)
    deviation = _deviations(trials, good) if checked.any() else np.zeros(len(examples))
    # A defective example is the more suspect the better it looks, and stays below a half.
    suspicion = np.where(good, expit(deviation - FLAG_AT), expit(-deviation) / 2) * checked
    doubted = _most_doubted(parts, deviation, good & checked)
    believed = np.where(doubted & (deviation > FLAG_AT), NO_CLASS, examples.labels)

    distances = 1 - trials.cosines[np.arange(len(examples)), np.stack([examples.labels, trials.product])]
    misfiled = _most_doubted(parts, distances[0] - distances[1], good & checked)
    misfiled &= (distances[0] > OTHER_PRODUCT * distances[1]) & (believed != NO_CLASS)
    believed = np.where(misfiled, trials.product, believed)

    suspicion = np.where(blank | misfiled, 1.0, suspicion)
    believed = np.where(examples.confirmed, examples.labels, np.where(blank, NO_CLASS, believed))
    suspicion = np.where(examples.confirmed, 0.0, suspicion)
    may_be_good = good & (believed == NO_CLASS) & (deviation <= CERTAIN_AT)
    return Findings(suspicion, believed, checked | blank, trials.spot, may_be_good)


def _second_look(parts: Parts, usable: np.ndarray, first: Trials) -> Trials:
    """Two parts with one defect vouch for each other, so score again without the examples that scored worst."""
    good = parts.is_good & usable
    doubted = _most_doubted(parts, first.scores(good), good & first.tested)
    return cross_validate(parts, usable & ~doubted) if doubted.any() else first


def _most_doubted(parts: Parts, scores: np.ndarray, among: np.ndarray) -> np.ndarray:
    """(examples,) True for the share of each class that scores highest. Confirmed examples are never doubted."""
    doubted = np.zeros(len(scores), bool)
    for rows in parts.by_class(among).values():
        doubted[rows[np.argsort(-scores[rows])[: int(DOUBTED_SHARE * len(rows))]]] = True
    return doubted & ~parts.examples.confirmed


def _deviations(trials: Trials, good: np.ndarray) -> np.ndarray:
    logs = np.log(trials.scores(good))
    centred = logs - np.median(logs[good & trials.tested])
    return centred / max(np.median(np.abs(centred[good & trials.tested])) / NORMAL_MAD, LEAST_SPREAD)
