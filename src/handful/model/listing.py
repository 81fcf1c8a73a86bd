"""Which files a source holds, and which review decisions belong to it. No image is opened here."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from handful.errors import InputError
from handful.images import ImageInput
from handful.model.decisions import FILE_NAME, NO_LABEL, Decisions
from handful.model.options import Location
from handful.sources import Source, SourceOptions, find_examples, one_spelling


@dataclass(frozen=True)
class StoredExamples:
    """A folder, a table or an archive, and how to read it.

    Attributes:
        decisions_file: Where its review decisions are, if not beside it. It must exist, unless it `may_be_new`.
        allow_unlabelled: Whether it may have no example yet, and only images in no class.
        groups: One group for each of its examples, in place of those that `--groups` would read.
    """

    location: Location
    decisions_file: Location | None = None
    options: SourceOptions = field(default_factory=SourceOptions)
    may_be_new: bool = False
    allow_unlabelled: bool = False
    groups: Any = None


@dataclass(frozen=True)
class ListedExamples:
    """Images, one label for each, and optionally one group for each."""

    images: Sequence[ImageInput]
    labels: np.ndarray
    groups: Any = None

    def __post_init__(self) -> None:
        if self.labels.shape != (len(self.images),):
            count, shape = len(self.images), self.labels.shape
            raise InputError(f"There are {count} images but labels of shape {shape}: give one label an image.")


GivenExamples = StoredExamples | ListedExamples


def find_source(source: StoredExamples) -> tuple[Source, Decisions, Path]:
    found = find_examples(source.location, options=source.options, split="train", allow_unlabelled=True)
    # What review exported holds its decisions already, so later ones about the same folder must not change it.
    is_export = found.confirmed is not None and Path(source.location).is_file()
    usual_name = f"{Path(source.location).name}.decisions.json" if is_export else FILE_NAME
    decisions_file = Path(source.decisions_file or found.decisions_folder / usual_name)
    if source.decisions_file and not source.may_be_new and not decisions_file.is_file():
        raise InputError(f"There is no decisions file at {decisions_file}: check the path.")
    decisions = Decisions.read(decisions_file)
    if not (found.paths or decisions.added() or decisions.loose() or source.allow_unlabelled):
        find_examples(source.location, options=source.options, split="train")  # raises the source's own error
    if decisions.false_reject_rate is None and found.confirmed is not None:
        decisions = replace(decisions, false_reject_rate=_exported_rate(found))
    return found, decisions, decisions_file


def _exported_rate(found: Source) -> float | None:
    cells = {cell.strip() for cell in found.columns.get("false_reject_rate", [])} - {""}
    if not cells:
        return None
    try:
        (rate,) = {float(cell.replace(",", ".")) for cell in cells}
    except ValueError:
        raise InputError("The column false_reject_rate must hold one share in all rows, such as 0.05.") from None
    return rate


def labelled_in_review(found: Source, decisions: Decisions, decisions_file: Path) -> list[tuple[str, Path, str]]:
    """The name, the file and the source's label of each loose image that has a decision, then of each added one."""
    wanted = decisions.loose()
    loose = [(loose_name(found, path), path, NO_LABEL) for path in found.unlabelled] if wanted else []
    added = [(file, decisions_file.parent / file, label) for file, label in decisions.added().items()]
    return [row for row in loose if row[0] in wanted] + added


def loose_name(found: Source, path: Path) -> str:
    """What a decision calls one of the source's unlabelled images."""
    return one_spelling(Path(os.path.relpath(path, found.root)).as_posix())
