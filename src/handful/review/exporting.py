"""The reviewed examples as a table, a folder or a ZIP archive, from each of which `fit` builds the reviewed model."""

import io
import json
import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from pathlib import Path, PurePosixPath

import numpy as np

from handful.errors import InputError
from handful.files import replacing, write_whole
from handful.images.clips import FrameInClip
from handful.model.exported_options import OPTIONS_COLUMN, SITE_COLUMN, options_record
from handful.model.groups import lasting_names
from handful.model.options import DEFAULT_RATE
from handful.model.pipeline import Pipeline
from handful.report.copying import folder_names
from handful.report.listing import write_csv
from handful.review.clips import unchanged_frame
from handful.review.library import COPY_NAME_LENGTH, Snapshot, unchanged_content

COLUMNS = ("path", "label", "group", "confirmed", "labelled_by")
TABLE_IN_FOLDER = "metadata.csv"
OPTIONS_FOLDER = ".options"  # for the files that options name; it is hidden, so that it is no class
KEPT_FOR_TABLES = "exported"  # beside the stored copies, which a later undo may delete


def write_corrected_table(snapshot: Snapshot, pipeline: Pipeline, target: Path, absolute: bool = False) -> None:
    """Its paths start from its own folder, unless they are `absolute` because nobody knows where it will lie."""

    def path_to(file: Path) -> str:
        full, start = file.absolute().parent.resolve() / file.name, target.parent.resolve()
        return (full if absolute or full.drive != start.drive else Path(os.path.relpath(full, start))).as_posix()

    paths = {}
    for row in _rows(snapshot):
        file, content = snapshot.table.paths[row], _content(snapshot, row)
        if row in snapshot.images.copies or isinstance(file, FrameInClip):
            name = (
                f"{snapshot.table.hashes[row][:COPY_NAME_LENGTH]}.png" if isinstance(file, FrameInClip) else file.name
            )
            file = (file.parent if isinstance(file, Path) else snapshot.images.copy_folder) / KEPT_FOR_TABLES / name
            write_whole(file, content)
        paths[row] = path_to(file)
    options = options_record(pipeline, lambda option, path: path_to(path))
    write_whole(target, _table(snapshot, pipeline, paths, options))


def write_corrected_folder(snapshot: Snapshot, pipeline: Pipeline, target: Path) -> None:
    write_folder(_files(snapshot, pipeline), target)


def write_corrected_archive(snapshot: Snapshot, pipeline: Pipeline, target: Path) -> None:
    write_archive(_files(snapshot, pipeline), target)


def write_folder(files: Iterable[tuple[str, bytes]], target: Path) -> None:
    """`files` are places and contents. `target` must not exist yet. It appears when it is whole."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
        partial = Path(scratch, "corrected")
        for place, content in files:
            (partial / place).parent.mkdir(parents=True, exist_ok=True)
            (partial / place).write_bytes(content)
        partial.rename(target)


def write_archive(files: Iterable[tuple[str, bytes]], target: Path) -> None:
    with replacing(target) as partial, zipfile.ZipFile(partial, "w") as archive:
        for place, content in files:
            archive.writestr(place, content)


class OptionFiles:
    """The files that options name, of which an export holds copies."""

    def __init__(self) -> None:
        self._paths: dict[str, Path] = {}

    def place_of(self, option: str, path: Path) -> str:
        place = f"{OPTIONS_FOLDER}/{option}-{len(self._paths) + 1}/{path.resolve().name}"
        self._paths[place] = path
        return place

    def copies(self) -> Iterator[tuple[str, bytes]]:
        for place, path in self._paths.items():
            yield from _copy_of(path, place)


def _rows(snapshot: Snapshot) -> list[int]:
    if not snapshot.has_examples:
        raise InputError("No image has a label yet, so there is nothing to export.")
    return list(np.flatnonzero(snapshot.is_example & snapshot.table.readable).tolist())


def _content(snapshot: Snapshot, row: int) -> bytes:
    place = snapshot.table.paths[row]
    read = unchanged_frame if isinstance(place, FrameInClip) else unchanged_content
    return read(snapshot.title(row), place, snapshot.table.hashes[row])


def _table(snapshot: Snapshot, pipeline: Pipeline, paths: Mapping[int, str], options: Mapping[str, object]) -> bytes:
    """CSV that starts with the mark that tells Excel it is UTF-8. Found groups are written out, as stated ones."""
    table, rows = snapshot.table, sorted(paths)
    found = lasting_names(pipeline.task.grouping(table[rows], snapshot.options).group.tolist(), table.hashes[rows])
    settings = {"false_reject_rate": repr(snapshot.rate)} if snapshot.rate != DEFAULT_RATE else {}
    settings |= {OPTIONS_COLUMN: json.dumps(options)} if options else {}
    records = (
        {
            "path": paths[row],
            "label": str(table.labels[row]),
            "group": table.groups[row] or name,
            "confirmed": "true" if table.confirmed[row] else "false",
            "labelled_by": str(table.labelled_by[row]),
            SITE_COLUMN: table.sites[row],
        }
        | settings
        for row, name in zip(rows, found, strict=True)
    )
    text = io.StringIO()
    write_csv(text, (*COLUMNS, *settings, *[SITE_COLUMN] * bool(pipeline.options.sites)), records)
    return text.getvalue().encode("utf-8-sig", "surrogateescape")


def _files(snapshot: Snapshot, pipeline: Pipeline) -> Iterator[tuple[str, bytes]]:
    """The corrected folder. Its table keeps the names that a folder cannot have, and what is known of each image."""
    places, option_files = _places(snapshot), OptionFiles()
    yield TABLE_IN_FOLDER, _table(snapshot, pipeline, places, options_record(pipeline, option_files.place_of))
    for row, place in places.items():
        yield place, _content(snapshot, row)
    yield from option_files.copies()


def _copy_of(path: Path, place: str) -> Iterator[tuple[str, bytes]]:
    """A file, or the files under a folder that are not hidden."""
    if not path.is_dir():
        yield place, path.read_bytes()
        return
    for inner in sorted(path.iterdir()):
        if not inner.name.startswith(".") and (inner.is_file() or inner.is_dir()) and not _is_loop(inner):
            yield from _copy_of(inner, f"{place}/{inner.name}")


def _is_loop(path: Path) -> bool:
    return path.is_symlink() and path.resolve() in {folder.resolve() for folder in path.parents}


def _places(snapshot: Snapshot) -> dict[int, str]:
    """Where each row goes in the corrected folder. Of two with one name, the newcomer gets a number."""
    labels, was = snapshot.table.labels.tolist(), snapshot.source.labels.tolist()
    rows = sorted(_rows(snapshot), key=lambda row: row in snapshot.images.copies or was[row] != labels[row])
    folders = folder_names({labels[row] for row in rows}, reserved=[TABLE_IN_FOLDER])
    places, taken = {}, set()
    for row in rows:
        name = snapshot.title(row) + ".png" * isinstance(snapshot.table.paths[row], FrameInClip)
        (safe,) = folder_names([PurePosixPath(name).name]).values()
        stem, ending = PurePosixPath(safe).stem, PurePosixPath(safe).suffix
        free = (f"{folders[labels[row]]}/{stem}{f' ({number})' * (number > 1)}{ending}" for number in count(1))
        places[row] = next(place for place in free if place.casefold() not in taken)
        taken.add(places[row].casefold())
    return places
