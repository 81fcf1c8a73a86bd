"""The examples with the decisions applied, as a table, a folder or a ZIP archive. The originals are only read."""

import io
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

from handful.report.copying import folder_names
from handful.report.listing import write_csv
from handful.web.review.standing import Entry, Standing


def corrected_table(standing: Standing, folder: Path) -> bytes:
    """CSV that `handful fit` reads if it lies in `folder`. It starts with the mark that tells Excel it is UTF-8."""
    text, start = io.StringIO(), folder.resolve()
    rows = ({"path": _relative(entry.path, start), "label": label} for entry, label in _distinct(standing))
    write_csv(text, ("path", "label"), rows)
    return text.getvalue().encode("utf-8-sig", "surrogateescape")


def write_corrected_folder(standing: Standing, target: Path) -> None:
    """`target` must not exist yet. It appears when it is whole."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
        partial = Path(scratch, "corrected")
        for file, place in _places(standing):
            (partial / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, partial / place)
        partial.rename(target)


def corrected_archive(standing: Standing) -> Iterator[bytes]:
    """The corrected folder as a ZIP archive, in pieces of one image."""
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w", strict_timestamps=False) as archive:
        for file, place in _places(standing):
            archive.write(file, place)
            yield pipe.drain()
    yield pipe.drain()


def _distinct(standing: Standing) -> list[tuple[Entry, str]]:
    """Of identical files in one class, one is enough: the one that was there to begin with, if any was."""
    chosen: dict[tuple[str, str], Entry] = {}
    for entry, label in standing.usable():
        if (entry.key, label) not in chosen or chosen[entry.key, label].label != label:
            chosen[entry.key, label] = entry
    return [(entry, label) for (_, label), entry in chosen.items()]


def _places(standing: Standing) -> Iterator[tuple[Path, str]]:
    """Each file and its place in the corrected folder. Of two with one name, the newcomer gets a number."""
    examples = sorted(_distinct(standing), key=lambda pair: pair[0].added or pair[0].label != pair[1])
    folders, taken = folder_names({label for _, label in examples}), set()
    for entry, label in examples:
        (safe,) = folder_names([PurePosixPath(entry.title).name]).values()
        stem, ending = PurePosixPath(safe).stem, PurePosixPath(safe).suffix
        places = (f"{folders[label]}/{stem}{f' ({number})' * (number > 1)}{ending}" for number in count(1))
        place = next(place for place in places if place.casefold() not in taken)
        taken.add(place.casefold())
        yield entry.path, place


def _relative(file: Path, start: Path) -> str:
    full = file.parent.resolve() / file.name
    return (Path(os.path.relpath(full, start)) if full.drive == start.drive else full).as_posix()


class _Pipe(io.RawIOBase):
    """A stream that cannot seek, so `zipfile` never goes back to what has been sent."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, content: Any) -> int:
        self._pieces.append(bytes(content))
        return len(content)

    def drain(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)
