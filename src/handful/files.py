"""Where Handful keeps its cache, and how it writes a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from handful.errors import InputError


def cache_folder() -> Path:
    """`HANDFUL_CACHE`, or else the platform's cache folder. It may not exist yet."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("HANDFUL_CACHE") or user_cache_path("handful"))


@contextmanager
def replacing(target: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a hidden path beside `target` to write to; it becomes `target` only if the block succeeds."""
    final = Path(target).resolve()
    if final.is_dir():
        raise InputError(f"{target} is a folder: give the name of a file to write.")
    if final.exists() and not final.is_file():  # a device or a pipe cannot be swapped
        yield Path(target)
        return
    final.parent.mkdir(parents=True, exist_ok=True)
    partial = final.with_name(f".{secrets.token_hex(6)}.partial{final.suffix}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(target: str | os.PathLike[str], content: bytes | str) -> None:
    """Write bytes, or text as UTF-8, whole or not at all."""
    with replacing(target) as partial:
        partial.write_bytes(content.encode(errors="surrogateescape") if isinstance(content, str) else content)
