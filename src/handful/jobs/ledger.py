"""Which files a watch has answered, and the list to which it appends their rows. A kill loses and repeats no row.

The ledger is a write-ahead log. A line announces some files and the text of their rows, the text is appended to the
list, and a further line says that this is done. A restart completes an announcement that lacks that line.
"""

import csv
import hashlib
import json
import os
import sys
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from handful.errors import InputError, ModelFileError, UnreadableImageError
from handful.files import copy_permissions, is_stream, locked, naming, remove_partials, replacing
from handful.image_files import read_bytes
from handful.jobs.journal import Row, parsed
from handful.sources.text_tables import original_text

FORMAT_VERSION = 1
DONE = {"done": True}


class Stamp(NamedTuple):
    """What tells that a file is the same without reading it. The time is in nanoseconds."""

    size: int
    changed: int
    inode: int


def stamp_of(path: Path) -> Stamp | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ino)


class Entry(NamedTuple):
    """An answered file, under its absolute path, with the SHA-256 of its content."""

    path: str
    stamp: Stamp
    digest: str

    @classmethod
    def of(cls, path: Path, stamp: Stamp, content: bytes) -> Self:
        return cls(_key(path), stamp, hashlib.sha256(content).hexdigest())


def _key(path: Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100 (following links would join files that are distinct to the user)


@dataclass(frozen=True)
class GrowingList:
    """Where the rows go.

    Attributes:
        file: None for standard output.
        header: What a new list starts with; empty for JSON Lines.
        render: Rows as text.
    """

    file: Path | None
    columns: Sequence[str]
    header: bytes
    render: Callable[[list[Row]], bytes]

    @property
    def is_stream(self) -> bool:
        return self.file is None or is_stream(self.file)

    def size(self) -> int:
        return self.file.stat().st_size if self.file and self.file.is_file() else 0

    def append(self, text: bytes) -> None:
        """The file is opened each time, so that it can be moved away, as log rotation does."""
        if self.file is None:
            sys.stdout.buffer.write(text)
            sys.stdout.buffer.flush()
        else:
            _append(self.file, text)


def ledger_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.watched")


@contextmanager
def opened_ledger(path: Path | None, rows: GrowingList) -> Iterator["Ledger"]:
    """The ledger at `path`, which no other watch may use meanwhile. Without a path, it lasts for this run only."""
    with ExitStack() as locks:
        for file in filter(None, (rows.file, path)):
            locks.enter_context(locked(file, wait=False))
        yield Ledger(path, rows)


class Ledger:
    """The answered files. Use `opened_ledger`."""

    def __init__(self, path: Path | None, rows: GrowingList) -> None:
        self._path, self._list = path, rows
        self._by_path: dict[str, Entry] = {}
        self._by_stamp: dict[Stamp, Entry] = {}
        self._gone: set[str] = set()
        if rows.is_stream:
            rows.append(rows.header)
        if path and path.exists():
            self._replay(path)
        if rows.file and rows.size() and not rows.is_stream:
            self._check_columns(rows.file)
            if path and not path.exists():
                self._adopt(rows.file)
        self._compact()
        self._write(b"")

    def __len__(self) -> int:
        return len(self._by_path)

    def has(self, path: Path, stamp: Stamp) -> bool:
        entry = self._by_path.get(_key(path))
        return entry is not None and entry.stamp == stamp

    def is_repeat(self, entry: Entry) -> bool:
        """Whether this is an answered file that was only touched or renamed. A copy is a file of its own."""
        if (touched := self._by_path.get(entry.path)) and touched.digest == entry.digest:
            return True
        renamed = self._by_stamp.get(entry.stamp)
        return renamed is not None and renamed.digest == entry.digest and stamp_of(Path(renamed.path)) != entry.stamp

    def record(self, entries: list[Entry], rows: list[Row]) -> None:
        """Append the rows to the list, and remember the files."""
        text = self._list.render(rows)
        if self._path:
            announced = {"files": entries, "at": self._list.size(), "text": text.decode(errors="surrogateescape")}
            _append(self._path, _line(announced))
        self._write(text)
        if self._path:
            _append(self._path, _line(DONE))
        self._remember(entries)

    def forget_gone(self) -> None:
        """Forget the files that were gone at the last call too, so that the ledger does not grow for ever."""
        gone = {path for path in self._by_path if not os.path.lexists(path)}
        kept = [entry for path, entry in self._by_path.items() if not (path in gone and path in self._gone)]
        self._by_path, self._by_stamp, self._gone = {}, {}, gone
        self._remember(kept)
        self._compact()

    def _remember(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if replaced := self._by_path.get(entry.path):
                self._by_stamp.pop(replaced.stamp, None)
            self._by_path[entry.path] = self._by_stamp[entry.stamp] = entry

    def _write(self, text: bytes) -> None:
        is_new = not self._list.is_stream and not self._list.size()
        self._list.append(self._list.header * is_new + text)

    def _replay(self, path: Path) -> None:
        last: Row = {}
        with path.open("rb") as lines:
            for last in filter(None, map(parsed, lines)):
                if last.get("version", 0) > FORMAT_VERSION:
                    raise ModelFileError(f"{path} is from a newer Handful (format {last['version']}): upgrade Handful.")
                self._remember(Entry(name, Stamp(*stamp), digest) for name, stamp, digest in last.get("files", []))
        if "text" in last:
            self._complete(last["at"], last["text"].encode(errors="surrogateescape"))

    def _complete(self, start: int, text: bytes) -> None:
        """Append as much of an announced text as did not arrive in the list."""
        expected, arrived = self._list.header * (start == 0) + text, None
        if self._list.file and not self._list.is_stream and self._list.size() > start:
            with self._list.file.open("rb") as file:
                file.seek(start)
                arrived = file.read(len(expected))
        if arrived and expected.startswith(arrived):
            self._list.append(expected[len(arrived) :])
        else:
            self._write(text)

    def _check_columns(self, file: Path) -> None:
        header = self._list.header
        with file.open("rb") as stream:
            start = stream.read(len(BOM_UTF8 + header)) if header else stream.readline()
        if header.startswith(start):  # a kill may have cut the header short
            self._list.append(header[len(start) :])
            return
        has_header = bool(header) and start.removeprefix(BOM_UTF8).startswith(header.removeprefix(BOM_UTF8))
        if not has_header and (header or list(parsed(start) or ()) != list(self._list.columns)):
            raise InputError(f"{file} has other columns than this watch writes: give another file.")

    def _adopt(self, file: Path) -> None:
        """Take over the list of an ordinary `predict`. The files in it count as answered, unless they are newer."""
        written = file.stat().st_mtime_ns
        with file.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as lines:
            if self._list.header:
                separator = "\t" if b"path\t" in self._list.header else ","
                names = [original_text(row["path"]) for row in csv.DictReader(lines, delimiter=separator)]
            else:
                names = [json.loads(line)["path"] for line in lines if line.strip()]
        for path in map(Path, names):
            if (stamp := stamp_of(path)) and stamp.changed <= written:
                self._remember([Entry.of(path, stamp, content_of(path))])

    def _compact(self) -> None:
        """Write the ledger anew, without the rows' text."""
        if self._path is None:
            return
        remove_partials(self._path)
        with replacing(self._path) as partial, partial.open("wb") as file:
            file.write(_line({"version": FORMAT_VERSION}))
            file.writelines(_line({"files": [entry]}) for entry in self._by_path.values())
        if self._list.file and self._list.file.is_file():
            copy_permissions(self._list.file, self._path)


def content_of(path: Path) -> bytes:
    """Empty if the file cannot be read."""
    try:
        return read_bytes(path)
    except UnreadableImageError:
        return b""


def _line(record: Row) -> bytes:
    return json.dumps(record).encode() + b"\n"


def _append(path: Path, content: bytes) -> None:
    with naming(path), path.open("ab") as file:
        file.write(content)
        file.flush()
        if not is_stream(path):
            os.fsync(file.fileno())
