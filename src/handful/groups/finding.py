"""Which examples are shots of one thing, when nobody has said."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from handful.groups.looks import ENOUGH_PLACES, compare_candidates
from handful.groups.signatures import records_of
from handful.groups.sittings import beyond_settings, connected
from handful.groups.timing import bursts, quick_successions
from handful.groups.viewpoints import likely_links, lookalikes, viewpoints_vary
from handful.heads.spaces import unit

UNSURE_SHARE = 0.2  # of the images must be in doubt before the user is troubled with it
GUESSED = "some shots differ too much to be sure that they show one thing"
ONE_SETTING = "many photos match much of their class, and were taken for different things in one setting"
NO_PAUSES = "many photos were taken seconds apart, with no pauses to tell one thing from the next"
VERY_ALIKE = "many photos look very alike, but their details do not match"


@dataclass(frozen=True)
class Grouping:
    """The groups that were found.

    Attributes:
        group: (examples,) numbers from 0, equal for shots of one thing. No number depends on the examples' order.
        by_time: How many examples their capture time joined to another.
        by_looks: How many examples their looks joined to another.
        doubt: Why the groups may be wrong, as a clause for the user, or "".
    """

    group: np.ndarray
    by_time: int = 0
    by_looks: int = 0
    doubt: str = ""

    @property
    def unsure(self) -> bool:
        return bool(self.doubt)


def find_groups(embeddings: np.ndarray, labels: np.ndarray, signatures: np.ndarray) -> Grouping:
    """Group by capture time and by looks. A group may hold several labels.

    Args:
        embeddings: (examples, dimensions), from any encoder. They choose which pairs to compare.
        labels: (examples,). They keep a whole sitting from being taken for one thing.
        signatures: uint8 (examples, SIGNATURE_BYTES). An example whose row is all zeros stays alone.
    """
    if not len(labels):
        return Grouping(np.zeros(0, int))
    classes = np.unique(labels, return_inverse=True)[1]
    keys = [(signatures[row].tobytes(), embeddings[row].tobytes(), classes[row]) for row in range(len(labels))]
    order = np.array(sorted(range(len(labels)), key=keys.__getitem__))  # ties then break alike in any given order
    found = _find(unit(embeddings[order].astype(np.float32)), classes[order], signatures[order])
    return replace(found, group=found.group[np.argsort(order)])


def _find(units: np.ndarray, labels: np.ndarray, signatures: np.ndarray) -> Grouping:
    count, records = len(labels), records_of(signatures)
    in_time = [pair for burst in bursts(records, units, labels) for pair in pairwise(burst.tolist())]
    compared = compare_candidates(units, signatures)
    matching = [link for link in compared if link.match.places >= ENOUGH_PLACES]
    proven = beyond_settings(matching, units, labels, signatures)
    in_looks = [link.pair for link in proven]
    group = connected(count, in_time + in_looks)

    guessed = []
    if viewpoints_vary(proven, count):
        guessed = [link.pair for link in likely_links(compared, group, units, labels)]
        group = connected(count, in_time + in_looks + guessed)

    left_apart = {
        ONE_SETTING: [link.pair for link in matching],
        NO_PAUSES: quick_successions(records, labels),
        VERY_ALIKE: lookalikes(compared, group, units, labels),
    }
    doubts = {doubt: [(a, b) for a, b in pairs if group[a] != group[b]] for doubt, pairs in left_apart.items()}
    doubts[GUESSED] = guessed
    doubt = next((doubt for doubt, pairs in doubts.items() if _rows_in(pairs) > UNSURE_SHARE * count), "")
    return Grouping(group, _rows_in(in_time), _rows_in(in_looks + guessed), doubt)


def _rows_in(pairs: list[tuple[int, int]]) -> int:
    return len({row for pair in pairs for row in pair})
