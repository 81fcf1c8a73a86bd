"""The example table: one row an image, from the source to the model file."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np

from handful.errors import InputError
from handful.features.samples import Features
from handful.heads.patches import Frame, compact
from handful.sources import MAX_CLASSES, MAX_EXAMPLES


class LabelledBy(StrEnum):
    """Where a label comes from. One that the model proposed is never used to test it."""

    SOURCE = "source"
    USER = "user"
    MODEL = "model"


def objects(values: Iterable[Any]) -> np.ndarray:
    """Values as an array of objects, which never shortens or converts them."""
    return np.fromiter(values, dtype=object)


def _column(blank: Any) -> Any:
    """A column that may be left out, and then holds `blank` in every row."""
    return field(default=None, metadata={"blank": blank})


@dataclass(frozen=True, eq=False)
class ExampleTable:
    """Arrays that run in step. Unreadable and excluded images have their rows too.

    Attributes:
        embeddings: (examples, dimensions) float32; zeros where unreadable.
        labels: The user's own values.
        names: A relative path, or "" for an example that was given in memory.
        hashes: The SHA-256 of the content, or "" if it could not be read.
        errors: Why the example is unreadable, or "".
        confirmed: True where the user vouches for the label.
        excluded: True where the user has left the example out.
        labelled_by: A `LabelledBy`.
        added: True where `add` brought the example, so that the source of the first fit may not hold it.
        groups: The object that the example shows, where that was stated; otherwise "".
        sites: Where it was taken, if that was stated; otherwise "".
        signatures: The bytes by which other shots of the same object are recognised, or None.
        comparisons: What the search for groups has found by comparing this signature with others, or None.
        coarse: At the speed `adaptive`, the vectors from which its stages are learned; otherwise None.
        patches: What is kept of the example's patch tokens, if the featurizer gives any; otherwise None.
        studies: What else the task has worked out from the image and needs in order to fit again, or None.
        boxes: The part of the image that is the example, as x0, y0, x1 and y1; or None for all of it.
        paths: The file on this machine, a `FrameInClip`, or None. The model file does not keep it.
    """

    embeddings: np.ndarray
    labels: np.ndarray
    names: np.ndarray = _column("")
    hashes: np.ndarray = _column("")
    errors: np.ndarray = _column("")
    confirmed: np.ndarray = _column(False)
    excluded: np.ndarray = _column(False)
    labelled_by: np.ndarray = _column(LabelledBy.SOURCE.value)
    added: np.ndarray = _column(False)
    groups: np.ndarray = _column("")
    sites: np.ndarray = _column("")
    signatures: np.ndarray = _column(None)
    comparisons: np.ndarray = _column(None)
    coarse: np.ndarray = _column(None)
    patches: np.ndarray = _column(None)
    studies: np.ndarray = _column(None)
    boxes: np.ndarray = _column(None)
    paths: np.ndarray = _column(None)

    def __post_init__(self) -> None:
        for column in fields(self):
            if getattr(self, column.name) is None:
                blank = column.metadata["blank"]
                filled = np.full(len(self), blank, bool if blank is False else object)
                object.__setattr__(self, column.name, filled)

    @classmethod
    def of(cls, samples: Iterable[Features], labels: np.ndarray, width: int, with_patches: bool = True) -> ExampleTable:
        """One row for each sample, whose vectors have this `width`. Only a table that is to be fitted needs patches."""
        table = cls(np.zeros((len(labels), width), np.float32), labels)
        for row, features in enumerate(samples):
            table.hashes[row], table.errors[row] = features.key, features.error
            table.signatures[row], table.boxes[row] = features.signature, features.sample.box
            if features.vector is not None:
                table.embeddings[row], table.coarse[row] = features.vector, features.coarse
            if features.tokens is not None and with_patches:
                table.patches[row] = compact(Frame(features.vector, features.tokens), len(table))
            if file := features.sample.file:
                table.paths[row], table.names[row] = file, portable_name(file)
        return table

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray | list[int]) -> ExampleTable:
        return ExampleTable(**{name: column[rows] for name, column in vars(self).items()})

    def __add__(self, other: ExampleTable) -> ExampleTable:
        """This table's rows, and then the other's."""
        return ExampleTable(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def readable(self) -> np.ndarray:
        return np.asarray(self.errors == "", bool)

    @property
    def usable(self) -> np.ndarray:
        return self.readable & ~self.excluded

    def check_fits(self) -> None:
        """Refuse a table from which no model can be made."""
        check_size(self.labels[~self.excluded])
        if not self.usable.any():
            failed = np.flatnonzero(~self.readable & ~self.excluded)[:1]
            cause = "".join(f" ({self.names[row] or 'the first'}: {self.errors[row]})" for row in failed)
            raise InputError(f"There is no readable example{cause}: a model needs at least one.")


def check_size(labels: np.ndarray) -> None:
    """Refuse more than a model can hold, before any work is done."""
    if len(labels) > MAX_EXAMPLES:
        raise InputError(f"There are {len(labels):,} examples, and a model holds {MAX_EXAMPLES:,} at most: use fewer.")
    if (count := len(set(labels.tolist()))) > MAX_CLASSES:
        raise InputError(f"There are {count:,} classes, and a model holds {MAX_CLASSES:,} at most: use fewer.")


def portable_name(path: Path) -> str:
    """A name for the model file, which holds no absolute path: the last folder and the file's name."""
    return Path(path.parent.name, path.name).as_posix() if path.is_absolute() else path.as_posix()


def is_grave_loss(labels: np.ndarray, lost: np.ndarray) -> bool:
    """Whether the `lost` examples are more than a stray file or two: over a twentieth of all, or a whole class."""
    return bool(lost.sum() > max(2, len(labels) / 20) or (lost.sum() > 1 and set(labels[lost]) - set(labels[~lost])))
