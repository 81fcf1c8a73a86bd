"""The rows of an unfinished job, kept beside its output so that no interruption loses them."""

import hashlib
import json
import shutil
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any, BinaryIO

from handful.errors import InputError, ModelFileError
from handful.files import copy_permissions, locked, naming, remove_partials, replacing
from handful.sources import as_given

FORMAT_VERSION = 1
STAMP = "file"  # the key under which a recorded row has its file's size and time of change
ROWS_AT_ONCE = 10_000  # recorded rows that are checked together, so that the stale ones are answered as one batch

Row = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """What a journal needs to know about the work.

    Attributes:
        model_file: Recorded rows count only if the same model gave them.
        answer: Gives one row for each path, in order.
        is_complete: Whether a recorded row has all that this run asks for.
        tell: Takes a sentence for the user.
        rate: The false-reject rate, if this run has its own. Recorded rows count only under the same one.
    """

    model_file: Path
    answer: Callable[[Iterator[Path]], Iterator[Row]]
    is_complete: Callable[[Row], bool]
    tell: Callable[[str], None]
    rate: float | None = None


def journal_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.unfinished")


@contextmanager
def journalled(output: Path, paths: Iterator[Path], job: Job, must_resume: bool) -> Iterator[Iterator[Row]]:
    """Yield one row a path: those that an interrupted run recorded, and then new ones, each recorded as it passes.

    The journal is deleted when the block succeeds, and kept if it holds any row when the block fails.

    Args:
        must_resume: Refuse the journal of another job. Otherwise, that is set aside under a numbered name.
    """
    path = journal_path(output)
    with locked(output, wait=False), naming(output), path.open("a+b") as file:
        remove_partials(output)
        if output.exists():
            copy_permissions(output, path)
        journal = _Journal(path, file, job, must_resume)
        try:
            yield journal.rows(paths)
        except BaseException:
            if journal.new_rows:
                job.tell(f"The rows so far are kept in {path}: run the command again, with --resume, to go on.")
            raise
        else:
            file.truncate(0)
        finally:
            is_empty = path.stat().st_size <= journal.header_end
            if is_empty:
                file.close()
                path.unlink()


class _Journal:
    """A header that names the model, and then one line of JSON for each row."""

    def __init__(self, path: Path, file: BinaryIO, job: Job, must_resume: bool) -> None:
        self._path, self._file, self._job, self._must_resume = path, file, job, must_resume
        self.new_rows = 0
        with job.model_file.open("rb") as model:
            header = {"version": FORMAT_VERSION, "model": hashlib.file_digest(model, "sha256").hexdigest()}
        header |= {} if job.rate is None else {"rate": job.rate}
        file.seek(0)
        found = parsed(file.readline())
        if found and found.get("version", 0) > FORMAT_VERSION and must_resume:
            raise ModelFileError(f"{path} is from a newer Handful (format {found['version']}): upgrade Handful.")
        if found != header:
            has_rows = found and file.readline()
            if found and has_rows and found.get("model") == header["model"] and found.get("rate") != job.rate:
                used = f"--false-reject-rate {found['rate']}" if "rate" in found else "the model's own rate"
                self._set_aside(f"The unfinished job used {used}", "use that")
            elif has_rows:
                self._set_aside("The unfinished job used another model", "use that one")
            file.truncate(0)
            self._append(header)
        self.header_end = file.tell()

    def rows(self, paths: Iterator[Path]) -> Iterator[Row]:
        is_first = True
        while True:
            recorded, paths = self._recorded(paths)
            if recorded and is_first:
                self._job.tell(f"Resuming the interrupted job in {self._path}; files that changed are answered again.")
            is_first = False
            current = [self._is_current(row) for row in recorded]
            stale = [Path(row["path"]) for row, holds in zip(recorded, current, strict=True) if not holds]
            again = self._job.answer(iter(stale)) if stale else iter(())
            for row, holds in zip(recorded, current, strict=True):
                yield {key: value for key, value in row.items() if key != STAMP} if holds else next(again)
            if len(recorded) < ROWS_AT_ONCE:
                break
        yield from self._answered(paths)

    def _recorded(self, paths: Iterator[Path]) -> tuple[list[Row], Iterator[Path]]:
        """The next recorded rows, as far as they are those of `paths`, and the paths that remain."""
        rows: list[Row] = []
        while len(rows) < ROWS_AT_ONCE:
            end, row = self._file.tell(), parsed(self._file.readline())
            path = next(paths, None) if row else None
            if row and path and Path(row["path"]) == Path(as_given(str(path))):
                rows.append(row | {"path": str(path)})
                continue
            if row:
                self._set_aside(f"The files differ from the unfinished job's at {row['path']}", "restore them")
            self._file.truncate(end)  # a kill may have left half a line
            return rows, chain([path] if path else [], paths)
        return rows, paths

    def _is_current(self, row: Row) -> bool:
        now = stamp_of(Path(row["path"]))
        if self._must_resume:
            return row.get(STAMP, now) == now and self._job.is_complete(row)
        # A run that did not ask for the earlier rows takes only answers: an error may have been the disk's.
        return not row["error"] and STAMP in row and row[STAMP] == now and self._job.is_complete(row)

    def _answered(self, paths: Iterator[Path]) -> Iterator[Row]:
        stamps: deque[list[int] | None] = deque()

        def stamped() -> Iterator[Path]:
            for path in paths:
                stamps.append(stamp_of(path))  # before it is read, so that a change meanwhile counts as one
                yield path

        for row in self._job.answer(stamped()):
            # An archive is unpacked to another folder in each run, so its files are recorded under its own name.
            self._append(row | {"path": as_given(row["path"]), STAMP: stamps.popleft()})
            self.new_rows += 1
            yield row

    def _set_aside(self, difference: str, cure: str) -> None:
        if self._must_resume:
            raise InputError(f"{difference}: {cure}, or leave out --resume to start again.")
        names = (self._path.with_name(f"{self._path.name}.{number}") for number in count(1))
        aside = next(name for name in names if not name.exists())
        with replacing(aside) as partial:
            shutil.copy(self._path, partial)
        self._job.tell(
            f"{difference}, so its rows are kept in {aside}. To finish that job, rename the file to {self._path.name} "
            "and run its command with --resume; otherwise delete it."
        )

    def _append(self, row: Row) -> None:
        self._file.write(json.dumps(row).encode() + b"\n")
        self._file.flush()


def stamp_of(path: Path) -> list[int] | None:
    """A file's size and time of change, or None if it is not there."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return [status.st_size, status.st_mtime_ns]


def parsed(line: bytes) -> Row | None:
    """The record on a line of JSON, or None if the line is cut short or holds anything else."""
    try:
        found = json.loads(line) if line.endswith(b"\n") else None
    except ValueError:
        return None
    return found if isinstance(found, dict) else None
