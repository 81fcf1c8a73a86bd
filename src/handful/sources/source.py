"""A list of labelled examples, and the limits on its size."""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from handful.errors import InputError
from handful.sources.left_out import LeftOut
from handful.sources.left_out import listing as listing

MAX_EXAMPLES = 20_000
MAX_CLASSES = 1_000


@dataclass(frozen=True)
class Source:
    """The examples in a folder, an archive or a table. The lists that describe examples run in step.

    Attributes:
        root: The folder that was read, or the table's folder. For an archive, it is a temporary folder.
        paths: The files, usable from the current directory while the process lives. Some may prove unreadable.
        names: The same files relative to `root`, with forward slashes and in one spelling; never absolute.
        labels: Each file's class, in one spelling.
        notes: Sentences for the user on what was left out or assumed.
        layout: What kind of source it is, such as "class folders".
        origin: The folder of class folders, or the table, that gave the labels. In an archive, it is temporary.
        left_out: The files that are no examples, with the reasons. `notes` sums them up.
        unlabelled: Images that are no examples: those in no class folder, or in rows without a label.
        columns: A table's other columns, by header.
        groups: The table's column `group`, if it has one. An empty cell stands for no group.
        confirmed: The table's column `confirmed`, if it has one.
        labelled_by: The table's column `labelled_by`, if it has one: "source", "user" or "model".
        boxes: In a source with boxes, each row's x0, y0, x1 and y1 in pixels of the upright frame. An image then has a
            row for each box. Where the label is "", the row is an empty image (None) or a region that is not counted.
    """

    root: Path
    paths: list[Path]
    names: list[str]
    labels: list[str]
    notes: list[str]
    layout: str = "class folders"
    origin: Path = Path()
    left_out: LeftOut = field(default_factory=LeftOut)
    unlabelled: list[Path] = field(default_factory=list)
    columns: dict[str, list[str]] = field(default_factory=dict)
    groups: list[str] | None = None
    confirmed: list[bool] | None = None
    labelled_by: list[str] | None = None
    boxes: list[tuple[float, float, float, float] | None] | None = None

    def column(self, name: str) -> list[str]:
        """One of the table's other columns, whatever the case and punctuation of its header."""
        for header in sorted(self.columns, key=lambda header: header != name):
            if header_key(header) == header_key(name):
                return self.columns[header]
        others = f"its other columns are {listing(list(self.columns), 12)}"
        raise InputError(f"The source has no column {name!r}: {others if self.columns else 'use a table with one'}.")


def one_spelling(text: str) -> str:
    """The form in which to compare labels and names. macOS stores an accent apart from its letter; others do not."""
    return unicodedata.normalize("NFC", text)


def loose_spelling(label: str) -> str:
    """A label without what differs between two people's typing: case, width, spaces around it and a final full stop."""
    return unicodedata.normalize("NFKC", label).casefold().strip().rstrip(".")


def header_key(cell: str) -> str:
    """A header without its case, spaces and punctuation."""
    return re.sub(r"[\s_\-:.*#\"'`\ufeff]", "", unicodedata.normalize("NFKC", cell)).lower()


def check_limits(examples: int, classes: int) -> None:
    """Refuse more than a model can hold. Readers call it as they go, so that a huge source is refused quickly."""
    if examples > MAX_EXAMPLES:
        raise InputError(f"There are over {MAX_EXAMPLES:,} examples, the limit for a model. Use fewer of each class.")
    if classes > MAX_CLASSES:
        raise InputError(f"There are over {MAX_CLASSES:,} classes, the limit for a model. Merge or drop some.")
