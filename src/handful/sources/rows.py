"""Read each row of a table as a file and its class, or say what is wrong with it."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import compress
from typing import Any, NamedTuple

from handful.errors import InputError
from handful.sources.columns import NO, YES, Columns, split_of
from handful.sources.exports import Export
from handful.sources.headers import Header, is_ruler, names_image
from handful.sources.left_out import LeftOut
from handful.sources.options import Request
from handful.sources.sheets import filled, used_width
from handful.sources.source import header_key, listing, one_spelling
from handful.sources.splits import OTHER_SPLITS, in_wanted_split, splits_of_paths
from handful.sources.text_tables import original_text

JOINER = " + "
SEVERAL_CLASSES = "the rows that have several classes"

_REMARK = re.compile(r"\s*(#|```|(grand )?(total|sum|count)\b\W*$)", re.IGNORECASE)
_HALF_CHARACTER = re.compile("[\ud800-\udc7f\udd00-\udfff]")  # the surrogates between these stand for undecodable bytes
_PYTHON_LIST = re.compile(r"\[('[^']*'(, ?'[^']*')*)\]")


class Entry(NamedTuple):
    """A row that names a file.

    Attributes:
        label: Empty if it has none.
        split: The part of the data set that it belongs to, if the table says so.
    """

    number: int
    file: str
    folder: str
    cells: list[str]
    label: str = ""
    split: str | None = None

    @property
    def name(self) -> str:
        """Its file, as the table writes it."""
        return f"{self.folder}/{self.file.strip()}" if self.folder else self.file


class RowReader:
    """Reads the rows below a header. Those that it passes over go into `left_out`, or else into `notes`."""

    def __init__(self, header: Header, columns: Columns, export: Export, request: Request, notes: list[str]) -> None:
        self.header, self.columns, self.export, self.request = header, columns, export, request
        self.notes, self.left_out = notes, LeftOut()

    def entries(self, split_by_folder: bool) -> Iterator[Entry]:
        """The rows of the wanted split. With `split_by_folder`, paths such as `test/1.jpg` give splits too."""
        rows: Iterable[Entry] = self._not_deleted(self._rows())
        if self.columns.split is not None or split_by_folder:
            rows = self._in_wanted_split(list(rows))
        unclear_rows, joined = self.request.options.unclear_rows, []
        for row in rows:
            labels = self._labels(row)
            if self.request.with_labels:
                with self._blaming(row.number, row.cells):
                    _check_labels(labels, bool(unclear_rows) or self.export.may_lack_label, unclear_rows)
            if len(labels) > 1 and unclear_rows == "skip":
                self.left_out.add(SEVERAL_CLASSES, row.name)
                continue
            joined += [row.name] * (len(labels) > 1)
            yield row._replace(label=one_spelling(JOINER.join(sorted(labels))))
        if joined:
            self.notes.append(f"Joined the classes of the rows that have several classes: {listing(joined, 3)}.")

    def _rows(self) -> Iterator[Entry]:
        header, columns = self.header, self.columns
        top = [cells for number, cells in header.sheet.top if number > header.number and columns.path < len(cells)]
        has_endings = any(names_image(cells[columns.path]) for cells in top)
        chosen = max(index or 0 for index in (columns.path, columns.label, columns.split, columns.folder)) + 1
        width = len(header.cells) or max(chosen, *map(len, top[:1]), 2)
        needed, remarks = max(used_width(header.cells), chosen), []
        for number, cells in header.sheet.below(header.number):
            if not filled(cells) or cells == header.cells or is_ruler(cells):
                continue
            cells = cells + [""] * (needed - len(cells))
            if _is_remark(cells, cells[columns.path], has_endings):
                remarks.append(filled(cells)[0])
                continue
            with self._blaming(number, cells):
                _check_shape(cells, columns, width if header.sheet.delimited else len(cells))
            folder = "" if columns.folder is None else cells[columns.folder].strip()
            yield Entry(number, cells[columns.path], folder, cells)
        if remarks:
            self.notes.append(f"Passed over rows that name no image: {listing(remarks, 3)}.")

    def _not_deleted(self, rows: Iterator[Entry]) -> Iterator[Entry]:
        """Timelapse keeps the rows of the images that were flagged for deletion."""
        flags = [index for index, cell in enumerate(self.header.cells) if header_key(cell) == "deleteflag"]
        for row in rows:
            if flags and flags[0] not in self.columns.one_hot and row.cells[flags[0]].strip().lower() in YES:
                self.left_out.add("the rows that are flagged for deletion", row.name)
            else:
                yield row

    def _in_wanted_split(self, rows: list[Entry]) -> list[Entry]:
        if (column := self.columns.split) is None:
            splits = splits_of_paths(list(map(self._folders_besides_class, rows)))
        else:
            title = self.header.cells[column] if self.header.cells else ""
            of_cell = {cell: split_of(cell, title) for cell in {row.cells[column] for row in rows}}
            splits = [of_cell[row.cells[column]] for row in rows]
        if splits is None:
            return rows
        labelled = [split for row, split in zip(rows, splits, strict=True) if self._labels(row)]
        wanted = in_wanted_split(splits, labelled if self.request.with_labels else splits, self.request.split)
        self.left_out.add(OTHER_SPLITS, *(row.name for row, is_in in zip(rows, wanted, strict=True) if not is_in))
        return [row._replace(split=split) for row, split in compress(zip(rows, splits, strict=True), wanted)]

    def _folders_besides_class(self, row: Entry) -> list[str]:
        """A class may be called `train`, and its folder is then no split."""
        labels = self._labels(row)
        return [folder for folder in re.split(r"[/\\]", row.name)[:-1] if folder not in labels]

    def _labels(self, row: Entry) -> list[str]:
        if self.columns.one_hot:
            with self._blaming(row.number, row.cells):
                return _marked(row.cells, self.columns, self.header)
        return [] if self.columns.label is None else _written(row.cells, self.columns, self.export.is_exact)

    @contextmanager
    def _blaming(self, number: int, cells: list[str]) -> Iterator[None]:
        """Make an error name the row."""
        try:
            yield
        except InputError as error:
            headers = f" The headers are {listing(self.header.cells, 12)}." if self.header.cells else ""
            raise InputError(f"row {number} {error} It holds {listing(filled(cells), 12)}.{headers}") from error


def _is_remark(cells: list[str], file: str, has_endings: bool) -> bool:
    """Whether a row is a total, a comment or a footnote. `has_endings` says that the table's files have endings."""
    if names_image(file):
        return False
    first, *rest = filled(cells)
    if has_endings:
        is_footnote = not rest and first == cells[0] == file
        return is_footnote or bool(_REMARK.match(first) and (file in (first, "") or file.strip().isdigit()))
    return bool(_REMARK.match(first)) and file in (first, "") and not (rest and first.startswith("#"))  # `#12` is an id


