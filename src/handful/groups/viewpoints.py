"""Shots of one thing from viewpoints too different for their keypoints to prove it.

Where people repeat shots from the same spot, matches are overwhelming or absent. Where they move about, many matches
are only just good enough, and so there must be more that fall just short. Only such a set is given the benefit of the
doubt: classmates are then joined on a weak match, or on embeddings that are unusually near for their class.
"""

from collections.abc import Iterator

import numpy as np

from handful.groups.looks import ENOUGH_PLACES, Link

NARROW = 2 * ENOUGH_PLACES  # places; a match with fewer was only just found
NARROW_SHARE = 0.1  # of the images
FEWEST_NARROW = 6  # images
NEAR = 0.6  # of the usual distance between classmates
NEAR_WITH_WEAK_MATCH = 1.2
VERY_NEAR = 0.35
USUAL = 1 / 3  # the quantile of those distances that stands for them: wrong labels would raise the median
SAMPLE = 256  # examples of a class, from which it is taken


def viewpoints_vary(links: list[Link], count: int) -> bool:
    """Whether many of `count` images were linked only narrowly. Symmetric shapes are so from any viewpoint."""
    narrow = {row for link in links if link.match.places < NARROW and not link.match.symmetric for row in link.pair}
    return len(narrow) >= max(NARROW_SHARE * count, FEWEST_NARROW)


def likely_links(compared: list[Link], group: np.ndarray, units: np.ndarray, labels: np.ndarray) -> list[Link]:
    """Further links, nearest first, none of which lets a group grow beyond half of a class."""
    from scipy.cluster.hierarchy import DisjointSet

    class_sizes = np.bincount(labels)
    joined = DisjointSet(range(len(group)))
    first_rows = np.unique(group, return_index=True)[1]
    for row, number in enumerate(group):
        joined.merge(row, int(first_rows[number]))
    likely = []
    for distance, link in sorted(_classmates_apart(compared, group, units, labels), key=lambda found: found[0]):
        is_near = distance < (NEAR_WITH_WEAK_MATCH if link.match.places else NEAR)
        has_room = sum(map(joined.subset_size, link.pair)) <= class_sizes[labels[link.pair[0]]] / 2
        if is_near and has_room and joined.merge(*link.pair):
            likely.append(link)
    return likely


def lookalikes(compared: list[Link], group: np.ndarray, units: np.ndarray, labels: np.ndarray) -> list[tuple[int, int]]:
    """Pairs in different groups that are far nearer than different things of their class usually are."""
    return [link.pair for distance, link in _classmates_apart(compared, group, units, labels) if distance < VERY_NEAR]


def _classmates_apart(
    compared: list[Link], group: np.ndarray, units: np.ndarray, labels: np.ndarray
) -> Iterator[tuple[float, Link]]:
    """Each compared pair of classmates in different groups, with its distance as a share of their class's usual."""
    usual = [_usual_distance(units[labels == label], group[labels == label]) for label in range(labels.max() + 1)]
    for link in compared:
        first, second = link.pair
        if labels[first] == labels[second] and group[first] != group[second] and usual[labels[first]] > 0:
            yield (1 - float(units[first] @ units[second])) / usual[labels[first]], link


def _usual_distance(units: np.ndarray, group: np.ndarray) -> float:
    """The cosine distance between different things of one class, or 0 if it has only one."""
    units, group = units[:SAMPLE], group[:SAMPLE]
    distances = (1 - units @ units.T)[group[:, None] != group]
    return float(np.quantile(distances, USUAL)) if len(distances) else 0.0
