"""Read a table of files and labels, as people, spreadsheets and labelling tools save it."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from handful.errors import InputError
from handful.image_files import identify, open_file
from handful.sources.columns import NO, YES, Columns, find_columns
from handful.sources.headers import Header, find_headers
from handful.sources.locating import Places, locate, relative_name
from handful.sources.options import Request
from handful.sources.other_workbooks import other_sheets
from handful.sources.parquet import parquet_sheet
from handful.sources.records import is_json, json_sheet
from handful.sources.rows import Entry, read_rows
from handful.sources.sheets import Sheet
from handful.sources.source import Source, check_limits, header_key, listing, one_spelling
from handful.sources.splits import split_in
from handful.sources.text_tables import original_text, text_sheets, to_text
from handful.sources.workbooks import xlsx_sheets

MAX_TABLE_BYTES = 100_000_000
TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".json", ".jsonl", ".parquet"})
LABELLERS = ("source", "user", "model")


def read_table(table: Path, request: Request, around: Path | None = None) -> Source:
    """List a table's examples in row order. Files that are not where it says are sought in `around`, or its folder."""
    notes: list[str] = []
    try:
        sheets, own_images = open_sheets(table, request.options.encoding, notes)
        header, *others = find_headers(sheets, request.options)
        if others and header.sheet.name:
            names = listing([found.sheet.name for found in (header, *others)])
            raise InputError(f"the sheets {names} all list examples. Hide or remove all but one.")
        columns = find_columns(header, request.options, notes)
        entries = list(_limited(read_rows(header, columns, request.options.unclear_rows, notes), request.limited))
        entries = _without_compound_labels(entries, request, notes)
        if not entries:
            raise InputError(" ".join([f"it has no rows below the headers {listing(header.cells, 12)}.", *notes]))
        root = own_images or table.parent
        paths = locate(entries, Places(root, own_images or around or root, split_in(table.name)), request, notes)
        source = _source(root, entries, paths, notes)
        if not source.paths and not request.allow_unlabelled:
            raise InputError("none of its rows has a label. Fill some in.")
    except InputError as error:
        raise InputError(f"Cannot take examples from {table}: {str(error).removesuffix('.')}.") from error
    source = replace(source, layout=f"the table {table.name}", origin=table)
    return _with_other_columns(source, header, columns, [entry for entry in entries if entry.label])


def open_sheets(table: Path, encoding: str | None, notes: list[str]) -> tuple[list[Sheet], Path | None]:
    """Read the file as its content says, whatever its name. A table that holds its images gives their folder too."""
    if not os.path.lexists(table):
        raise InputError("there is no such folder or table.")
    with open_file(table) as stream:
        if identify(stream):
            raise InputError("it is one image. Give a folder of class folders, or a table of paths and labels.")
        if stream.read(4) == b"PAR1":
            sheet, images = parquet_sheet(stream, table.stat().st_size)
            return [sheet], images
        stream.seek(0)
        content = stream.read(MAX_TABLE_BYTES + 1)
    if len(content) > MAX_TABLE_BYTES:
        raise InputError(f"it is over the limit of {MAX_TABLE_BYTES // 10**6} MB for a table.")
    is_zip = content.startswith(b"PK\x03\x04")
    if content.startswith(b"\xd0\xcf\x11\xe0") or (is_zip and b"opendocument" in content[:100]):
        return other_sheets(content), None
    if is_zip:
        return xlsx_sheets(content), None
    text = to_text(content, encoding, notes)
    return [json_sheet(text)] if is_json(text) else text_sheets(text), None


def _limited(entries: Iterator[Entry], limited: bool) -> Iterator[Entry]:
    examples, classes = 0, set()
    for entry in entries:
        if limited and entry.label:
            examples += 1
            classes.add(entry.label)
            check_limits(examples, len(classes))
        yield entry


def _without_compound_labels(entries: list[Entry], request: Request, notes: list[str]) -> list[Entry]:
    """`cat; dog` beside `cat` and `dog` may be one class or two. It stays one unless unclear rows are to be skipped."""
    labels = {entry.label for entry in entries if entry.label}
    compound = set()
    for label in labels:
        parts = {part.strip() for part in re.split("[;,|]" if re.search("[;,|]", label) else " ", label)}
        if len(parts) > 1 and parts <= labels:
            compound.add(label)
    if compound and request.options.unclear_rows == "skip":
        notes.append(f"Left out the rows labelled {listing(sorted(compound))}, which name several classes.")
        return [entry for entry in entries if entry.label not in compound]
    if compound and request.options.unclear_rows is None:
        notes.append(
            f"The labels {listing(sorted(compound))} seem to name several classes each, and were kept as classes of "
            "their own. --unclear-rows skip leaves those rows out."
        )
    return entries


def _source(root: Path, entries: list[Entry], paths: list[Path], notes: list[str]) -> Source:
    source = Source(root, [], [], [], notes)
    for entry, path in zip(entries, paths, strict=True):
        if entry.label:
            source.paths.append(path)
            source.names.append(relative_name(path, root))
            source.labels.append(entry.label)
        else:
            source.unlabelled.append(path)
    if source.unlabelled and source.paths:
        notes.append(f"Left out the rows that have no label: {listing([path.name for path in source.unlabelled], 3)}.")
    return source


def _with_other_columns(source: Source, header: Header, columns: Columns, entries: list[Entry]) -> Source:
    """Add the columns that hold neither files nor classes, and read the three that mean something to Handful."""
    for index, name in enumerate(map(str.strip, header.cells)):
        if name and index not in (columns.path, columns.label, *columns.one_hot):
            cells = [one_spelling(original_text(entry.cells[index].strip())) for entry in entries]
            source.columns.setdefault(name, cells)
    by_key = {header_key(name).replace("labeled", "labelled"): cells for name, cells in source.columns.items()}
    if splits := {split_in(cell) for cell in set(by_key.get("split", []))} - {None, "train"}:
        source.notes.append(f"All rows were read, also those whose split is {listing(sorted(map(str, splits)))}.")
    confirmed = _known_values(by_key, "confirmed", YES | NO, source.notes)
    labelled_by = _known_values(by_key, "labelledby", frozenset({*LABELLERS, ""}), source.notes)
    return replace(
        source,
        groups=by_key.get("group"),
        confirmed=None if confirmed is None else [cell in YES for cell in confirmed],
        labelled_by=None if labelled_by is None else [cell or "source" for cell in labelled_by],
    )


def _known_values(columns: dict[str, list[str]], key: str, known: frozenset[str], notes: list[str]) -> list[str] | None:
    """A column's cells in lower case. One with other values is the user's own, and means something else."""
    if key not in columns:
        return None
    cells = [cell.lower() for cell in columns[key]]
    if unknown := sorted(set(cells) - known):
        notes.append(f"Ignored the column {key.replace('dby', 'd_by')!r}, since it holds {listing(unknown, 3)}.")
        return None
    return cells
