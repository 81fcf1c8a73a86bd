"""Open a file that a user named, with a plain cause for each way in which that fails."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from handful.errors import UnreadableImageError

MAX_FILE_BYTES = 2_000_000_000  # 250 megapixels of uncompressed 16-bit colour take 1.5 GB


@contextmanager
def open_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open an ordinary file for reading. A pipe or a device, which might never end, is not even opened.

    Raises:
        UnreadableImageError: With the cause and without the path, which the caller shows beside it.
    """
    file = Path(path)
    try:
        _check(file)
        with file.open("rb") as stream:
            yield stream
    except (FileNotFoundError, NotADirectoryError) as error:
        raise UnreadableImageError("the file is missing") from error
    except PermissionError as error:
        raise UnreadableImageError("no permission to read it") from error
    except OSError as error:
        raise UnreadableImageError(f"the file cannot be read: {error.strerror}") from error


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """Return a file's content.

    Raises:
        UnreadableImageError: If it is missing, forbidden, empty, over 2 GB or not an ordinary file.
    """
    with open_file(path) as stream:
        return stream.read()


def _check(file: Path) -> None:
    try:
        status = file.stat()
    except ValueError as error:  # a NUL or a lone surrogate, which no file's name holds
        raise FileNotFoundError from error
    if stat.S_ISDIR(status.st_mode):
        os.scandir(file).close()  # a search hands on the folders that it cannot list: give the reason
        raise UnreadableImageError("a folder, not a file")
    if not stat.S_ISREG(status.st_mode):
        raise UnreadableImageError("a pipe or a device, not a file")
    if status.st_size == 0:
        raise UnreadableImageError("the file is empty")
    if status.st_size > MAX_FILE_BYTES:
        raise UnreadableImageError(f"the file is over the limit of {MAX_FILE_BYTES // 10**9} GB")
