"""Puts examples into a canonical order, which follows from their vectors, with one row for all copies of an image."""

from dataclasses import dataclass

import numpy as np

from handful.heads.examples import Examples, number_by_appearance, sort_key

OVERRULED = 1e-3  # the weight of a label that a confirmed copy contradicts; its class must still keep an example


@dataclass(frozen=True)
class CanonicalExamples:
    """E distinct images of C classes.

    Attributes:
        embeddings: (E, dimensions) float64.
        given: (E, C) the labels, one-hot. Copies that conflict share their row's 1 among their labels.
        confirmed: (E,) True where the user vouches for a copy of the image.
        group_ids: (E,) numbers from 0 that are equal for shots of one object.
        together: (E,) numbers from 0 that are equal for rows that must be held out together.
        proposed: (E,) True where the model proposed the label of every copy.
        rows: (examples,) each original example's row.
        columns: (C,) each original class's column.
    """

    embeddings: np.ndarray
    given: np.ndarray
    confirmed: np.ndarray
    group_ids: np.ndarray
    together: np.ndarray
    proposed: np.ndarray
    rows: np.ndarray
    columns: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        """(E,) each row's column. A row with several labels gets a number of its own beyond the columns."""
        size, classes = self.given.shape
        return np.where(np.count_nonzero(self.given, axis=1) == 1, self.given.argmax(1), classes + np.arange(size))


def canonicalise(examples: Examples) -> CanonicalExamples:
    embeddings = examples.embeddings.astype(np.float64)
    key = sort_key(embeddings)
    by_key = np.argsort(key, kind="stable")
    class_key = np.bincount(examples.labels[by_key], key[by_key])  # summed in one order, for the same rounding
    columns = np.argsort(np.argsort(class_key, kind="stable"))
    labels = columns[examples.labels]
    order = np.lexsort((key, labels))
    rows = np.empty(len(examples), np.int64)
    rows[order] = number_by_appearance(examples.duplicate_group[order])
    first_copies = order[np.unique(rows[order], return_index=True)[1]]

    confirmed = np.bincount(rows, examples.confirmed) > 0
    overruled = confirmed[rows] & ~examples.confirmed
    given = np.zeros((len(first_copies), examples.n_classes))
    np.maximum.at(given, (rows, labels), np.where(overruled, OVERRULED, 1.0))
    given /= given.sum(1, keepdims=True)
    group_ids = number_by_appearance(examples.group_ids[first_copies])
    together = number_by_appearance(examples.held_out_together()[first_copies])
    proposed = np.bincount(rows, ~examples.is_proposed) == 0
    return CanonicalExamples(embeddings[first_copies], given, confirmed, group_ids, together, proposed, rows, columns)
