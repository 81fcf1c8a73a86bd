"""What was worked out from images, kept on disk by their content. A fault here costs time and nothing else."""

import sqlite3
import threading
import zlib
from contextlib import suppress

from handful.files import cache_folder

# The limits of each file. The oldest entries go first.
MOST_ENTRIES = 200_000
MOST_BYTES = 1_000_000_000
# Entries wait in memory until there are so many, or until they are so large.
WRITE_EVERY = 64
WRITE_BYTES = 20_000_000


class Cache:
    """Bytes by content hash, safe to use from several threads. Call `close` to write the last ones.

    Args:
        name: Of the file in the cache folder.
        fingerprint: Stands for all that decides an entry, beside the image.
    """

    def __init__(self, name: str, fingerprint: str) -> None:
        self._path = cache_folder() / f"{name}.sqlite"
        self._fingerprint = fingerprint
        self._pending: dict[str, bytes] = {}
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(self._path, timeout=1, check_same_thread=False)
            self._database.execute("PRAGMA synchronous = OFF")
            self._database.execute("CREATE TABLE IF NOT EXISTS embeddings (key TEXT UNIQUE, vector BLOB, crc INTEGER)")
        except (OSError, sqlite3.Error) as error:
            self._disconnect(error)

    def read(self, content_hash: str) -> bytes | None:
        key = self._fingerprint + content_hash
        with self._lock:
            content = self._pending.get(key)
            if content is None and self._database is not None:
                try:
                    row = self._database.execute("SELECT vector, crc FROM embeddings WHERE key = ?", (key,)).fetchone()
                    content = row[0] if row and isinstance(row[0], bytes) and zlib.crc32(row[0]) == row[1] else None
                except sqlite3.Error as error:
                    self._disconnect(error)
        return content

    def write(self, content_hash: str, content: bytes) -> None:
        with self._lock:
            self._pending[self._fingerprint + content_hash] = content
            if len(self._pending) >= WRITE_EVERY or sum(map(len, self._pending.values())) >= WRITE_BYTES:
                self._flush()

    def close(self) -> None:
        with self._lock:
            self._flush()
            self._disconnect()

    def _flush(self) -> None:
        rows = [(key, content, zlib.crc32(content)) for key, content in self._pending.items()]
        self._pending.clear()
        if self._database is None or not rows:
            return
        try:
            with self._database as database:
                database.executemany("INSERT OR REPLACE INTO embeddings VALUES (?, ?, ?)", rows)
                _drop_oldest(database)
        except sqlite3.Error as error:
            self._disconnect(error)

    def _disconnect(self, error: Exception | None = None) -> None:
        """Go on without the cache; if `error` shows it damaged, let the next run start a new one."""
        if self._database is not None:
            self._database.close()
            self._database = None
        if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            with suppress(OSError):
                self._path.unlink()


def _drop_oldest(database: sqlite3.Connection) -> None:
    def pragma(name: str) -> int:
        return int(database.execute(f"PRAGMA {name}").fetchone()[0])

    database.execute("DELETE FROM embeddings WHERE rowid <= (SELECT max(rowid) FROM embeddings) - ?", (MOST_ENTRIES,))
    while (pragma("page_count") - pragma("freelist_count")) * pragma("page_size") > MOST_BYTES:
        if not database.execute("DELETE FROM embeddings WHERE rowid = (SELECT min(rowid) FROM embeddings)").rowcount:
            return
