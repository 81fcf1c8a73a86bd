"""The fit of an inspection head: cross-validate, audit, learn from what is trusted, and measure on held-out parts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from handful.errors import InputError
from handful.heads.base import NO_CLASS, Array, Fit, HeldOut
from handful.heads.examples import Examples, shares_of, sort_key
from handful.heads.inspection.scoring import SHARPNESS, Scores, score
from handful.heads.inspection.trials import Parts, Trials
from handful.heads.patches import Frame, PatchHead, is_blank

SHARPNESSES = np.geomspace(2, 60, 25)  # tried for the kinds
DOUBTED_SHARE = 0.25  # of the good examples are set aside for the second look; no more than these can be flagged
FEWEST_PARTS = 5  # below this, the spread of the good scores is a guess
FLAG_AT = 2.25  # robust standard deviations of the log score; about one good part in forty gets there
LEAST_SPREAD = 0.2  # so that no part is flagged for less than 1.5 times the score of very even classmates
NORMAL_MAD = 0.6745  # the median absolute deviation of a standard normal variable
OTHER_PRODUCT = 3.0  # an example belongs to another product if it is so many times nearer to that


class InspectionHead(PatchHead):
    """Scores how far a frame's patches and its layout lie from those of good parts.

    Its fit has the details `x` and `y`, which give each example's worst spot. Its held-out scores are defect scores,
    with the details `defective`, `group`, `mark_scores` as in `Trials`, and `kind_distance`: that of a defect from the
    nearest kind, or NaN if the example is good or the only part of its kind. A turned copy is a test too.

    Args:
        good: (classes,) True for a class of good parts.
    """

    name = "inspection"
    default_threshold = 1.0  # The unknown score is in units of the limits.
    limits = ("pass_up_to", "fail_above", "kind_within")

    def __init__(self, spaces: tuple[int, ...], good: np.ndarray) -> None:
        super().__init__(spaces)
        self.good = good

    def fit(self, examples: Examples) -> Fit:
        parts, blank = Parts(examples, self.good), is_blank(examples.embeddings)
        if not (parts.is_good & ~blank).any():
            raise InputError("Every good example is blank: inspection needs pictures that show a good part.")
        trials = Trials(parts, ~blank)
        findings = audit(parts, trials)
        trusted = (findings.believed == examples.labels) & ~blank
        if (trusted != ~blank).any():
            trials = Trials(parts, trusted)
        sharpness, held_out = held_out_of(parts, trials, trusted)
        return Fit(
            trials.state() | {"kind_sharpness": np.asarray(sharpness)},
            findings.suspicion,
            findings.believed,
            findings.checked,
            details={"x": findings.spot[:, 0], "y": findings.spot[:, 1]},
            held_out=held_out,
        )

    def outputs(self) -> dict[str, list[int | str]]:
        return Scores([len(self.good)], [], [], [], [], ["rows", "columns"], [])._asdict()

    def score(self, state: Mapping[str, Array], queries: Frame) -> Scores:
        return score(state, len(self.good), queries)


def held_out_of(parts: Parts, trials: Trials, trusted: np.ndarray) -> tuple[float, HeldOut]:
    """The sharpness that suits the kinds, and the scores of the `trusted` examples. A flagged one sets no limit."""
    examples, rows = parts.examples, np.array([view.row for view in parts.views])
    # A label that the model proposed is no test of it, unless a person has seen the defect and confirmed it.
    is_test = trusted & (~examples.is_proposed | (examples.confirmed & ~parts.is_good))
    tests, defective, labels = is_test[rows] & trials.tested, ~parts.is_good[rows], examples.labels[rows]
    named = tests & defective & ~np.isnan(trials.cosines[np.arange(len(rows)), labels])
    kind_cosines = np.nan_to_num(np.where(parts.good, np.nan, trials.cosines[named]), nan=-np.inf)
    kind_distance = np.full(len(rows), np.nan)
    kind_distance[named] = 1 - kind_cosines.max(1)
    details = {"defective": defective, "group": examples.group_ids[rows], "kind_distance": kind_distance}
    details["mark_scores"] = np.where(defective[:, None], np.nan, trials.mark_scores())
    details = {name: values[tests] for name, values in details.items()}
    scores = trials.scores[tests].astype(np.float32).astype(np.float64)  # as the limits are
    return _kind_sharpness(kind_cosines, labels[named]), HeldOut(scores, shares_of(details["group"]), details)


def _kind_sharpness(cosines: np.ndarray, labels: np.ndarray) -> float:
    """The sharpness under which the held-out defects' kinds are likeliest, given their (defects, classes) cosines."""
    if not len(labels):
        return SHARPNESS / 2
    from scipy.special import log_softmax

    right = np.arange(len(labels)), labels
    return float(max(SHARPNESSES, key=lambda sharpness: log_softmax(sharpness * cosines, axis=1)[right].sum()))


