"""Tells the shots of one thing from different things photographed in one setting.

Different things match too when they share a background or a printed label, have one plain, symmetric shape, or come
off one production line under a fixed camera. Such matches join up whole classes, so a group that takes over a class is
looked into. Within a setting, a pair shows one thing only if it is far more alike than the setting's other pairs.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations, compress

import numpy as np

from handful.groups.looks import ENOUGH_PLACES, Link
from handful.groups.matching import FEWEST_PLACES, Match, match

SAMPLED = 8  # images, whose pairs show what is usual among a set of them
MIXED = 2 / 3  # a group with fewer of one label is a mixture,
FEWEST_MIXED = 8  # unless it is so small that a few wrong labels could do that
# How many times more alike than usual a pair must be. Its matching places and its embeddings multiply.
STANDS_OUT = 3.5  # if most of its setting's images have such a partner, so that repeated shots are the rule
STANDS_OUT_ALONE = 7
MORE_PLACES = 1.15  # the least that the places must contribute
THROUGHOUT = 2  # for agreeing everywhere, where the usual pair agrees only in part
NEARER_SHARE = 2 / 3  # of the pairs of one shape; the rest may hold a wrong label
SAME = 1e-6  # a cosine distance


@dataclass(frozen=True)
class _Sample:
    """The matches and cosine distances of some pairs taken without regard to their likeness."""

    matches: list[Match]
    distances: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, units: np.ndarray, signatures: np.ndarray) -> "_Sample":
        spread = np.linspace(0, len(rows) - 1, min(SAMPLED, len(rows))).round().astype(int)
        pairs = list(combinations(rows[spread], 2))
        matches = [match(signatures[first].tobytes(), signatures[second].tobytes()) for first, second in pairs]
        return cls(matches, np.array([1 - units[first] @ units[second] for first, second in pairs]))

    def mostly(self, fact: str) -> bool:
        """Whether a field of `Match` holds for most of the pairs that match."""
        facts = [getattr(found, fact) for found in self.matches if found.places >= ENOUGH_PLACES]
        return sum(facts) > len(facts) / 2

    def of_one_shape(self) -> "_Sample":
        """Only the pairs that match, without the farthest: wrong labels would make the rest seem unusually near."""
        matching = np.array([found.places >= ENOUGH_PLACES for found in self.matches])
        if not matching.any():
            return self
        distances = self.distances[matching]
        nearer = distances[distances <= np.quantile(distances, NEARER_SHARE)]
        return _Sample(list(compress(self.matches, matching)), nearer)

    def times_more_alike(self, link: Link, units: np.ndarray) -> float:
        """How many times more alike than usual a pair is, or 0 if its keypoints match no better."""
        more_places = link.match.places / max(np.median([found.places for found in self.matches]), FEWEST_PLACES)
        nearer = np.median(self.distances) / max(1 - units[link.pair[0]] @ units[link.pair[1]], SAME)
        bonus = THROUGHOUT if self.mostly("in_part") and not link.match.in_part else 1
        return float(more_places * nearer * bonus) if more_places >= MORE_PLACES else 0.0


def connected(count: int, pairs: list[tuple[int, int]]) -> np.ndarray:
    """(count,) numbers that are equal for rows which a chain of pairs joins."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first, second = np.array(pairs, int).reshape(-1, 2).T
    return connected_components(coo_array((np.ones(len(first)), (first, second)), (count, count)), directed=False)[1]


def beyond_settings(matching: list[Link], units: np.ndarray, labels: np.ndarray, signatures: np.ndarray) -> list[Link]:
    """Of the pairs whose keypoints match, those that a shared setting does not explain."""
    group = connected(len(labels), [link.pair for link in matching])
    taken_over = _classes_taken_over(group, labels)
    is_the_rule = taken_over.sum() > (labels.max() + 1) / 2
    inside = defaultdict(list)
    for link in matching:
        inside[group[link.pair[0]]].append(link)

    kept = []
    for number, links in inside.items():
        rows = np.flatnonzero(group == number)
        counts = np.bincount(labels[rows])
        shapes = [link for link in links if link.match.symmetric]
        if taken_over[number] or (len(rows) >= FEWEST_MIXED and counts.max() < MIXED * len(rows)):
            usual = _Sample.of(rows, units, signatures)
            fixed_camera = taken_over[number] and is_the_rule and usual.mostly("same_scale")
            if usual.mostly("symmetric"):
                links = _beyond_shape(links, units, labels, signatures, shared=True)
            elif taken_over[number] > 1 or fixed_camera or usual.mostly("in_part"):
                links = _standing_out(links, usual, units, len(rows))
        elif shapes:
            links = [link for link in links if not link.match.symmetric]
            links += _beyond_shape(shapes, units, labels, signatures, shared=False)
        kept += [link for link in links if link.match.subject]
    return kept


def _beyond_shape(
    links: list[Link], units: np.ndarray, labels: np.ndarray, signatures: np.ndarray, shared: bool
) -> list[Link]:
    """The pairs that stand out in each image's class. Beside two classes of one shape, any classmates would.

    If the shape is `shared` by most of a class, a pair must stand out among those that have it.
    """
    ordinary = set()
    for label in {labels[row] for link in links for row in link.pair}:
        classmates = np.flatnonzero(labels == label)
        own = [link for link in links if label in labels[list(link.pair)]]
        if len(classmates) > 1:
            usual = _Sample.of(classmates, units, signatures)
            if shared:
                usual = usual.of_one_shape()
            ordinary |= set(own) - set(_standing_out(own, usual, units, len(classmates)))
    return [link for link in links if link not in ordinary]


def _standing_out(links: list[Link], usual: _Sample, units: np.ndarray, images: int) -> list[Link]:
    ratios = [(link, usual.times_more_alike(link, units)) for link in links]
    partnered = {row for link, ratio in ratios if ratio >= STANDS_OUT for row in link.pair}
    least = STANDS_OUT if len(partnered) > images / 2 else STANDS_OUT_ALONE
    return [link for link, ratio in ratios if ratio >= least]


def _classes_taken_over(group: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(groups,) how many classes each holds more than half of, among those with no other group of several shots."""
    class_sizes, group_sizes = np.bincount(labels), np.bincount(group)
    (numbers, classes), held = np.unique([group, labels], axis=1, return_counts=True)
    most_of_class = held > np.maximum(class_sizes[classes] / 2, 1)
    most_of_group = held > np.maximum(group_sizes[numbers] / 2, 1)
    has_another = np.isin(classes, classes[most_of_group & ~most_of_class])
    return np.bincount(numbers[most_of_class & ~has_another], minlength=len(group_sizes))
