"""Audits any number of examples, by cutting them into tasks of the sizes that the network was trained on."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from handful.heads.calibrated.audit import audit
from handful.heads.calibrated.layers import Layers
from handful.heads.memo import Memo
from handful.heads.parallel import side_by_side
from handful.heads.spaces import softmax

MOST_CLASSES = 32  # in a subtask, as in the largest tasks that the audit was trained on
MOST_EXAMPLES = 512  # likewise; the time of a subtask grows with the cube of this
LEAST_MEMBERS = 10  # a small class lends this many examples to every subtask of its cluster
LAST_WEIGHT = "audit.3.shows.weight"  # It tells one training of the network from another.


def cluster_classes(centroids: np.ndarray) -> list[np.ndarray]:
    """Clusters of at most `MOST_CLASSES` similar classes, by halving along the main axis of (classes, dimensions)."""
    count = len(centroids)
    clusters = math.ceil(count / MOST_CLASSES)
    if clusters == 1:
        return [np.arange(count)]
    centred = centroids - centroids.mean(0)
    along_main_axis = np.linalg.eigh(centred @ centred.T).eigenvectors[:, -1]
    along_main_axis *= np.sign((along_main_axis**3).sum()) or 1  # Its sign is arbitrary, and an edit must not turn it.
    order = np.argsort(along_main_axis, kind="stable")
    halves = np.split(order, [count * (clusters // 2) // clusters])
    return [half[cluster] for half in halves for cluster in cluster_classes(centroids[half])]


def share_out(given: np.ndarray) -> Iterator[np.ndarray]:
    """Sets of rows that together cover the examples (E, C) of these classes, with every class in every set."""
    generator = np.random.default_rng(0)
    members = [generator.permutation(np.flatnonzero(column)) for column in given.T]
    parts = math.ceil(sum(map(len, members)) / MOST_EXAMPLES)
    for part in range(parts):
        chosen = []
        for rows in members:
            start, end = part * len(rows) // parts, (part + 1) * len(rows) // parts
            chosen.append(rows.take(np.arange(start, max(end, start + LEAST_MEMBERS)), mode="wrap"))
        yield np.unique(np.concatenate(chosen))


def audit_whole(layers: Layers, vectors: np.ndarray, given: np.ndarray, certain: np.ndarray) -> np.ndarray:
    """(E, C) the chance that each example shows each class."""
    if certain.all() or len(given) == 1:
        return given
    inputs = (vectors @ vectors.T, given, certain[:, None])
    logits = audit(layers, *(array[None].astype(np.float64) for array in inputs))[-1][0]
    return np.where(certain[:, None], given, softmax(logits)[:, :-1])


def audit_in_parts(
    layers: Layers, vectors: np.ndarray, given: np.ndarray, certain: np.ndarray, memo: Memo | None = None
) -> np.ndarray:
    """The beliefs (E, C). An example is weighed only against the cluster of classes that its label is in.

    Args:
        layers: The weights.
        vectors: (E, dimensions) unit vectors.
        given: (E, C) the labels; each row sums to 1.
        certain: (E,) True where the label is not to be doubted.
        memo: With several clusters, an edit leaves the subtasks of all but one as they were.
    """

    def audit_part(part: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        rows, labels = part[0], given[np.ix_(*part)]
        inputs = vectors[rows], labels / labels.sum(1, keepdims=True), certain[rows]
        work = partial(audit_whole, layers, *inputs)
        return memo.result([*inputs, layers.weights[LAST_WEIGHT]], work) if memo and len(clusters) > 1 else work()

    clusters = cluster_classes(given.T @ vectors / given.sum(0)[:, None].clip(1e-9))
    parts = [(rows, cluster) for cluster in clusters for rows in share_out(given[:, cluster])]
    belief, times = np.zeros(given.shape), np.zeros(given.shape, np.uint16)
    for part, found in zip(parts, side_by_side(audit_part, parts), strict=True):
        belief[np.ix_(*part)] += found
        times[np.ix_(*part)] += 1
    belief /= times.clip(1)
    return belief / belief.sum(1, keepdims=True).clip(1)
