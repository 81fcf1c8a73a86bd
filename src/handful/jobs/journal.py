"""The rows of an unfinished job, kept beside its output so that a killed job can go on."""

import hashlib
import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from handful.errors import InputError, ModelFileError
from handful.files import locked, remove_partials

FORMAT_VERSION = 1
AFRESH = "leave out --resume to start again"
STAMP = "file"  # the key under which a recorded row has its file's size and time of change

Row = dict[str, Any]
Answerer = Callable[[Iterator[Path]], Iterable[Row]]


def journal_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.unfinished")


@contextmanager
def journalled(
    output: Path, model_file: Path, paths: Iterator[Path], answer: Answerer, resume: bool, columns: Iterable[str] = ()
) -> Iterator[Iterator[Row]]:
    """Yield one row a path: the earlier job's if `resume`, and then those of `answer`, each recorded as it passes.

    An earlier row is answered again if its file has changed, or if it lacks one of the `columns`. The journal is
    deleted when the block succeeds, and kept if it holds any row when the block fails.
    """
    with model_file.open("rb") as file:
        header = {"version": FORMAT_VERSION, "model": hashlib.file_digest(file, "sha256").hexdigest()}
    path = journal_path(output)
    with locked(output, wait=False), path.open("a+b") as journal:
        remove_partials(output)
        journal.seek(0)
        if not (resume and _check_header(path, journal.readline(), header)):
            journal.truncate(0)
            _append(journal, header)
        empty = journal.tell()
        try:
            yield _rows(journal, paths, answer, set(columns))
            journal.truncate(0)
        finally:
            worthless = journal.seek(0, 2) <= empty
            journal.close()
            if worthless:
                path.unlink()


def _check_header(path: Path, line: bytes, header: Row) -> bool:
    """False if the earlier job did not get as far as writing one."""
    found = _parsed(line)
    if found and found.get("version", 0) > FORMAT_VERSION:
        raise ModelFileError(f"{path} is from a newer Handful (format {found['version']}): upgrade Handful.")
    if found and found != header:
        raise InputError(f"The unfinished job used another model: use that one, or {AFRESH}.")
    return found is not None


def _rows(journal: BinaryIO, paths: Iterator[Path], answer: Answerer, columns: set[str]) -> Iterator[Row]:
    end = journal.tell()
    while row := _parsed(journal.readline()):
        if Path(row["path"]) != next(paths, None):
            raise InputError(f"The files differ from the unfinished job's at {row['path']}: restore them, or {AFRESH}.")
        end = journal.tell()
        stamp = _stamp(Path(row["path"]))
        is_current = row.pop(STAMP, stamp) == stamp and columns <= row.keys()
        yield from [row] if is_current else answer(iter([Path(row["path"])]))
    journal.truncate(end)  # a kill may have left half a line
    stamps: deque[list[int] | None] = deque()

    def stamped() -> Iterator[Path]:
        for path in paths:
            stamps.append(_stamp(path))  # before it is read, so that a change meanwhile counts as one
            yield path

    for row in answer(stamped()):
        _append(journal, row | {STAMP: stamps.popleft()})
        yield row


def _stamp(path: Path) -> list[int] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return [status.st_size, status.st_mtime_ns]


def _parsed(line: bytes) -> Row | None:
    try:
        found = json.loads(line) if line.endswith(b"\n") else None
    except ValueError:
        return None
    return found if isinstance(found, dict) else None


def _append(journal: BinaryIO, row: Row) -> None:
    journal.write(json.dumps(row).encode() + b"\n")
    journal.flush()
