"""Unpack a ZIP or tar archive to a temporary folder: plain files only, inside that folder, within the limits."""

import bz2
import gzip
import io
import lzma
import os
import re
import shutil
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from handful.errors import InputError
from handful.sources.scratch import check_unpacked, scratch_folder
from handful.sources.source import listing

LINKS = "the archive's links and special files"
MAX_DEPTH = 50  # folders within folders
MAX_INDEX_BYTES = 50 * 10**6  # of a ZIP's list of files, or of one tar header

_ARCHIVE_NAME = re.compile(r".+\.(zip|tar|tgz|tbz2|txz|tar\.(gz|bz2|xz|zst)|7z|rar)", re.IGNORECASE | re.DOTALL)
_COMPRESSIONS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_ZIP_ENTRY = b"PK\x01\x02"
_ZIP_ENCRYPTED = 0x1


class Member(NamedTuple):
    """One entry of an archive. `open` is None for a link or a device."""

    name: str
    size: int
    open: Callable[[], Any] | None


class Unpacked(NamedTuple):
    """The temporary folder with an archive's content, the names of the links that it left out, and notes."""

    folder: Path
    links: tuple[str, ...]
    notes: tuple[str, ...]


def enclosing_archive(path: Path) -> Path | None:
    """The archive that `path` is, or that it points into."""
    for place in (path, *path.parents):
        if _ARCHIVE_NAME.fullmatch(place.name) and os.path.isfile(place):  # noqa: PTH113
            return place
    return None


def unpack(archive: Path, encoding: str | None) -> Unpacked:
    """A process unpacks an unchanged archive once."""
    try:
        status = archive.stat()
        return _unpack(archive, archive.resolve(), encoding, status.st_size, status.st_mtime_ns)
    except InputError as error:
        raise InputError(f"Cannot take examples from {archive}: {error}") from error
    except Exception as error:  # the decompressors have no common error
        cause = getattr(error, "strerror", None) or "it is cut off, damaged, or neither a ZIP nor a tar archive"
        raise InputError(f"Cannot unpack {archive}: {cause}. Unpack it yourself and give the folder.") from error


@lru_cache
def _unpack(archive: Path, _real: Path, encoding: str | None, size: int, _modified: int) -> Unpacked:
    folder, links, notes = scratch_folder(archive), [], list[str]()
    files = written = 0
    try:
        with archive.open("rb") as stream:
            is_zip = stream.read(2) == b"PK"
            for member in _zip_members(stream, size, encoding, notes) if is_zip else _tar_members(stream, size):
                files, written = files + 1, written + member.size
                check_unpacked(files, written, size)
                if member.open is None:
                    links.append(member.name)
                    continue
                with member.open() as content:
                    _write(content, folder, member.name)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return Unpacked(folder, tuple(links), tuple(notes))


def _write(content: IO[bytes], folder: Path, name: str) -> None:
    parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]
    # Windows drops the dots and spaces that end a name, and starts afresh at a drive.
    if not parts or any(not part.rstrip(". ") or Path(part).drive for part in parts):
        raise InputError(f"its entry {listing([name])} would lie outside the archive's folder.")
    if len(parts) > MAX_DEPTH:
        raise InputError(f"its folders are nested over {MAX_DEPTH} deep, which is the limit.")
    target = folder.joinpath(*parts)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("xb") as file:
            shutil.copyfileobj(content, file)
    except (FileExistsError, NotADirectoryError) as error:
        raise InputError(f"it holds {listing([name])} twice. Unpack it yourself and give the folder.") from error


class _Guarded(io.IOBase):
    """A stream that refuses a huge index, which `zipfile` and `tarfile` would read whole before anyone could ask."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def read(self, size: int = -1) -> bytes:
        if size > MAX_INDEX_BYTES:
            raise InputError(f"its list of files is over the limit of {MAX_INDEX_BYTES // 10**6} MB.")
        content = self._stream.read(size)
        if content.startswith(_ZIP_ENTRY):
            check_unpacked(content.count(_ZIP_ENTRY), 0, 0)
        return content

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._stream.seek(offset, whence)

    def seekable(self) -> bool:
        return True


def _zip_members(stream: IO[bytes], size: int, encoding: str | None, notes: list[str]) -> Iterator[Member]:
    guarded: Any = _Guarded(stream)
    try:
        archive = zipfile.ZipFile(guarded, metadata_encoding="utf-8")  # which macOS writes without saying so
    except UnicodeDecodeError:
        archive = zipfile.ZipFile(guarded, metadata_encoding=encoding)
        if encoding is None:
            notes.append("The archive's names are not Unicode and were read as cp437. If wrong, give their --encoding.")
    entries = [entry for entry in archive.infolist() if not entry.filename.endswith(("/", "\\"))]
    check_unpacked(len(entries), sum(entry.file_size for entry in entries), size)
    for entry in entries:
        # With the other methods, `zipfile` puts no bound on what one read may grow to.
        if entry.flag_bits & _ZIP_ENCRYPTED or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError("it has a password or an unusual compression. Unpack it yourself and give the folder.")
        is_link = stat.S_ISLNK(entry.external_attr >> 16)
        yield Member(entry.filename, entry.file_size, None if is_link else partial(archive.open, entry))


def _tar_members(stream: IO[bytes], size: int) -> Iterator[Member]:
    stream.seek(0)
    start = stream.read(8)
    stream.seek(0)
    decompress = next((opener for mark, opener in _COMPRESSIONS.items() if start.startswith(mark)), nullcontext)
    with decompress(stream) as plain:
        _measure_tar(plain, stream, size)
        plain.seek(0)
        guarded: Any = _Guarded(plain)
        with tarfile.open(fileobj=guarded, mode="r:", encoding="utf-8") as archive:
            for entry in archive:
                if entry.size < 0:
                    raise tarfile.ReadError
                if not entry.isdir():
                    yield Member(entry.name, entry.size, partial(archive.extractfile, entry) if entry.isreg() else None)


def _measure_tar(plain: IO[bytes], packed: IO[bytes], size: int) -> None:
    """Check the limits before anything is written. A tar has no index, and `tarfile` takes seconds to make one."""
    files = position = 0
    while (header := plain.read(tarfile.BLOCKSIZE)).strip(b"\0"):
        length, kind = header[124:136], header[156:157]
        content = int.from_bytes(length[1:]) if length[0] >= 0x80 else abs(int(length.strip(b"\0 ") or b"0", 8))
        check_unpacked(0, position, packed.tell())  # the growth so far, which shows a bomb early
        files += kind not in (tarfile.XHDTYPE, tarfile.GNUTYPE_LONGNAME)  # these only describe the next file
        position += tarfile.BLOCKSIZE + content + -content % tarfile.BLOCKSIZE
        check_unpacked(files, position, size)
        plain.seek(position)
    if not header:  # a whole archive ends in empty blocks, and `tarfile` does not miss them
        raise tarfile.ReadError
