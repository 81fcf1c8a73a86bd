"""Copies answered images into folders by answer. Nothing is overwritten, and no image is copied twice."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

from handful.errors import InputError, UnreadableImageError
from handful.files import is_abandoned_partial, write_whole
from handful.image_files import read_bytes
from handful.jobs.rows import error_row
from handful.model.model import Model
from handful.report.copying import folder_names

UNKNOWN_FOLDER = "_unknown"
NUMBERING = re.compile(r"( \(\d+\))+$")  # what `NumberedFiles` adds to a name that is taken
MOST_NAME_BYTES = 240  # this leaves room for a number, on file systems that allow 255


class NumberedFiles:
    """Writes content under the name that is wanted, or under a numbered one if other content has that name.

    The files that share a name are read once and remembered, so the time is linear in their number.
    """

    def __init__(self) -> None:
        self._shared_names: dict[Path, tuple[dict[bytes, Path], count[int]]] = {}

    def write(self, wanted: Path, content: bytes) -> Path:
        """The file that holds the content now. If one held it already, nothing is written."""
        if not wanted.exists():
            write_whole(wanted, content)
            return wanted
        if wanted.read_bytes() == content:
            return wanted
        known, numbers = self._shared_names.setdefault(wanted, ({}, count(2)))
        digest = _digest(content)
        stem = wanted.stem
        while len((stem + wanted.suffix).encode(errors="replace")) > MOST_NAME_BYTES and stem:
            stem = stem[:-1]
        while digest not in known:
            numbered = wanted.with_name(f"{stem} ({next(numbers)}){wanted.suffix}")
            if not numbered.exists():
                write_whole(numbered, content)
            known[_digest(numbered.read_bytes())] = numbered
        if not known[digest].exists():  # someone has taken it away since
            del known[digest]
            return self.write(wanted, content)
        return known[digest]


class Sorter:
    """Copies images into the folders under `root`. No image comes to lie under two answers."""

    def __init__(self, root: Path, model: Model) -> None:
        self._root, self._model, self._files = root, model, NumberedFiles()
        self._folders = folder_names(model.classes.tolist(), reserved=[UNKNOWN_FOLDER])
        # Earlier runs' copies are read only when an image of their name and size comes.
        self._unread: dict[tuple[str, int], list[Path]] = defaultdict(list)
        self._earlier: dict[tuple[str, bytes], list[Path]] = defaultdict(list)
        for copy in root.glob("*/**/*"):
            if is_abandoned_partial(copy):
                copy.unlink()
            elif copy.is_file():
                self._unread[_plain_stem(copy), copy.stat().st_size].append(copy)

    def sort(self, rows: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        """Pass the rows on, copying each image as it goes by. One that has gone meanwhile becomes an error row."""
        for row in rows:
            try:
                if row["status"] != "error":
                    self._copy(row)
            except UnreadableImageError as error:
                row = dict.fromkeys(row) | error_row(self._model, row["path"], str(error))
            yield row

    def _copy(self, row: dict[str, Any]) -> None:
        file, answer = Path(row["path"]), self._folder(row)
        content = read_bytes(file)
        for copy in self._earlier_copies(_plain_stem(file), content):
            if copy.relative_to(self._root).parts[0] != answer:
                raise InputError(f"{file} belongs in {answer} now, but lies at {copy} already: sort into a new folder.")
        group = f"group-{row['group']}" if row.get("group") else ""
        self._files.write(self._root / answer / group / file.name, content)

    def _folder(self, row: dict[str, Any]) -> str:
        if row.get("decision"):
            return str(row["decision"])
        return self._folders[row["label"]] if row["status"] == "known" else UNKNOWN_FOLDER

    def _earlier_copies(self, stem: str, content: bytes) -> list[Path]:
        for copy in filter(Path.exists, self._unread.pop((stem, len(content)), [])):
            self._earlier[stem, _digest(copy.read_bytes())].append(copy)
        return list(filter(Path.exists, self._earlier.get((stem, _digest(content)), []))) if self._earlier else []


def _plain_stem(file: Path) -> str:
    return NUMBERING.sub("", file.stem)


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