def _check_shape(cells: list[str], columns: Columns, width: int) -> None:
    if filled(cells[width:]):
        raise InputError(f"has more than {width} cells. Put a name that holds the delimiter in quotation marks.")
    if not cells[columns.path].strip():
        raise InputError("has no path. Fill it in or remove the row.")


def _check_labels(labels: list[str], may_lack_label: bool, unclear_rows: str | None) -> None:
    if any(map(_HALF_CHARACTER.search, labels)):
        raise InputError("has a label with a broken Unicode escape. Correct it.")
    if not labels and not may_lack_label:
        raise InputError("has no label. Fill it in, or leave such rows out with --unclear-rows skip.")
    if len(labels) > 1 and not unclear_rows:
        raise InputError(
            f"has several classes, {listing(labels)}, and an image can have only one. Leave such rows out with "
            "--unclear-rows skip, or make each combination a class with --unclear-rows join."
        )


def _marked(cells: list[str], columns: Columns, header: Header) -> list[str]:
    """The classes whose columns are marked in a row. Roboflow has a column for the images of no class."""
    marks = {header.cells[index].strip(): cells[index].strip().lower() for index in columns.one_hot}
    if odd := [name for name, mark in marks.items() if mark not in YES and mark not in NO]:
        raise InputError(f"has neither 0 nor 1 under {listing(odd)}. Mend it, or give --label-column.")
    return [name for name, mark in marks.items() if mark in YES and name != "Unlabeled"]


def _written(cells: list[str], columns: Columns, is_exact: bool) -> list[str]:
    """The classes in a row's label cell: its text, or the items of a list as JSON or Python writes one."""
    cell = cells[columns.label or 0]
    # Spaces around a label are a slip, unless Handful wrote them or the class folder has them too.
    if not is_exact and original_text(cell) not in cells[columns.path].replace("\\", "/").split("/")[:-1]:
        cell = cell.strip().strip("\0")  # fixed-width exports fill a cell up with NULs
        if _PYTHON_LIST.fullmatch(cell):
            return list(dict.fromkeys(filled(re.findall("'([^']*)'", cell))))
        if cell.startswith(("[", '{"')):
            with suppress(ValueError, RecursionError):
                return list(dict.fromkeys(filled(_listed(json.loads(cell)))))
    return [original_text(cell)] if cell else []


def _listed(value: Any) -> list[str]:
    """The classes in a JSON list, or in Label Studio's choices or taxonomy, whose items are paths through a tree."""
    if isinstance(value, dict) and ("choices" in value or "taxonomy" in value):
        return _listed(value.get("choices") or value.get("taxonomy") or [])
    if not isinstance(value, list):
        raise ValueError("not a list of classes")
    labels = []
    for item in value:
        if isinstance(item, dict):
            labels += _listed(item)
        else:
            labels.append("/".join(map(str, item)) if isinstance(item, list) else str(item).strip())
    return labels
