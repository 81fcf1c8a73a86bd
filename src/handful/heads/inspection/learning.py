"""From trusted examples to the state that scores frames."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from handful.heads import Examples
from handful.heads.examples import shares_of, sort_key
from handful.heads.inspection.coreset import coreset
from handful.heads.inspection.scoring import WORST_PATCHES, State, measure
from handful.heads.patches import ODDEST_FIRST, Patches, restore
from handful.heads.spaces import unit

BANK_SIZE = 1024  # centres of a product; twice as many gained nothing
ALL_BANKS = 3072  # centres, shared out among many products
SMALLEST_BANK = 256
SAMPLE = 12  # good patches for each centre, at most
LEAST_REACH = 0.15  # of cosine distance: less is what a change of light does to a whole frame
REACH_MARGIN = 1.3  # times the farthest good example's distance
PARTS_A_DIRECTION = 3  # so that one folder of mixed defects is not averaged into nothing
MOST_DIRECTIONS = 8  # a kind
MOST_TAUGHT = 64  # examples of a kind


@dataclass(frozen=True)
class Parts:
    """Examples with their patches.

    Attributes:
        good: (classes,) True for a class of good parts.
    """

    examples: Examples
    good: np.ndarray

    @property
    def is_good(self) -> np.ndarray:
        """(examples,)."""
        return self.good[self.examples.labels]

    def patches(self, row: int, most: int | None = None) -> tuple[Patches, np.ndarray]:
        assert self.examples.patches is not None
        return restore(self.examples.patches[row], self.examples.embeddings.shape[1], most)

    def by_class(self, chosen: np.ndarray) -> dict[int, np.ndarray]:
        """The rows of each class among the `chosen`, in an order that follows from their vectors alone."""
        rows = np.flatnonzero(chosen)
        rows = rows[np.argsort(sort_key(self.examples.embeddings[rows]), kind="stable")]
        labels = self.examples.labels[rows]
        return {int(label): rows[labels == label] for label in np.unique(labels)}


def learn(parts: Parts, used: np.ndarray) -> State:
    """Learn from the examples where `used` is True, of which at least one is good. Scores are left in raw units."""
    products, width = parts.by_class(used & parts.is_good), parts.examples.embeddings.shape[1]
    size = int(np.clip(ALL_BANKS // len(products), SMALLEST_BANK, BANK_SIZE))
    samples = [_sample(parts, rows, SAMPLE * size) for rows in products.values()]
    banks = [np.resize(coreset(sample.texture, size), (size, width)).T for sample in samples]  # short ones repeat
    frames = [unit(parts.examples.embeddings[rows]) for rows in products.values()]
    looks = unit(np.array([own.mean(0) for own in frames]))
    farthest = np.array([1 - (own @ look).min() for own, look in zip(frames, looks, strict=True)])
    state = State(
        products=np.array(list(products)),
        looks=looks,
        reach=np.maximum(REACH_MARGIN * farthest, LEAST_REACH),
        banks=np.ascontiguousarray(banks),
        typical=np.ones(len(products), np.float32),
        kinds=np.zeros(0, int),
        origin=np.zeros(width, np.float32),
        directions=np.zeros((width, 0), np.float32),
        prototypes=np.zeros((0, width), np.float32),
    )
    kinds = {kind: _spread(rows, MOST_TAUGHT) for kind, rows in parts.by_class(used & ~parts.is_good).items()}
    return _taught(state, parts, kinds, np.concatenate([sample.content for sample in samples])) if kinds else state


def _spread(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: -(-len(rows) // most)]


def _sample(parts: Parts, rows: np.ndarray, most: int) -> Patches:
    """At most so many patches, in equal shares from the examples."""
    rows = _spread(rows, most // SAMPLE)
    return Patches(*map(np.concatenate, zip(*(parts.patches(row, most // len(rows))[0] for row in rows), strict=True)))


def _taught(state: State, parts: Parts, kinds: dict[int, np.ndarray], good_content: np.ndarray) -> State:
    """Add Fisher's discriminant between good patches and each kind's defects, taken to be its oddest patches."""
    vectors, things = parts.examples.embeddings, parts.examples.things
    candidates = {row: parts.patches(row, ODDEST_FIRST)[0] for rows in kinds.values() for row in rows}

    def oddest(row: int) -> np.ndarray:
        order = np.argsort(measure(state, vectors[row], candidates[row]).patch_scores)
        return candidates[row].content[order[-WORST_PATCHES:]].mean(0)

    defects = [_cluster_means(np.array([oddest(row) for row in rows]), things[rows]) for rows in kinds.values()]
    origin, directions = discriminants(good_content, np.concatenate(defects))
    taught = replace(state, kinds=np.array(list(kinds)), origin=origin, directions=directions)
    prototypes = [
        shares_of(things[rows]) @ [measure(taught, vectors[row], candidates[row]).odd_content for row in rows]
        for rows in kinds.values()
    ]
    return replace(taught, prototypes=unit(np.array(prototypes, np.float32)))


def _cluster_means(defects: np.ndarray, things: np.ndarray) -> np.ndarray:
    """(clusters, width) for one kind's (examples, width) defects."""
    count = min(-(-len(np.unique(things)) // PARTS_A_DIRECTION), MOST_DIRECTIONS)
    cluster = (defects @ coreset(unit(defects), count).T).argmax(1)
    return np.array([defects[cluster == number].mean(0) for number in np.unique(cluster)])


def discriminants(good: np.ndarray, defects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the `good` rows, and (width, defects) directions along which each defect lies 1 beyond that."""
    origin, tiny = good.mean(0), np.finfo(np.float32).eps
    centred, offsets = good - origin, defects - origin
    covariance = centred.T @ centred / len(good)
    mean_variance = max(np.trace(covariance) / len(covariance), tiny)
    directions = np.linalg.solve(covariance + mean_variance * np.eye(len(covariance)), offsets.T)
    return origin, (directions / np.einsum("kd,dk->k", offsets, directions).clip(tiny)).astype(np.float32)
