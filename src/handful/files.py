"""Where Handful keeps its cache, and how it writes a file: whole or not at all, and one writer at a time."""

import errno
import os
import re
import secrets
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from handful.errors import InputError

if TYPE_CHECKING:
    from filelock import BaseFileLock

ON_WINDOWS = os.name == "nt"
OPEN_STREAM = re.compile(r"/dev/std(out|err)|/dev/fd/\d+|/proc/[^/]+/fd/\d+")
# Windows cannot replace a file that is open. A reader or a virus scanner lets go within these seconds; Excel does not.
REPLACE_PAUSES = (0.05, 0.1, 0.25, 0.5, 1.0)
PARTIAL = re.compile(r"\.[0-9a-f]{8}-[0-9a-f]{8}\.partial(\..*)?")
ABANDONED_SECONDS = 1
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
NO_LOCKS = (errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)  # what some network shares answer to a request for a lock
PROBE_BYTES = 16_384  # more than a file system stores in the folder's own entry


def cache_folder() -> Path:
    """`HANDFUL_CACHE`, or else the platform's cache folder. It may not exist yet."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("HANDFUL_CACHE") or user_cache_path("handful"))


def is_stream(target: str | os.PathLike[str]) -> bool:
    """Whether it is a device, a pipe or a name such as /dev/stdout: something to write into, and never to replace."""
    path = Path(target)
    return bool(OPEN_STREAM.fullmatch(path.as_posix())) or (path.exists() and not (path.is_file() or path.is_dir()))


def check_writable(target: Path, room: int = 0) -> None:
    """Refuse a file that could not be written, or whose disk has less than `room` bytes free."""
    if is_stream(target):
        if target.is_char_device():  # a pipe is not opened, because its reader would take that for the end
            with naming(target), target.open("ab", buffering=0) as device:
                device.write(b"")
        return
    if target.is_dir():
        raise InputError(f"{target} is a folder: give the name of a file to write.")
    if target.is_file() and not os.access(target, os.W_OK):
        raise InputError(f"{target} is read-only: allow writing to it, or give another file.")
    if ON_WINDOWS and target.is_file():
        try:
            target.open("rb+").close()
        except PermissionError:
            raise _held_open(target) from None
    _probe(target.resolve().parent, target, room)


def check_folder_writable(folder: Path) -> None:
    """Refuse a folder in which no file could be written. It need not exist yet."""
    _probe(folder.resolve(), folder, 0)


def _probe(folder: Path, target: Path, room: int) -> None:
    """Write a little, since permissions say nothing of a quota, a read-only mount or a share's own rules."""
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    try:
        with tempfile.TemporaryFile(dir=existing, prefix=".") as probe:
            probe.write(os.urandom(PROBE_BYTES))
            probe.flush()
            os.fsync(probe.fileno())
        disk = shutil.disk_usage(existing)
        if disk.total and disk.free < room:  # some shares report no size at all
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    except OSError as error:
        cure = "make room" if error.errno in NO_ROOM else f"check {existing}"
        raise InputError(f"{target} cannot be written ({error.strerror}): {cure}, or give another place.") from error


def _held_open(target: Path) -> InputError:
    return InputError(f"{target} is open in another program such as Excel: close it, or give another file.")


@contextmanager
def naming(target: str | os.PathLike[str], stand_in: Path | None = None) -> Iterator[None]:
    """Make an error about a hidden `stand_in`, or about a full disk, name the file that the user knows."""
    try:
        yield
    except OSError as error:
        named = {str(name) for name in (error.filename, error.filename2) if name}
        if str(stand_in) in named or (not named and error.errno in NO_ROOM):
            error.filename, error.filename2 = os.fspath(target), None
        raise


