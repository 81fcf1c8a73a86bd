"""Puts examples into one order, whatever order they came in, with one row for all copies of an image."""

from dataclasses import dataclass

import numpy as np

from handful.heads.base import Examples


@dataclass(frozen=True)
class Arrangement:
    """E distinct images of C classes.

    Attributes:
        embeddings: (E, dimensions) float64.
        given: (E, C) the labels, one-hot. Copies that conflict share their row's 1 among their labels.
        certain: (E,) True where the label is confirmed, or is its class's only example.
        rows: (examples,) each original example's row.
        columns: (C,) each original class's column.
    """

    embeddings: np.ndarray
    given: np.ndarray
    certain: np.ndarray
    rows: np.ndarray
    columns: np.ndarray


def arrange(examples: Examples) -> Arrangement:
    embeddings = examples.embeddings.astype(np.float64)
    position = np.einsum("ed,d->e", embeddings, np.random.default_rng(0).standard_normal(embeddings.shape[1]))
    order = np.argsort(position, kind="stable")
    columns = np.argsort(np.argsort(np.bincount(examples.labels[order], position[order]), kind="stable"))
    labels = columns[examples.labels]
    order = np.lexsort((position, labels))
    _, first, group = np.unique(examples.duplicate_group[order], return_index=True, return_inverse=True)
    rows = np.empty(len(examples), np.int64)
    rows[order] = np.argsort(np.argsort(first))[group]

    given = np.zeros((len(first), examples.n_classes))
    vouched = np.bincount(rows, examples.confirmed) > 0
    # A confirmed copy all but overrules the others, whose classes must still keep an example.
    np.maximum.at(given, (rows, labels), np.where(vouched[rows] & ~examples.confirmed, 1e-3, 1.0))
    given /= given.sum(1, keepdims=True)
    alone = given[:, np.count_nonzero(given, axis=0) == 1].sum(1) > 1 - 1e-9
    return Arrangement(embeddings[order[np.sort(first)]], given, vouched | alone, rows, columns)
