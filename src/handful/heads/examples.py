"""The labelled vectors that a head is fitted on, and which of them belong together."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from handful.heads.memo import Memo


def sort_key(embeddings: np.ndarray) -> np.ndarray:
    """(examples,) positions along one fixed direction, which order examples whatever order they came in."""
    direction = np.random.default_rng(0).standard_normal(embeddings.shape[1])
    return np.einsum("ed,d->e", embeddings, direction)  # unlike BLAS, it rounds every row alike


def number_by_appearance(values: np.ndarray) -> np.ndarray:
    """Equal values get equal numbers, counted from 0 in the order in which they first appear."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def shares_of(values: np.ndarray) -> np.ndarray:
    """Weights that sum to 1 over each set of equal values."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return 1 / counts[inverse]


@dataclass(frozen=True)
class Examples:
    """Labelled vectors. Every class from 0 to `n_classes - 1` has at least one.

    Attributes:
        embeddings: (examples, dimensions) float32, finite, not normalised; the spaces lie side by side.
        labels: (examples,) class numbers.
        confirmed: (examples,) True where the user vouches for the label. Such an example is never flagged.
        duplicate_group: (examples,) equal for copies of one image, which never vouch for each other. The model
            merges the copies within a class beforehand, so a head meets only copies whose labels conflict.
        group: (examples,) equal for shots of one object, or None if each image shows its own. Copies always share a
            group, and a group may span labels.
        name_vectors: (classes, width) the text vector of each class's name, or None.
        proposed: (examples,) True where the model itself proposed the label, or None. Such an example helps to
            classify, and is never a test.
        patches: (examples,) each one's patches as bytes, for a head that `needs_patches`; otherwise None.
        studies: (examples,) what the task has worked out of each one, as bytes or None; or None for all.
        memo: Where a head may look up, and leave, the results of its slow steps. A `subset` has none.
    """

    embeddings: np.ndarray
    labels: np.ndarray
    confirmed: np.ndarray
    duplicate_group: np.ndarray
    group: np.ndarray | None = None
    name_vectors: np.ndarray | None = None
    proposed: np.ndarray | None = None
    patches: np.ndarray | None = None
    studies: np.ndarray | None = None
    memo: Memo | None = field(default=None, kw_only=True)

    @classmethod
    def plain(cls, embeddings: np.ndarray, labels: np.ndarray) -> Examples:
        """Examples of which none is confirmed and none is a copy."""
        return cls(embeddings, labels, np.zeros(len(labels), bool), np.arange(len(labels)))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def n_classes(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def group_ids(self) -> np.ndarray:
        """(examples,) numbers that are equal for shots of one object and for copies, with or without `group`."""
        return self.duplicate_group if self.group is None else self.group

    @property
    def has_groups(self) -> bool:
        """Whether any two different images show one object."""
        return len(np.unique(self.group_ids)) < len(np.unique(self.duplicate_group))

    @property
    def is_proposed(self) -> np.ndarray:
        """(examples,) `proposed`, or all False."""
        return np.zeros(len(self), bool) if self.proposed is None else self.proposed

    def held_out_together(self) -> np.ndarray:
        """(examples,) numbers that are equal for examples that must be held out together.

        These are the shots of one object. An example with a proposed label also goes with the nearest classmate that
        a person labelled, since it was chosen for resembling that one.
        """
        if not self.is_proposed.any():
            return self.group_ids
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import connected_components

        group_ids = number_by_appearance(self.group_ids)
        anchors = group_ids.copy()
        for label in np.intersect1d(self.labels[self.is_proposed], self.labels[~self.is_proposed]):
            proposed, given = (np.flatnonzero((self.labels == label) & (self.is_proposed == x)) for x in (True, False))
            given_vectors = self.embeddings[given].astype(np.float64)
            lengths = np.linalg.norm(given_vectors, axis=1).clip(np.finfo(np.float32).tiny)
            nearest = (self.embeddings[proposed] @ given_vectors.T / lengths).argmax(1)
            anchors[proposed] = group_ids[given[nearest]]
        links = csr_array((np.ones(len(self)), (group_ids, anchors)), shape=(len(self), len(self)))
        return connected_components(links, directed=False)[1][group_ids]

    def groups_a_class(self) -> np.ndarray:
        """(classes,) how many different objects bear each label."""
        return np.bincount(np.unique(np.column_stack([self.labels, self.group_ids]), axis=0)[:, 0])

    def subset(self, keep: np.ndarray) -> tuple[Examples, np.ndarray]:
        """The chosen rows with their classes numbered afresh, and each new number's old one."""
        classes, labels = np.unique(self.labels[keep], return_inverse=True)
        group = None if self.group is None else self.group[keep]
        names = None if self.name_vectors is None else self.name_vectors[classes]
        proposed = None if self.proposed is None else self.proposed[keep]
        patches, studies = (None if column is None else column[keep] for column in (self.patches, self.studies))
        embeddings, confirmed, copies = self.embeddings[keep], self.confirmed[keep], self.duplicate_group[keep]
        return Examples(embeddings, labels, confirmed, copies, group, names, proposed, patches, studies), classes

    def folds(self, count: int) -> np.ndarray:
        """(examples,) fold numbers that spread each class evenly and keep whole what is `held_out_together`.

        They follow from the vectors alone, and not from the order of the examples or of the classes.
        """
        key = sort_key(self.embeddings)
        class_key = np.bincount(self.labels, key) / np.bincount(self.labels)
        order = np.lexsort((key, class_key[self.labels]))
        folds = np.empty(len(self), np.int64)
        folds[order] = number_by_appearance(self.held_out_together()[order]) % count
        return folds


def held_out_folds(
    examples: Examples,
    count: int,
    testable: np.ndarray,
    trusted: np.ndarray | bool = True,
    without_classmates: np.ndarray | bool = False,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Grouped cross-validation: for each fold, (examples,) masks of those to fit on and of those to test.

    An example is tested if it is `testable` and has a `trusted` classmate outside its fold. One that can be judged
    `without_classmates` needs none. A fold with nothing to test is skipped.
    """
    folds = examples.folds(count)
    for fold in np.unique(folds):
        rest = folds != fold
        has_classmate = np.isin(examples.labels, examples.labels[rest & trusted])
        if (asked := ~rest & testable & (has_classmate | without_classmates)).any():
            yield rest, asked
