"""What Python callers pass as images and examples, in the forms that the model takes."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from handful.errors import InputError
from handful.images import ImageInput
from handful.model.listing import GivenExamples, ListedExamples, StoredExamples
from handful.model.options import AUTO_GROUPS, Location
from handful.sources import LeftOut, SourceOptions, column_for, find_inputs, stands_for_images
from handful.sources.columns import names_splits, split_of
from handful.sources.splits import in_wanted_split
from handful.tasks.task import Task

COLOUR_CHANNELS = (1, 3, 4)


def warn(notes: Iterable[str]) -> None:
    """Notes as warnings that point to the user's own call."""
    for note in notes:
        warnings.warn(note, stacklevel=3)


def images_of(X: Any, task: Task | None = None, with_clips: bool = False) -> Iterable[ImageInput]:
    """One image on its own is a list of one, and a folder, a table or an archive stands for its images.

    A `task` may find other samples in those, such as boxes.

    An array (n, height, width) is n grey images, unless it ends in RGB(A).
    """
    if _is_frame(X):
        return list(X[_column(X, "path", only_one=True)])
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        if X.ndim == 2 and X.dtype.kind == "f" and X.size and X.min() < 0:
            raise _vectors_error(X)
        return [X] if X.ndim == 2 or (X.ndim == 3 and X.shape[2] in COLOUR_CHANNELS) else X
    if isinstance(X, np.ndarray) and X.shape[1:] == (1,):  # one column of paths, as a pipeline passes it on
        return list(X[:, 0])
    if isinstance(X, str | os.PathLike) and stands_for_images(Path(X)):
        left_out = LeftOut()
        files = list((task.inputs if task else find_inputs)([Path(X)], left_out, SourceOptions(), with_clips))
        warn(left_out.notes("predict"))
        return files
    return [X] if isinstance(X, str | bytes | os.PathLike | Image.Image) else X


def examples_of(
    X: Any,
    y: Any = None,
    groups: Any = None,
    rule: str = AUTO_GROUPS,
    decisions: Location | None = None,
    reading: Mapping[str, str] | None = None,
) -> GivenExamples:
    """A source, a DataFrame of paths and labels, or images with labels. `rule` may name a DataFrame's groups."""
    if isinstance(X, str | os.PathLike) and y is None:
        return StoredExamples(X, decisions, _source_options(reading or {}), groups=groups)
    if decisions is not None:
        raise InputError("Decisions go with a folder or a table, not with a list of images: leave them out.")
    if isinstance(X, str | os.PathLike) and Path(X).is_dir():
        raise InputError(f"{X} is a folder, whose class folders give the labels: leave the labels out.")
    if _is_frame(X):
        y = list(X[_column(X, "label")]) if y is None else y
        groups = _groups_column(X, rule) if groups is None else groups
    if y is None:
        raise InputError("The labels are missing: call fit(images, labels), or give a folder or a table.")
    labels = np.array(y, ndmin=1)
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf" and len(X) == len(labels) > 1:
        raise _vectors_error(X)
    images = list(images_of(X))
    if not images:
        raise InputError("There are no images: give at least one.")
    check_labels(np.array(y, object, ndmin=1), "Image")
    return ListedExamples(images, labels, groups)


def in_split(X: Any, wanted: str, reading: Mapping[str, str] | None, *row_for_row: Any) -> Any:
    """A DataFrame's rows of the wanted split, as for a table. Anything else is returned as it is.

    Args:
        row_for_row: Labels or groups that were given beside it. If there are any, the caller has chosen the rows.
    """
    if not _is_frame(X) or any(given is not None for given in row_for_row):
        return X
    for header in filter(lambda header: names_splits(str(header)), X.columns):
        splits = [split_of(str(cell), str(header)) for cell in X[header]]
        kept = np.array(in_wanted_split(splits, splits, _source_options(reading or {}).split or wanted), bool)
        if not kept.all():
            warn([f"Left out {(~kept).sum():,} rows of other splits, by the column {header!r}."])
            return X[kept] if hasattr(X, "loc") else X.filter(kept)  # pandas, or else Polars
    return X


def with_sites(source: GivenExamples, X: Any, sites: Any, rule: str | None) -> GivenExamples:
    """The source with the sites that were given one by one, or that the rule names among a DataFrame's columns."""
    if sites is None and _is_frame(X) and isinstance(rule, str) and rule.startswith("column:"):
        sites = _groups_column(X, rule)
    return replace(source, sites=sites)


def check_labels(labels: Iterable[Any], row: str = "Row") -> None:
    """Refuse a missing label, before NumPy turns it into text or fails to sort it."""
    for index, label in enumerate(labels):
        # NaN is unequal to itself, and so are pandas's missing values, which cannot even be compared.
        if label is None or str(label) in ("", "<NA>") or (np.ndim(label) == 0 and label != label):
            raise InputError(f"{row} {index} has no label: give it one, or leave it out.")


def _is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def _column(frame: Any, role: str, only_one: bool = False) -> Any:
    """The header of a DataFrame's column of paths or labels, found as in a table."""
    headers = list(frame.columns)
    index = 0 if only_one and len(headers) == 1 else column_for(headers, role)
    if index is None:
        raise InputError(
            f"The DataFrame needs one column named {role!r}, and has {headers[:12]}. "
            "If its rows are vectors, use EmbeddingClassifier."
        )
    return headers[index]


def _groups_column(frame: Any, rule: str) -> list[Any] | None:
    headers, (kind, _, name) = list(frame.columns), rule.partition(":")
    if kind == "column" and name not in headers:
        raise InputError(f"The DataFrame has no column {name!r}: its columns are {headers[:12]}.")
    index = headers.index(name) if kind == "column" else column_for(headers, "group") if kind == AUTO_GROUPS else None
    return None if index is None else list(frame[headers[index]])


def _source_options(reading: Mapping[str, str]) -> SourceOptions:
    known = [declared.name for declared in fields(SourceOptions)]
    if unknown := sorted(set(reading) - set(known)):
        raise InputError(f"reading= has no key {unknown[0]!r}: choose from {', '.join(known)}.")
    return SourceOptions(**{name: str(value) for name, value in reading.items()})


def _vectors_error(matrix: np.ndarray) -> InputError:
    return InputError(
        f"A matrix of shape {matrix.shape} looks like vectors, not images: use EmbeddingClassifier. "
        "If it is one grey image, put it in a list."
    )
