"""What defective examples teach: Fisher's discriminant between good patches and each kind's oddest ones."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from handful.heads.examples import shares_of
from handful.heads.inspection.coreset import coreset
from handful.heads.inspection.memory import WORST, spread
from handful.heads.inspection.scoring import Kinds, odd_content
from handful.heads.inspection.views import View
from handful.heads.spaces import unit

GOOD_PATCHES, GOOD_VIEWS = 4096, 16  # from which the good content's covariance is taken
PARTS_A_DIRECTION = 3  # so that one folder of mixed defects is not averaged into nothing
MOST_DIRECTIONS = 8  # a kind
MOST_TAUGHT = 64  # examples of a kind
SUSPECTS = 48  # patches of a defective example that may show its defect


class Defect(NamedTuple):
    """A defective example's part, and the distances and the content of its oddest patches, from the oddest down."""

    part: int
    distances: np.ndarray
    content: np.ndarray

    @classmethod
    def of(cls, part: int, distances: np.ndarray, content: np.ndarray) -> "Defect":
        oddest = np.argsort(-distances)[:SUSPECTS]
        return cls(part, distances[oddest], content[oddest])


def learn_kinds(good: Sequence[View], defects: Mapping[int, Sequence[Defect]]) -> Kinds:
    """`defects` are by their class number, and may be none."""
    width = len(good[0].vector)
    if not defects:
        origin, directions = np.zeros(width, np.float32), np.zeros((width, 0), np.float32)
        return Kinds(np.zeros(0, int), origin, directions, directions.T)
    good, taught = spread(good, GOOD_VIEWS), [spread(own, MOST_TAUGHT) for own in defects.values()]
    content = np.concatenate([view.patches(GOOD_PATCHES // len(good)).content for view in good])
    origin, directions = discriminants(content, np.concatenate([_cluster_means(own) for own in taught]))
    kinds = Kinds(np.array(list(defects)), origin, directions, directions.T)
    prototypes = [
        shares_of(np.array([one.part for one in own]))
        @ [odd_content(kinds.weigh(one.distances, one.content), one.content) for one in own]
        for own in taught
    ]
    return kinds._replace(prototypes=unit(np.array(prototypes, np.float32)))


def _cluster_means(defects: Sequence[Defect]) -> np.ndarray:
    """(clusters, width) for one kind."""
    shown = np.array([one.content[:WORST].mean(0) for one in defects])
    count = min(-(-len({one.part for one in defects}) // PARTS_A_DIRECTION), MOST_DIRECTIONS)
    cluster = (shown @ coreset(unit(shown), count).T).argmax(1)
    return np.array([shown[cluster == number].mean(0) for number in np.unique(cluster)])


def discriminants(good: np.ndarray, defects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the `good` rows, and (width, defects) directions along which each defect lies 1 beyond that."""
    origin, tiny = good.mean(0), np.finfo(np.float32).eps
    centred, offsets = good - origin, defects - origin
    covariance = centred.T @ centred / len(good)
    mean_variance = max(np.trace(covariance) / len(covariance), tiny)
    directions = np.linalg.solve(covariance + mean_variance * np.eye(len(covariance)), offsets.T)
    return origin, (directions / np.einsum("kd,dk->k", offsets, directions).clip(tiny)).astype(np.float32)
