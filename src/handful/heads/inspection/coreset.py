"""A few unit vectors that stand for many."""

import numpy as np

from handful.heads.centroid_audit import class_sums
from handful.heads.spaces import unit

SEEDING_ROUNDS = 4
REFINEMENTS = 2
CHUNK = 2048  # vectors at a time, which bounds memory


def coreset(vectors: np.ndarray, size: int) -> np.ndarray:
    """(size, width) centres of k-means on the sphere, or the vectors themselves if they are no more.

    The seeds are drawn in rounds, each with a chance that grows with the distance from those so far (as in k-means||,
    Bahmani et al. 2012), so that a small detail gets its centres beside a wide background. PatchCore (Roth et al. 2022)
    keeps the farthest patches themselves, which are the noisiest, and the defects if any slipped in.
    """
    if len(vectors) <= size:
        return vectors
    random, gap = np.random.default_rng(0), np.full(len(vectors), 2.0)
    seeds: list[int] = []
    for places in np.array_split(np.arange(size), min(SEEDING_ROUNDS, size)):
        chance = gap.clip(np.finfo(np.float32).eps)
        chance[seeds] = 0
        drawn = random.choice(len(vectors), len(places), replace=False, p=chance / chance.sum())
        gap = np.minimum(gap, 1 - _nearest(vectors, vectors[drawn])[1])
        seeds.extend(drawn)
    centres = vectors[seeds]
    for _ in range(REFINEMENTS):
        sums = class_sums(vectors, _nearest(vectors, centres)[0], np.ones(len(vectors), np.float32), size)
        centres = np.where(sums.any(axis=1, keepdims=True), unit(sums), centres)
    return centres


def _nearest(vectors: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's nearest centre, and its cosine with that."""
    chunks = range(0, len(vectors), CHUNK)
    nearest = np.concatenate([(vectors[start : start + CHUNK] @ centres.T).argmax(1) for start in chunks])
    return nearest, np.einsum("nd,nd->n", vectors, centres[nearest])
