"""Which examples are shots of one object, when nobody has said.

Examples are joined on three kinds of evidence, in this order:

1. Capture times. A burst is a group, and no later step joins photos that one camera took far apart.
2. Keypoints that match under one transform. Different objects match too when they share a setting: a background, a
   printed label, a symmetric shape or a production line. An image that matches most of its neighbours in that way is
   joined only by a match that is far better than those.
3. Unusually near embeddings, as far as the photographer seems to have moved about between shots.

A match is judged by the pair and its neighbours alone, and embeddings gain their weight gradually. No switch acts on
the whole set at once, so a few photos more or fewer change little.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median_low

import numpy as np

from handful.groups.comparisons import Comparisons
from handful.groups.matching import ENOUGH_INLIERS, Match, by_embedding, by_keypoints
from handful.groups.signatures import records_of
from handful.groups.timing import bursts, joined_periods, periods_of, quick_successions, too_far_apart
from handful.heads.spaces import unit

PATIENCE = 2  # an image's search of a shortlist ends when this many candidates have brought nothing
SPARE_COMPARISONS = 600  # shared out as further patience, which a small set can afford

# Distances between embeddings are cosine distances, as a share of what is usual between the objects of a class.
SAMPLE = 256  # examples of a class, from which that is taken

NEIGHBOURS = (3, 11)  # the fewest and the most that show an image's setting; within these, as many as it has classmates
TIMES_THE_SETTING = 2.5  # a match counts if its repeatability is so many times the setting's,
CERTAIN, CERTAIN_DISTANCE = 0.7, 0.5  # or if it reaches this repeatability within this distance

NARROW = 2 * ENOUGH_INLIERS  # a match with fewer inliers was only just found
NARROW_SHARES = (0.025, 0.06)  # of the images; from the first to the second, embeddings go from no weight to full
SMALL_SET = 80  # a smaller set counts as this large, so that one or two narrow matches mean little
GUESSES = 8  # an image's nearest neighbours, which its embedding may join it to
NEAR, NEAR_WITH_WEAK_MATCH, VERY_NEAR = 0.8, 1.2, 0.35
USUAL = 1 / 3  # the quantile of a class's distances for these three; wrong labels would raise the median
USUAL_RANK = 5  # in a large class it is lowered to about this neighbour's, or its kinds would pass for objects

UNSURE_SHARE = 0.2  # of the images must be in doubt before the user is troubled with it
GUESSED = "some photos were taken for repeat shots only because they look very alike"
ONE_SETTING = "many photos share a fixed camera, a background or a shape, so repeat shots may be missed"
NO_PAUSES = "many photos were taken seconds apart with no pause between objects, so repeat shots may be missed"
VERY_ALIKE = "many photos look very alike but differ in their details, so repeat shots may be missed"

Pair = tuple[int, int]


@dataclass(frozen=True)
class Grouping:
    """The groups that were found.

    Attributes:
        group: (examples,) numbers from 0, equal for shots of one object. No number depends on the examples' order.
        by_time: How many examples their capture time joined to another.
        by_appearance: How many examples their appearance joined to another.
        doubt: Why the groups may be wrong, as a clause for the user, or "".
        comparisons: For each example, bytes that spare a later search the comparisons of this one. Empty if there
            was no search.
    """

    group: np.ndarray
    by_time: int = 0
    by_appearance: int = 0
    doubt: str = ""
    comparisons: Sequence[bytes | None] = ()


def find_groups(
    embeddings: np.ndarray, labels: np.ndarray, signatures: np.ndarray, comparisons: Sequence[bytes | None] = ()
) -> Grouping:
    """Group by capture time and by appearance. A group may hold several labels.

    Args:
        embeddings: (examples, dimensions), from any encoder.
        labels: (examples,). They show how much the different objects of a class differ.
        signatures: uint8 (examples, SIGNATURE_BYTES). An example whose row is all zeros stays alone.
        comparisons: For each example, what an earlier `Grouping` has for it, or None. They only save time.
    """
    if not len(labels):
        return Grouping(np.zeros(0, int))
    classes = np.unique(labels, return_inverse=True)[1]
    keys = [(signatures[row].tobytes(), embeddings[row].tobytes(), classes[row]) for row in range(len(labels))]
    order = np.array(sorted(range(len(labels)), key=keys.__getitem__))  # ties then break alike in any given order
    kept = [comparisons[row] if comparisons else None for row in order]
    compared = Comparisons([keys[row][0] for row in order], kept)
    found = _Search(unit(embeddings[order].astype(np.float32)), classes[order], signatures[order], compared).run()
    places, to_keep = np.argsort(order), compared.to_keep()
    return replace(found, group=found.group[places], comparisons=[to_keep[place] for place in places])


def patience_for(images: int) -> int:
    return PATIENCE + SPARE_COMPARISONS // max(images, 1)


class _Search:
    """The groups found so far, and the steps that join them."""

    def __init__(self, units: np.ndarray, labels: np.ndarray, signatures: np.ndarray, compared: Comparisons) -> None:
        self.units, self.labels, self.count = units, labels, len(labels)
        self.records, self.compared = records_of(signatures), compared
        self.class_sizes = np.bincount(labels)
        self.shortlist = by_embedding(units, units)
        self.groups = list(range(self.count))  # for each example, the row that stands for its group
        self.members = [[row] for row in range(self.count)]  # of each group, at that row
        self.periods = periods_of(self.records)  # likewise
        self.settings: dict[int, float] = {}
        # A class that is much tighter than the others may well be a single object, so it is judged by theirs.
        spreads = self._class_distances(np.arange(self.count), np.full(len(self.class_sizes), 0.5))
        self.spreads = np.maximum(spreads, np.median(spreads))

    def run(self) -> Grouping:
        by_time = [pair for burst in bursts(self.records, self.units, self.labels) for pair in pairwise(burst.tolist())]
        for pair in by_time:
            self._join(pair)
        matched, refused = self._join_matches()
        quantiles = np.minimum(USUAL, USUAL_RANK / self.class_sizes)
        usual = self._class_distances(self._numbers(), quantiles)[self.labels]
        distances = self._near_classmates(usual)
        guessed = self._join_lookalikes(distances, usual, self._weight_of_embeddings(matched))
        doubts = {
            ONE_SETTING: self._left_apart(refused),
            NO_PAUSES: self._left_apart(quick_successions(self.records, self.labels)),
            VERY_ALIKE: self._left_apart([pair for pair, distance in distances.items() if distance < VERY_NEAR]),
            GUESSED: guessed,
        }
        doubt = next((doubt for doubt, pairs in doubts.items() if _rows_in(pairs) > UNSURE_SHARE * self.count), "")
        return Grouping(self._numbers(), _rows_in(by_time), _rows_in(matched + guessed), doubt)

    def _join_matches(self) -> tuple[list[Pair], list[Pair]]:
        """Returns the pairs that were joined, and those that match only through their setting.

        Each image tries its candidates in turn, until its patience ends. Pairs that are already in one group are
        skipped, so a long video costs no more a frame than single photos do.
        """
        matched, refused = [], []
        for shortlist in (by_keypoints(self.records), self.shortlist):
            patience = [patience_for(self.count)] * self.count
            for image, candidate in shortlist.tolist():
                pair = image, candidate
                if not (patience[image] and self._may_join(pair)):
                    continue
                found = self._match(pair)
                if self._may_join(pair, found.still):
                    if found.shows_one_object and self._beyond_setting(pair, found):
                        self._join(pair)
                        matched.append(pair)
                        continue
                    if found.inliers >= ENOUGH_INLIERS:
                        refused.append(pair)
                patience[image] -= 1
        return matched, refused

    def _beyond_setting(self, pair: Pair, found: Match) -> bool:
        spread = self.spreads[self.labels[list(pair)]].min()
        if found.repeatability >= CERTAIN and self._distance(pair) <= CERTAIN_DISTANCE * spread:
            return True
        return found.repeatability >= TIMES_THE_SETTING * max(map(self._setting, pair))

    def _setting(self, image: int) -> float:
        """The repeatability that the image's setting gives it with most of its neighbours, or 0 if it has none."""
        if image not in self.settings:
            count = np.clip(self.class_sizes[self.labels[image]] - 1, *NEIGHBOURS)
            neighbours = [row for row in self.shortlist[image :: self.count, 1].tolist() if row != image][:count]
            shared: list[float] = []
            for row in reversed(neighbours):  # the farthest are the likeliest to settle it
                found = self._match((image, row))
                shared.append(found.repeatability * found.may_be_a_setting)
                if shared.count(0) >= len(neighbours) / 2:
                    break
            self.settings[image] = median_low(shared) if len(neighbours) > 1 else 0.0
        return self.settings[image]

    def _weight_of_embeddings(self, matched: list[Pair]) -> float:
        """From 0 to 1, how far near embeddings may stand in for a match.

        Where people repeat shots from the same spot, matches are overwhelming or absent. Where they move about, many
        matches are only just good enough, and so there must be more that fall just short. Symmetric shapes match
        narrowly from any viewpoint, and do not count.
        """
        narrow = [pair for pair in matched if (found := self._match(pair)).inliers < NARROW and not found.symmetric]
        return float(np.interp(_rows_in(narrow) / max(self.count, SMALL_SET), NARROW_SHARES, (0, 1)))

    def _near_classmates(self, usual: np.ndarray) -> dict[Pair, float]:
        """Neighbours of one class in different groups, with their distance as a share of the `usual` one."""
        return {
            (image, row): self._distance((image, row)) / usual[image]
            for image, row in self.shortlist[: (GUESSES + 1) * self.count].tolist()  # the nearest is the image itself
            if self.labels[image] == self.labels[row] and usual[image] > 0 and self._may_join((image, row))
        }

    def _join_lookalikes(self, distances: dict[Pair, float], usual: np.ndarray, weight: float) -> list[Pair]:
        """Join the groups of near pairs, nearest first. Those of a pair that has a few inliers need not be so near.

        Two groups are as far apart as their farthest photos (complete linkage), so no chain runs through a class.
        """
        guessed = []
        for pair in sorted(distances, key=distances.__getitem__) if weight else []:
            if distances[pair] >= weight * NEAR_WITH_WEAK_MATCH or not self._may_join(pair):
                continue
            first, second = (self.units[sorted(self.members[self.groups[row]])[:SAMPLE]] for row in pair)
            farthest = (1 - first @ second.T).max() / usual[pair[0]]
            if farthest >= weight * NEAR_WITH_WEAK_MATCH:
                continue
            found = self._match(pair)
            is_near = bool(found.inliers) or farthest < weight * NEAR
            if is_near and not (found.still or any(map(self._setting, pair))):
                self._join(pair)
                guessed.append(pair)
        return guessed

    def _class_distances(self, group: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
        """(classes,) a quantile of the cosine distances between classmates of different groups, or 0 without any."""
        distances = np.zeros(len(self.class_sizes))
        for label in range(len(distances)):
            rows = np.flatnonzero(self.labels == label)[:SAMPLE]
            apart = (1 - self.units[rows] @ self.units[rows].T)[group[rows, None] != group[rows]]
            distances[label] = np.quantile(apart, quantiles[label]) if len(apart) else 0
        return distances

    def _may_join(self, pair: Pair, still: bool = False) -> bool:
        """Whether two examples are in different groups that their capture times do not keep apart."""
        first, second = self.groups[pair[0]], self.groups[pair[1]]
        return first != second and not too_far_apart(self.periods[first], self.periods[second], still)

    def _join(self, pair: Pair) -> None:
        larger, smaller = sorted((self.groups[row] for row in pair), key=lambda row: (-len(self.members[row]), row))
        if larger != smaller:
            for row in self.members[smaller]:
                self.groups[row] = larger
            self.members[larger] += self.members[smaller]
            self.periods[larger] = joined_periods(self.periods[larger], self.periods[smaller])

    def _left_apart(self, pairs: list[Pair]) -> list[Pair]:
        return [pair for pair in pairs if self._may_join(pair)]

    def _numbers(self) -> np.ndarray:
        return np.unique(self.groups, return_inverse=True)[1]

    def _match(self, pair: Pair) -> Match:
        return self.compared.match(*pair)

    def _distance(self, pair: Pair) -> float:
        return 1 - float(self.units[pair[0]] @ self.units[pair[1]])


def _rows_in(pairs: list[Pair]) -> int:
    return len({row for pair in pairs for row in pair})
