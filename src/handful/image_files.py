"""Tell an image or a clip by its name or first bytes, and open a user's file with a plain cause for each failure."""

import io
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from handful.errors import UnreadableImageError

MAX_FILE_BYTES = 2_000_000_000  # 250 megapixels of uncompressed 16-bit colour take 1.5 GB
SIGNATURE_BYTES = 64

RAW_SUFFIXES = frozenset(
    {".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".raf", ".orf", ".rw2", ".pef", ".srw", ".x3f"}
)
SUFFIXES = RAW_SUFFIXES | frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".gif", ".webp", ".tif", ".tiff", ".bmp", ".jp2"}
    | {".j2k", ".avif", ".avifs", ".heic", ".heif", ".hif", ".pbm", ".pgm", ".ppm", ".pnm"}
)
CLIP_SUFFIXES = frozenset(
    {".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".wmv", ".asf", ".3gp", ".flv"}
)

# By the name of Pillow's plugin. AVIF comes before HEIF, of which it is a kind.
# "Raw" are the camera formats with a mark of their own; the others start as any TIFF does.
_SIGNATURES = {
    "Raw": rb"II\*\x00....CR\x02|....ftypcrx |II....HEAPCCDR|FUJIFILMCCD-RAW|IIR[OS]\x08\x00|MMOR\x00|IIU\x00|FOVb",
    "Jpeg": rb"\xff\xd8\xff",
    "Png": rb"\x89PNG\r\n\x1a\n",
    "WebP": rb"RIFF....WEBP",
    "Tiff": rb"II[*+]\x00|MM\x00[*+]",
    "Gif": rb"GIF8[79]a",
    "Bmp": rb"BM.{13}\x00\x00\x00",
    "Avif": rb"....ftyp(....)*avi[fs]",
    "Heif": rb"....ftyp(he[iv][cxms]|m[is]f1)",
    "Jpeg2K": rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51",
    "Ppm": rb"P[1-6]\s+(#|\d+\s+\d+\s)",
}

# By the name of FFmpeg's demuxer. None of these containers makes it open another file.
_CLIP_SIGNATURES = {
    "mov": rb"....(ftyp|moov|mdat|free|skip|wide|pnot)",
    "avi": rb"RIFF....AVI ",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "mpegts": rb"(\x47.{187}){3}|(....\x47.{187}){3}",
    "mpeg": rb"\x00\x00\x01\xba",
    "asf": rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",
    "flv": rb"FLV\x01",
}


def clip_container(start: bytes) -> str | None:
    """Name the container of a clip by its first bytes, or return None. Some images start as an MP4 does."""
    if identify(io.BytesIO(start[:SIGNATURE_BYTES])):
        return None
    return next((name for name, signature in _CLIP_SIGNATURES.items() if re.match(signature, start, re.DOTALL)), None)


def is_clip(file: str | os.PathLike[str]) -> bool:
    """Whether a file is named like a clip."""
    return os.path.splitext(file)[1].lower() in CLIP_SUFFIXES  # noqa: PTH122 (This is asked of every file.)


def identify(stream: BinaryIO) -> str | None:
    """Name the format of a stream's content, or return None if it is not one of ours."""
    stream.seek(0)
    start = stream.read(SIGNATURE_BYTES)
    stream.seek(0)
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, start, re.DOTALL)), None)


def is_image(file: Path) -> bool:
    """Whether a file is named like an image, so that a damaged one gets reported, or starts like one."""
    if file.suffix.lower() in SUFFIXES:
        return True
    try:
        with open_file(file) as stream:
            return identify(stream) is not None
    except UnreadableImageError:
        return False


@contextmanager
def open_file(path: str | os.PathLike[str], any_size: bool = False) -> Iterator[BinaryIO]:
    """Open an ordinary file for reading. A pipe or a device, which might never end, is not even opened.

    Args:
        any_size: For a reader that never holds the whole file.

    Raises:
        UnreadableImageError: With the cause and without the path, which the caller shows beside it.
    """
    file = Path(path)
    try:
        _check(file, any_size)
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


def _check(file: Path, any_size: bool) -> None:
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
    if status.st_size > MAX_FILE_BYTES and not any_size:
        raise UnreadableImageError(f"the file is over the limit of {MAX_FILE_BYTES // 10**9} GB")
