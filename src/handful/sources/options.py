"""What a user can say to settle a doubt about a source, and what a caller asks of its readers."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from handful.errors import InputError


@dataclass(frozen=True)
class SourceOptions:
    """Answers to what a source leaves in doubt. None lets the source decide.

    Attributes:
        encoding: Of a text table, or of the names in a ZIP archive.
        path_column: The table's column of files, by header or by number from 1.
        label_column: The table's column of classes, likewise.
        images: Where the files that a table names are: a folder, or a pattern such as `train/*.jpg`.
        unclear_rows: "skip" leaves out the rows that have no class or several. "join" makes one class of several.
        class_level: Which of several levels of folders holds the classes: a number from 1, "last" or "all".
        split: Which part of a data set to read, in place of the one that suits the command: "train", "val", "test"
            or "all".
    """

    encoding: str | None = None
    path_column: str | None = None
    label_column: str | None = None
    images: str | None = None
    unclear_rows: str | None = None
    class_level: str | None = None
    split: str | None = None

    def __post_init__(self) -> None:
        if self.unclear_rows not in (None, "skip", "join"):
            raise InputError(f"--unclear-rows takes 'skip' or 'join', not {self.unclear_rows!r}.")
        if self.class_level is not None and not re.fullmatch("[1-9][0-9]?|last|all", self.class_level):
            raise InputError(f"--class-level takes a number from 1, 'last' or 'all', not {self.class_level!r}.")
        if self.split not in (None, "train", "val", "test", "all"):
            raise InputError(f"--split takes 'train', 'val', 'test' or 'all', not {self.split!r}.")


@dataclass(frozen=True)
class Request:
    """The arguments of `find_examples`, as its readers get them.

    Attributes:
        unpacked: The folder of the archive that is being read, if any. Its tables may name no file outside it.
        with_labels: False if only a table's files are wanted, so that it needs no labels.
        with_boxes: Whether the examples are the objects that boxes mark, and not whole images.
        with_clips: Whether a clip in a class folder is an example.
    """

    options: SourceOptions
    limited: bool
    split: str | None
    allow_unlabelled: bool = False
    known_classes: Collection[str] = ()
    folders_are_groups: bool = False
    unpacked: Path | None = None
    with_labels: bool = True
    with_boxes: bool = False
    with_clips: bool = False