# The audit finds the defective parts among the good examples, and good parts that are filed under another product.


@dataclass(frozen=True)
class Findings:
    """(examples,) arrays as in `handful.heads.Fit`, and `spot`: (examples, 2) x and y of the worst spot, or NaN."""

    suspicion: np.ndarray
    believed: np.ndarray
    checked: np.ndarray
    spot: np.ndarray


def audit(parts: Parts, first: Trials) -> Findings:
    """Judge the examples from the `first` trials, in which all that are not blank were used.

    A defective example is never flagged for looking good: it may be just the defect that would escape.
    """
    from scipy.special import expit

    examples, blank = parts.examples, is_blank(parts.examples.embeddings)
    good, trials, rows = parts.is_good & ~blank, _second_look(parts, ~blank, first), np.arange(len(examples))
    tested, product = trials.tested[rows], trials.product[rows]
    checked = tested & (len(np.unique(examples.group_ids[good & tested])) >= FEWEST_PARTS)
    deviation = _deviations(trials.scores[rows], good & tested) if checked.any() else np.zeros(len(examples))
    # A defective example is the more suspect the better it looks, and stays below a half.
    suspicion = np.where(good, expit(deviation - FLAG_AT), expit(-deviation) / 2) * checked
    doubted = _most_doubted(examples, deviation, good & checked)
    believed = np.where(doubted & (deviation > FLAG_AT), NO_CLASS, examples.labels)

    distances = 1 - trials.cosines[rows, np.stack([examples.labels, product])]
    misfiled = _most_doubted(examples, distances[0] - distances[1], good & checked)
    misfiled &= (distances[0] > OTHER_PRODUCT * distances[1]) & (believed != NO_CLASS)
    believed = np.where(misfiled, product, believed)

    suspicion = np.where(blank | misfiled, 1.0, suspicion)
    believed = np.where(examples.confirmed, examples.labels, np.where(blank, NO_CLASS, believed))
    suspicion = np.where(examples.confirmed, 0.0, suspicion)
    return Findings(suspicion, believed, checked | blank, trials.spot[rows])


def _second_look(parts: Parts, usable: np.ndarray, first: Trials) -> Trials:
    """Two parts with one defect vouch for each other, so score again without the examples that scored worst."""
    size = len(parts.examples)
    doubted = _most_doubted(parts.examples, first.scores[:size], parts.is_good & usable & first.tested[:size])
    return first.without(doubted) if doubted.any() else first


def _most_doubted(examples: Examples, scores: np.ndarray, among: np.ndarray) -> np.ndarray:
    """(examples,) True for the share of each class that scores highest. Confirmed examples are never doubted."""
    doubted, order = np.zeros(len(scores), bool), np.lexsort((sort_key(examples.embeddings), -scores))
    for label in np.unique(examples.labels[among]):
        rows = order[(among & (examples.labels == label))[order]]
        doubted[rows[: int(DOUBTED_SHARE * len(rows))]] = True
    return np.asarray(doubted & ~examples.confirmed)


def _deviations(scores: np.ndarray, good: np.ndarray) -> np.ndarray:
    centred = np.log(scores) - np.median(np.log(scores[good]))
    return np.asarray(centred / max(np.median(np.abs(centred[good])) / NORMAL_MAD, LEAST_SPREAD))
