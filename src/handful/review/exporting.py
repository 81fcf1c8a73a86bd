"""The reviewed examples as a table, a folder or a ZIP archive, from each of which `fit` builds the reviewed model."""

import io
import os
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path, PurePosixPath

import numpy as np

from handful.errors import InputError
from handful.files import replacing, write_whole
from handful.model.groups import grouping_of, lasting_names
from handful.model.options import DEFAULT_RATE
from handful.report.copying import folder_names
from handful.report.listing import write_csv
from handful.review.library import Snapshot, unchanged_content

COLUMNS = ("path", "label", "group", "confirmed", "labelled_by")
TABLE_IN_FOLDER = "metadata.csv"
KEPT_FOR_TABLES = "exported"  # beside the stored copies, which a later undo may delete


def write_corrected_table(snapshot: Snapshot, target: Path, absolute: bool = False) -> None:
    """Its paths start from its own folder, unless they are `absolute` because nobody knows where it will lie."""
    paths = {}
    for row in _rows(snapshot):
        file, content = snapshot.table.paths[row], _content(snapshot, row)
        if row in snapshot.images.copies:
            file = file.parent / KEPT_FOR_TABLES / file.name
            write_whole(file, content)
        full, start = file.parent.resolve() / file.name, target.parent.resolve()
        paths[row] = (full if absolute or full.drive != start.drive else Path(os.path.relpath(full, start))).as_posix()
    write_whole(target, _table(snapshot, paths))


def write_corrected_folder(snapshot: Snapshot, target: Path) -> None:
    """`target` must not exist yet. It appears when it is whole."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
        partial = Path(scratch, "corrected")
        for place, content in _files(snapshot):
            (partial / place).parent.mkdir(parents=True, exist_ok=True)
            (partial / place).write_bytes(content)
        partial.rename(target)


def write_corrected_archive(snapshot: Snapshot, target: Path) -> None:
    with replacing(target) as partial, zipfile.ZipFile(partial, "w") as archive:
        for place, content in _files(snapshot):
            archive.writestr(place, content)


def _rows(snapshot: Snapshot) -> list[int]:
    if not snapshot.has_examples:
        raise InputError("No image has a label yet, so there is nothing to export.")
    return list(np.flatnonzero(snapshot.is_example & snapshot.table.readable).tolist())


def _content(snapshot: Snapshot, row: int) -> bytes:
    return unchanged_content(snapshot.title(row), snapshot.table.paths[row], snapshot.table.hashes[row])


def _table(snapshot: Snapshot, paths: Mapping[int, str]) -> bytes:
    """CSV that starts with the mark that tells Excel it is UTF-8. Found groups are written out, as stated ones."""
    table, rows = snapshot.table, sorted(paths)
    found = lasting_names(grouping_of(table[rows], snapshot.options.groups).group.tolist(), table.hashes[rows])
    records = (
        {
            "path": paths[row],
            "label": str(table.labels[row]),
            "group": table.groups[row] or name,
            "confirmed": "true" if table.confirmed[row] else "false",
            "labelled_by": str(table.labelled_by[row]),
            "false_reject_rate": repr(snapshot.rate),
        }
        for row, name in zip(rows, found, strict=True)
    )
    text = io.StringIO()
    write_csv(text, COLUMNS + ("false_reject_rate",) * (snapshot.rate != DEFAULT_RATE), records)
    return text.getvalue().encode("utf-8-sig", "surrogateescape")


def _files(snapshot: Snapshot) -> Iterator[tuple[str, bytes]]:
    """The corrected folder. Its table keeps the names that a folder cannot have, and what is known of each image."""
    places = _places(snapshot)
    yield TABLE_IN_FOLDER, _table(snapshot, places)
    for row, place in places.items():
        yield place, _content(snapshot, row)


def _places(snapshot: Snapshot) -> dict[int, str]:
    """Where each row goes in the corrected folder. Of two with one name, the newcomer gets a number."""
    labels, was = snapshot.table.labels.tolist(), snapshot.source.labels.tolist()
    rows = sorted(_rows(snapshot), key=lambda row: row in snapshot.images.copies or was[row] != labels[row])
    folders = folder_names({labels[row] for row in rows}, reserved=[TABLE_IN_FOLDER])
    places, taken = {}, set()
    for row in rows:
        (safe,) = folder_names([PurePosixPath(snapshot.title(row)).name]).values()
        stem, ending = PurePosixPath(safe).stem, PurePosixPath(safe).suffix
        free = (f"{folders[labels[row]]}/{stem}{f' ({number})' * (number > 1)}{ending}" for number in count(1))
        places[row] = next(place for place in free if place.casefold() not in taken)
        taken.add(places[row].casefold())
    return places
