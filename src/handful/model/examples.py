"""The examples of a model, as the user knows them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np


def texts(values: Sequence[str] | np.ndarray) -> np.ndarray:
    """Strings as an array of objects, which never shortens them."""
    return np.array([str(value) for value in values], dtype=object)


@dataclass(frozen=True)
class ExampleSet:
    """One row an example, unreadable ones included.

    Attributes:
        embeddings: (examples, dimensions) float32; zeros where unreadable.
        labels: The user's own values.
        names: A relative path, or "" for an example that was given in memory.
        hashes: The SHA-256 of the content, or "" if it could not be read.
        errors: Why the example is unreadable, or "".
        confirmed: True where the user vouches for the label.
    """

    embeddings: np.ndarray
    labels: np.ndarray
    names: np.ndarray
    hashes: np.ndarray
    errors: np.ndarray
    confirmed: np.ndarray

    @classmethod
    def of_vectors(cls, embeddings: np.ndarray, labels: np.ndarray) -> ExampleSet:
        blank = texts([""] * len(labels))
        return cls(embeddings.astype(np.float32), labels.copy(), blank, blank, blank, np.zeros(len(labels), bool))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> ExampleSet:
        return ExampleSet(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: ExampleSet) -> ExampleSet:
        return ExampleSet(*(np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))

    @property
    def readable(self) -> np.ndarray:
        return np.asarray(self.errors == "", bool)
