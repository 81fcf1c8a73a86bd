"""Bursts, the shots of one object that bear one label, and how to audit them without one shot vouching for another.

A burst's *leaders* are the shots that are audited: its most typical shot, and any that look unlike it. Every other shot
follows its nearest leader, so a burst of like shots gets one verdict. Leaders are audited in *turns*, each with one
shot of every burst, so a head meets only tasks in which every example shows an object of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from handful.heads.centroid_audit import class_sums
from handful.heads.examples import number_by_appearance, shares_of, sort_key

ALIKE = 0.75  # a shot follows a leader within this share of the mean cosine distance between a class's objects
SAME = 1e-6  # a smaller distance is rounding
FEWEST_TURNS, MOST_TURNS = 4, 24  # the most leaders of a burst, in the largest tasks and in small ones
TURN_BUDGET = 4_000  # examples, summed over the turns of one audit


@dataclass(frozen=True)
class Bursts:
    """B bursts of E examples. An example with no other shot is a burst of one.

    Attributes:
        number: (E,) each example's burst.
        turns: (turns, B) the example that stands for each burst in each turn.
        leader: (E,) the example whose verdict each one shares, which may be itself.
    """

    number: np.ndarray
    turns: np.ndarray
    leader: np.ndarray

    @property
    def typical(self) -> np.ndarray:
        """(B,) the shot that is nearest to each burst's mean."""
        return self.turns[0]

    @property
    def shares(self) -> np.ndarray:
        """(E,) weights that sum to 1 in each burst."""
        return shares_of(self.number)

    def confirmed(self, confirmed: np.ndarray) -> np.ndarray:
        """(E,) True where the user vouches for the example or for a shot that shares its verdict."""
        return np.isin(self.leader, self.leader[confirmed])

    def audit_in_turns(self, audit: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """(E, ...) each example's leader's findings, given an audit from the (B,) rows of a turn to (B, ...)."""
        first = audit(self.typical)
        found = first[self.number]
        for rows in self.turns[1:]:
            new = rows != self.typical
            found[rows[new]] = audit(rows)[new]
        return found[self.leader]


def burst_numbers(group_ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(E,) numbers from 0 that are equal where both the object and the label are."""
    return number_by_appearance(number_by_appearance(group_ids) * (labels.max() + 1) + labels)


def find_bursts(units: np.ndarray, group_ids: np.ndarray, labels: np.ndarray) -> Bursts:
    """From (E, dimensions) unit vectors. The leaders do not depend on the order of the examples."""
    number = burst_numbers(group_ids, labels)
    sizes = np.bincount(number)
    if sizes.max() == 1:
        return Bursts(number, number[None], number)
    members = np.split(np.lexsort((sort_key(units), number)), np.cumsum(sizes)[:-1])
    typical = np.array([rows[_most_typical(units[rows])] for rows in members])
    reach = ALIKE * _distance_between_classmates(units[typical], labels[typical])
    most_turns = int(np.clip(TURN_BUDGET // len(sizes), FEWEST_TURNS, MOST_TURNS))
    turns, leader = np.tile(typical, (most_turns, 1)), typical[number]
    for burst in np.flatnonzero(sizes > 1):
        rows = members[burst]
        distances = 1 - units[rows] @ units[typical[burst]]
        for turn in range(1, most_turns):  # farthest-point sampling
            if distances.max() <= reach:
                break
            turns[turn, burst] = farthest = rows[distances.argmax()]
            to_farthest = np.where(rows == farthest, 0, 1 - units[rows] @ units[farthest])
            leader[rows[to_farthest < distances]] = farthest
            distances = np.minimum(distances, to_farthest)
    needed = 1 + (turns != typical).any(1).sum()
    return Bursts(number, turns[:needed], leader)


def _most_typical(units: np.ndarray) -> int:
    """The row nearest to the mean. Two rows are equally near, and rounding must not choose between them."""
    return 0 if len(units) <= 2 else int((units @ units.sum(0)).argmax())


def _distance_between_classmates(units: np.ndarray, labels: np.ndarray) -> float:
    """The mean cosine distance from a row to the others of its label; infinite if no row has any."""
    sizes = np.bincount(labels)
    others = class_sums(units, labels, np.ones(len(labels)), len(sizes))[labels] - units
    accompanied = sizes[labels] > 1
    if not accompanied.any():
        return np.inf
    cosines = (units * others).sum(1)[accompanied] / (sizes[labels][accompanied] - 1)
    return max(1 - cosines.mean(), SAME)
