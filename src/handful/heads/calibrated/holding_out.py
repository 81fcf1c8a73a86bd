"""Scores the likely members of each class as if they were no examples, for the unknown threshold."""

import math

import numpy as np

from handful.heads.base import HeldOut
from handful.heads.calibrated.layers import Layers
from handful.heads.calibrated.members import Members
from handful.heads.calibrated.scorer import answer
from handful.heads.centroid_audit import class_sums
from handful.heads.examples import number_by_appearance, shares_of
from handful.heads.parallel import side_by_side

LIKELY = 0.5  # an example is held out if it is more likely than not to be a member, and to have a classmate
LEAVE_ONE_OUT = 64  # examples; more are held out in folds, since each summary costs a matrix inverse
FOLDS = 10
ENOUGH_HELD_OUT = 1_500  # scores, which put a 5% rate within about a point
HANDICAP = 0.2  # in log odds, measured on validation classes; it fades beyond `HANDICAP_SIZE` examples a class
HANDICAP_SIZE = 10


def hold_out(layers: Layers, members: Members) -> HeldOut:
    """All shots of an object are held out together, and count once between them. The audit is not repeated.

    The rows of the result are those of `members`.
    """
    asked, group_ids = _worth_asking(members), members.together
    if not len(asked):
        return HeldOut(np.empty(0), np.empty(0), rows=asked)
    if len(group_ids) <= LEAVE_ONE_OUT:
        scores = _unknown_scores(layers, members, asked[:, None], group_ids != group_ids[asked, None])[:, 0]
    else:
        folds = _folds(asked, group_ids)

        def score_fold(rows: np.ndarray) -> np.ndarray:
            return _unknown_scores(layers, members, rows, ~np.isin(group_ids, group_ids[rows]))

        scores, asked = np.concatenate(side_by_side(score_fold, folds)), np.concatenate(folds)
    weights = members.belief[asked].sum(1) * shares_of(group_ids[asked])
    return HeldOut(scores, weights, {"group": group_ids[asked]}, asked)


def _worth_asking(members: Members) -> np.ndarray:
    """The likely members that a person labelled and that have a classmate among other objects, class by class."""
    belief, group_ids = members.belief, members.together
    shown = belief.argmax(1)
    by_group = class_sums(belief, group_ids, members.bursts.shares, group_ids.max() + 1)  # (objects, C)
    classmates = by_group.sum(0)[shown] - by_group[group_ids, shown]
    asked = np.flatnonzero((belief.sum(1) > LIKELY) & (classmates > LIKELY) & ~members.proposed)
    return asked[np.argsort(shown[asked], kind="stable")]


def _folds(asked: np.ndarray, group_ids: np.ndarray) -> list[np.ndarray]:
    """The rows dealt out by object, in as many folds as give `ENOUGH_HELD_OUT` objects."""
    number = number_by_appearance(group_ids[asked])
    n_groups = number.max() + 1
    count = min(n_groups, max(FOLDS, n_groups // ENOUGH_HELD_OUT))
    needed = math.ceil(ENOUGH_HELD_OUT / (n_groups // count))
    return [asked[number % count == fold] for fold in range(min(count, needed))]


def _unknown_scores(layers: Layers, members: Members, rows: np.ndarray, present: np.ndarray) -> np.ndarray:
    """The scores of `rows` (held out,) against those that are `present` (E,). Both may have a leading axis of folds.

    Such a row lacks a classmate that a real query has, and so looks stranger. That handicap is taken off.
    """
    scores = answer(layers, members.summary(present), members.coordinates[rows], np.zeros((*rows.shape, 1)))[1]
    class_size = members.belief[members.bursts.typical].sum(0).mean()
    handicap = HANDICAP * min(1, HANDICAP_SIZE / class_size)
    return scores / (scores + (1 - scores) * np.exp(handicap))
