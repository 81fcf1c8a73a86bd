"""The one rule for finding the file that a row names.

A path is taken as it is written, relative to the table. If most of a table's files are not there, the table's paths
start somewhere else or are only names, and the files are searched for. All rows of a table are found in the same way.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from handful.errors import InputError
from handful.files import ON_WINDOWS
from handful.sources.options import Request
from handful.sources.rows import Entry
from handful.sources.searching import folded, images_under, search
from handful.sources.source import listing, one_spelling
from handful.sources.text_tables import original_text
from handful.sources.walking import is_folder, visible_entries

_FULL_WINDOWS_PATH = re.compile(r"([A-Za-z]:)?[/\\]")
_ADDRESS = re.compile(r"[a-z][a-z0-9]+://|/data/(upload|local-files)/")


class Places(NamedTuple):
    """Where a table's files may be.

    Attributes:
        root: The folder in which its paths should start.
        around: The folder to search otherwise.
        split: The split of the rows, or that the table is named after. `train.csv` means the files in `train/`.
    """

    root: Path
    around: Path
    split: str | None


def locate(entries: list[Entry], places: Places, request: Request, notes: list[str]) -> list[Path]:
    """Each row's file, from the first attempt that finds most of them, or else from the one that finds more."""
    cells = [entry.name for entry in entries]
    best: list[Path | None] = [None] * len(cells)
    best_count, best_note = 0, ""
    for found, note in _attempts(cells, [entry.file for entry in entries], places, request):
        if (count := sum(map(bool, found))) > best_count:
            best, best_count, best_note = found, count, note
        if 2 * best_count > len(cells):
            break
    paths = [path or _expected(cell, places.root, request.unpacked) for path, cell in zip(best, cells, strict=True)]
    if not best_count:
        raise InputError(
            f"none of its files exists; the first would be {str(paths[0])!r}. "
            + " ".join(["Paths are relative to the table's folder, unless --images names another.", *notes])
        )
    if best_note:
        first = next(index for index, path in enumerate(best) if path)
        notes.append(f"{best_note}: {listing([cells[first]])} is {paths[first]}.")
    return paths


def _attempts(
    cells: list[str], files: list[str], places: Places, request: Request
) -> Iterator[tuple[list[Path | None], str]]:
    """Yield what each attempt finds, the surest first, with a note. `files` are the cells without a folder column."""
    images, unpacked, is_joined = request.options.images, request.unpacked, cells != files
    from_here = "The paths start in the current folder"  # as `handful suggest` writes them
    if not images:
        yield _as_written(cells, places.root, unpacked), "Joined the columns of folder and file" if is_joined else ""
        if is_joined and len(set(files)) == len(set(cells)):
            yield _as_written(files, places.root, unpacked), ""
        if any("/" in _tidy(cell) for cell in cells):
            yield _as_written(cells, places.root / "..", unpacked), "The paths start in the folder above the table's"
            yield _as_written(cells, Path(), unpacked), from_here
    candidates = images_under(places.around, images)
    yield search([_tidy(cell) for cell in cells], candidates, places.split), "Found the table's files by their names"
    if not images:
        yield _as_written(cells, Path(), unpacked), from_here


def _as_written(cells: list[str], base: Path, unpacked: Path | None) -> list[Path | None]:
    """Each cell's file relative to `base`, if it exists. In an archive, nothing outside `unpacked` counts."""
    entries = cache(_entries_by_name)
    found: list[Path | None] = []
    for cell in cells:
        exact = original_text(cell.rstrip(" ") if ON_WINDOWS else cell)  # where "a.png " would be found as it is
        if unpacked and not all(_is_inside(base / written, unpacked) for written in (exact, _tidy(cell))):
            found.append(None)
        elif os.path.lexists(path := base / exact) and not is_folder(path):
            found.append(path)
        else:
            found.append(_respelled(base, _tidy(cell), entries))
    return found


def _expected(cell: str, base: Path, unpacked: Path | None) -> Path:
    """Where a file that was not found should have been. Reading it will report that it is missing."""
    path = base / _tidy(cell)
    return base / ".missing" / path.name if unpacked and not _is_inside(path, unpacked) else path


def relative_name(path: Path, root: Path) -> str:
    """A file's name for the model file, which holds no absolute path."""
    try:
        name = Path(os.path.relpath(path, root)).as_posix()
    except ValueError:  # it is on another drive
        name = path.name
    is_from_windows = _FULL_WINDOWS_PATH.match(name) and not os.path.lexists(path)
    return one_spelling(path.name if is_from_windows else name)


def _is_inside(path: Path, folder: Path) -> bool:
    return Path(os.path.normpath(path)).is_relative_to(folder)


def _tidy(cell: str) -> str:
    written = original_text(cell.strip()).strip('"`').replace("\\", "/")
    if not _ADDRESS.match(written):
        return written
    place, _, query = written.partition("?")  # Label Studio names a local file in the query
    return unquote(query.removeprefix("d=") if query.startswith("d=") else re.sub("^file://(/(?=.:))?", "", place))


def _entries_by_name(folder: Path) -> dict[str, list[Path]]:
    entries = defaultdict(list)
    with suppress(OSError, ValueError):
        for path in visible_entries(folder):
            entries[folded(path.name)].append(path)
    return entries


def _respelled(base: Path, written: str, entries: Callable[[Path], dict[str, list[Path]]]) -> Path | None:
    """Follow a path as macOS would, where neither case nor the spelling of accents matters."""
    path = base
    for part in Path(written).parts:
        alike = [path / part] if os.path.lexists(path / part) else entries(path).get(folded(part), [])
        same_case = [entry for entry in alike if one_spelling(entry.name) == one_spelling(part)]
        if len(same_case or alike) != 1:
            return None
        path = (same_case or alike)[0]
    return None if is_folder(path) else path