@contextmanager
def replacing(target: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a hidden path beside `target` to write to; it becomes `target` only if the block succeeds.

    A file that is replaced keeps its permissions, and its new content is private until then.
    """
    if is_stream(target):
        with naming(target):
            yield Path(target)
        return
    final = Path(target).resolve()
    if final.is_dir():
        raise InputError(f"{target} is a folder: give the name of a file to write.")
    final.parent.mkdir(parents=True, exist_ok=True)
    partial = final.with_name(f"{_hidden_prefix(final)}{secrets.token_hex(4)}.partial{final.suffix}")
    with naming(target, partial):
        try:
            if final.exists():
                partial.touch(0o600)
            yield partial
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
            if final.exists():
                copy_permissions(final, partial)
            _replace(partial, final)
        finally:
            if os.path.lexists(partial):
                partial.unlink()


def copy_permissions(original: Path, copy: Path) -> None:
    """Give `copy` the mode, the access list, the group and the owner of `original`, as far as this user may."""
    if ON_WINDOWS:  # there, a file takes its permissions from its folder
        return
    theirs, ours = original.stat(), copy.stat()
    for owner, group in ((-1, theirs.st_gid), (theirs.st_uid, -1)):
        with suppress(OSError):
            os.chown(copy, owner, group)
    with suppress(OSError):  # FAT and some shares have no permissions
        shutil.copystat(original, copy)  # the access list is among the extended attributes, which this copies
        os.utime(copy, ns=(ours.st_atime_ns, ours.st_mtime_ns))


def _replace(partial: Path, final: Path) -> None:
    if not ON_WINDOWS:
        partial.replace(final)
        return
    for pause in REPLACE_PAUSES:
        with suppress(PermissionError):
            partial.replace(final)
            return
        time.sleep(pause)
    raise _held_open(final)


@contextmanager
def locked(target: str | os.PathLike[str], wait: bool = True) -> Iterator[None]:
    """Be the only writer of `target`. Hold this around the whole read, change and write; a thread may nest it.

    The system frees the lock of a writer that is killed.
    """
    from filelock import Timeout

    if is_stream(target):
        yield
        return
    final = Path(target).resolve()
    final.parent.mkdir(parents=True, exist_ok=True)
    lock_file = final.with_name(f"{_hidden_prefix(final)}writer.lock")
    try:
        with naming(target, lock_file):
            lock = _acquire(lock_file, wait)
    except Timeout:
        raise InputError(f"Another job is writing {target}: wait for it, or give another file.") from None
    try:
        yield
    finally:
        if lock.lock_counter == 1 and not ON_WINDOWS:  # there, filelock removes the file itself
            # Only while it is held: a waiting writer then sees that the file is gone, and makes a new one.
            lock_file.unlink(missing_ok=True)
        lock.release()


def _acquire(lock_file: Path, wait: bool) -> "BaseFileLock":
    """The system's lock or, on a share that has none, a marker file that names this process."""
    from filelock import FileLock, SoftFileLock

    lock: BaseFileLock = FileLock(lock_file, is_singleton=True)
    try:
        lock.acquire(blocking=wait)
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
        lock_file.unlink(missing_ok=True)
        lock = SoftFileLock(lock_file.with_suffix(".marker"), is_singleton=True)
        lock.acquire(blocking=wait)
    return lock


def remove_partials(target: Path) -> None:
    """Delete what killed writers of `target` left behind. The caller must know that none is running."""
    final = target.resolve()
    for partial in final.parent.glob(f"{_hidden_prefix(final)}*.partial*"):
        partial.unlink(missing_ok=True)


def is_abandoned_partial(file: Path) -> bool:
    """Whether a small file is what a killed `replacing` left. A living writer would have renamed it by now."""
    with suppress(FileNotFoundError):
        return bool(PARTIAL.fullmatch(file.name)) and time.time() - file.stat().st_ctime > ABANDONED_SECONDS
    return False


def _hidden_prefix(final: Path) -> str:
    return f".{zlib.crc32(os.fsencode(final.name)):08x}-"  # the name itself may be as long as a name can be


def write_whole(target: str | os.PathLike[str], content: bytes | str) -> None:
    """Write bytes, or text as UTF-8, whole or not at all."""
    with replacing(target) as partial:
        partial.write_bytes(content.encode(errors="surrogateescape") if isinstance(content, str) else content)
