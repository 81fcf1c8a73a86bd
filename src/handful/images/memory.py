"""One memory budget for all decoding, however many threads and processes decode.

A decoder reads a file's header, says how many bytes it is about to need, and waits until they fit. An image that needs
more than the whole budget waits until it is alone. The bytes count as used until the outermost `holding_memory` block
of that thread ends, because a picture takes memory for as long as its caller keeps it.
"""

import os
import platform
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from PIL import Image

from handful.files import cache_folder
from handful.image_files import open_file

LOCK_NAME = f"large-image-{platform.node()}.lock"  # several machines may share a cache folder
LONGEST_WAIT = 600  # seconds for another process, which may have been suspended in the middle of an image

# Pillow builds a picture from blocks of 16 MB. glibc keeps freed blocks of up to 32 MB for the thread that had them, so
# each thread would hold on to its largest picture's memory for good. Larger blocks go straight back to the system.
BLOCK_BYTES = 2**26
Image.core.set_block_size(max(Image.core.get_block_size(), BLOCK_BYTES))


class Budget:
    """A number of bytes that threads take in the order of their arrival."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0
        self._waiting: deque[object] = deque()
        self._changed = threading.Condition()

    def take(self, size: int, wait: bool) -> None:
        with self._changed:
            if wait:
                self._waiting.append(turn := object())
                try:
                    self._changed.wait_for(lambda: self._waiting[0] is turn and self._fits(size))
                finally:
                    self._waiting.remove(turn)
                    self._changed.notify_all()
            self.used += size

    def give_back(self, size: int) -> None:
        with self._changed:
            self.used -= size
            self._changed.notify_all()

    def _fits(self, size: int) -> bool:
        return self.used == 0 or self.used + size <= self.limit


FILES = Budget(700_000_000)  # for files that are read whole, to be hashed and then decoded
PIXELS = Budget(2_500_000_000)


class _Held(threading.local):
    """What the current thread holds.

    A thread takes from `FILES` before `PIXELS`. It never waits once it holds pixels, nor for a second file, so no
    two threads can wait for each other.
    """

    returns: ExitStack | None = None
    has_file = False
    pixel_bytes = 0


_held = _Held()


@contextmanager
def holding_memory() -> Iterator[None]:
    """Count the files and pictures that this thread reads in the block against the budget, until the block ends.

    Put it around the work on one image, from reading it until it has been scaled down. It is also a decorator, and
    may be nested. The block must not wait for other threads that decode.
    """
    if _held.returns is not None:
        yield
        return
    try:
        with ExitStack() as _held.returns:
            yield
    finally:
        _held.returns, _held.has_file, _held.pixel_bytes = None, False, 0


def reserve_pixels(size: int) -> None:
    """Inside `holding_memory`, wait until this thread may use `size` bytes for decoding."""
    assert _held.returns is not None
    more = size - _held.pixel_bytes
    if more <= 0:
        return
    is_first = _held.pixel_bytes == 0
    PIXELS.take(more, wait=is_first)
    _held.returns.callback(PIXELS.give_back, more)
    _held.pixel_bytes = size
    if is_first and size > PIXELS.limit / 2:
        _wait_for_other_processes(_held.returns)


def _wait_for_other_processes(returns: ExitStack) -> None:
    """Images of which two do not fit the budget also take turns between processes, such as Ray's workers."""
    from filelock import FileLock

    with suppress(OSError, NotImplementedError):  # a cache that cannot be locked must not stop the work
        lock = FileLock(cache_folder() / LOCK_NAME)
        returns.enter_context(lock.acquire(timeout=LONGEST_WAIT))


@holding_memory()
def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """Return a file's content, once the budget has room for it.

    Raises:
        UnreadableImageError: If it is missing, forbidden, empty, over 2 GB or not an ordinary file.
    """
    assert _held.returns is not None
    with open_file(path) as stream:
        size = os.fstat(stream.fileno()).st_size
        FILES.take(size, wait=not (_held.has_file or _held.pixel_bytes))
        _held.returns.callback(FILES.give_back, size)
        _held.has_file = True
        return stream.read()
