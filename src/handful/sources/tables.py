"""Read a table of files and labels, as people, spreadsheets and labelling tools save it."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from handful.errors import InputError
from handful.image_files import identify, open_file
from handful.sources.box_detection import BoxesFound, boxes_in
from handful.sources.columns import NO, YES, Columns, find_columns
from handful.sources.exports import TIMELAPSE, episode_groups, export_of
from handful.sources.headers import Header, find_headers
from handful.sources.left_out import LeftOut
from handful.sources.locating import Places, locate, relative_name
from handful.sources.options import Request
from handful.sources.other_workbooks import other_sheets
from handful.sources.parquet import parquet_sheet, shard_count
from handful.sources.records import is_json, json_sheet
from handful.sources.rows import SEVERAL_CLASSES, Entry, RowReader
from handful.sources.sheets import Sheet
from handful.sources.source import Source, check_limits, header_key, listing, loose_spelling, one_spelling
from handful.sources.splits import split_in
from handful.sources.text_tables import original_text, text_sheets, to_text
from handful.sources.workbooks import xlsx_sheets

MAX_TABLE_BYTES = 100_000_000
TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".json", ".jsonl", ".parquet"})
NO_LABEL = "the rows that have no label"
LABELLERS = ("source", "user", "model")


def read_table(table: Path, request: Request, around: Path | None = None, shards: Sequence[Path] = ()) -> Source:
    """List a table's examples in row order.

    Args:
        around: The folder that the user gave, if the table was found in it. Files that are not where the table says
            are sought there, and its split folders count.
        shards: All the files of a Parquet table that has several, the first of which is `table`.
    """
    notes: list[str] = []
    try:
        _check_shards(table, shards, notes)
        sheets, own_images = open_sheets(table, request.options.encoding, notes, shards)
        header, *others = find_headers(sheets, request.options, request.with_labels)
        if others and header.sheet.name:
            names = listing([found.sheet.name for found in (header, *others)])
            raise InputError(f"the sheets {names} all list examples. Hide or remove all but one.")
        export = export_of(table.name, header.cells)
        columns = find_columns(header, export, request, notes)
        rows = RowReader(header, columns, export, request, notes)
        split_by_folder = (around is not None and not split_in(table.name)) or request.options.split is not None
        entries = list(_limited(rows.entries(split_by_folder), request.limited))
        entries = _without_compound_labels(entries if export.is_exact else _respelled(entries, notes), request, rows)
        if not entries:
            causes = [*notes, *rows.left_out.notes()]
            raise InputError(" ".join([f"it has no rows below the headers {listing(header.cells, 12)}.", *causes]))
        root, splits = own_images or table.parent, {entry.split for entry in entries}
        split = (splits.pop() if len(splits) == 1 else None) or split_in(table.name)
        paths = locate(entries, Places(root, own_images or around or root, split), request, notes)
        source = _source(root, entries, paths, notes, rows.left_out)
        if not source.paths and request.with_labels and not request.allow_unlabelled:
            raise InputError("none of its rows has a label. Fill some in.")
    except BoxesFound as boxes:
        raise boxes_in(table) or BoxesFound(boxes.format, table) from None
    except InputError as error:
        wanted = "examples" if request.with_labels else "images"
        raise InputError(f"Cannot take {wanted} from {table}: {str(error).removesuffix('.')}.") from error
    entries = [entry for entry in entries if entry.label or not request.with_labels]
    source = replace(source, layout=f"the table {table.name}", origin=table)
    source = _with_other_columns(source, header, columns, entries)
    episodes = [cells for name, cells in source.columns.items() if header_key(name) == "episode"]
    if export is TIMELAPSE and episodes and source.paths and source.groups is None:
        folders = ["/".join(PurePosixPath(name).parts[:-1]) for name in source.names]
        return replace(source, groups=episode_groups(episodes[0], folders))
    return source


def _check_shards(table: Path, shards: Sequence[Path], notes: list[str]) -> None:
    count = shard_count(table) or 1
    if shards and len(shards) < count:
        raise InputError(f"its table has {count} files, and only {len(shards)} of them are here. Download the others.")
    if not shards and count > 1:
        notes.append(f"{table.name} is one of {count} files. To read them all, give the folder {table.parent}.")


def open_sheets(
    table: Path, encoding: str | None, notes: list[str], shards: Sequence[Path] = ()
) -> tuple[list[Sheet], Path | None]:
    """Read the file as its content says, whatever its name. A table that holds its images gives their folder too."""
    if not os.path.lexists(table):
        raise InputError("there is no such folder or table.")
    with open_file(table) as stream:
        if identify(stream):
            raise InputError("it is one image. Give a folder of class folders, or a table of paths and labels.")
        if stream.read(4) == b"PAR1":
            sheet, images = parquet_sheet(shards or [table])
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


def _respelled(entries: list[Entry], notes: list[str]) -> list[Entry]:
    """A stray `Cat` among many `cat` is a slip. `A` and `a` are two classes, as are spellings with a folder each."""
    counts, usual = Counter(entry.label for entry in entries), dict[str, str]()
    with_folder = {entry.label for entry in entries if entry.label in re.split(r"[/\\]", entry.name)[:-1]}
    slips = {}
    for label, count in counts.most_common():
        meant = usual.setdefault(loose_spelling(label), label)
        if 2 * count <= counts[meant] and len(loose_spelling(label)) > 2 and label not in with_folder:
            slips[label] = meant
            notes.append(f"Took the label {listing([label])} for the much commoner {listing([meant])}.")
    return [entry._replace(label=slips[entry.label]) if entry.label in slips else entry for entry in entries]


def _without_compound_labels(entries: list[Entry], request: Request, rows: RowReader) -> list[Entry]:
    """`cat; dog` beside `cat` and `dog` may be one class or two. It stays one unless unclear rows are to be skipped."""
    labels = {entry.label for entry in entries if entry.label}
    compound = set()
    for label in labels:
        parts = {part.strip() for part in re.split("[;,|]" if re.search("[;,|]", label) else " ", label)}
        if len(parts) > 1 and parts <= labels:
            compound.add(label)
    if compound and request.options.unclear_rows == "skip":
        rows.left_out.add(SEVERAL_CLASSES, *(entry.name for entry in entries if entry.label in compound))
        return [entry for entry in entries if entry.label not in compound]
    if compound and request.options.unclear_rows is None:
        rows.notes.append(
            f"The labels {listing(sorted(compound))} seem to name several classes each, and were kept as classes of "
            "their own. --unclear-rows skip leaves those rows out."
        )
    return entries


def _source(root: Path, entries: list[Entry], paths: list[Path], notes: list[str], left_out: LeftOut) -> Source:
    source = Source(root, [], [], [], notes, left_out=left_out)
    for entry, path in zip(entries, paths, strict=True):
        if entry.label:
            source.paths.append(path)
            source.names.append(relative_name(path, root))
            source.labels.append(entry.label)
        else:
            source.unlabelled.append(path)
    if source.paths:
        left_out.add(NO_LABEL, *(entry.name for entry in entries if not entry.label))
    return source


def _with_other_columns(source: Source, header: Header, columns: Columns, entries: list[Entry]) -> Source:
    """Add the columns that hold neither files nor classes, and read the three that mean something to Handful."""
    for index, name in enumerate(map(str.strip, header.cells)):
        if name and index not in (columns.path, columns.label, *columns.one_hot):
            cells = [one_spelling(original_text(entry.cells[index].strip())) for entry in entries]
            source.columns.setdefault(name, cells)
    by_key = {header_key(name).replace("labeled", "labelled"): cells for name, cells in source.columns.items()}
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
