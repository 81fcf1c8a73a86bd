"""The folder of `serve --keep`: the images from which a model would learn most, within a stated size."""

import io
import random
import re
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from handful.files import write_whole
from handful.image_files import SIGNATURE_BYTES, identify

REASONS = ("unknown", "doubtful", "failed", "unreadable", "sample")
SURE_FROM = 0.8  # the confidence below which an answer is doubtful
SAMPLED_SHARE = 0.01  # of the other images, so that confident mistakes can be found too
MOST_FILES = 10_000  # well within what the review page holds
OWN_NAME = re.compile(r"\d{8}-\d{6}-\d{6}-(?P<key>[0-9a-f]{16})\.\w+")
SUFFIXES = {"Jpeg": "jpg", "Jpeg2K": "jp2", "Heif": "heic", "Raw": "dng"}  # the other formats are their own suffix


def reason_to_keep(row: Mapping[str, Any]) -> str | None:
    """The subfolder for an image with this row of `predict`, or None if the model is sure of it."""
    if row["status"] == "error":
        return "unreadable"
    if decision := row.get("decision"):
        return {"fail": "failed", "review": "doubtful"}.get(decision)
    if row["status"] == "unknown":
        return "unknown"
    return "doubtful" if row["confidence"] is not None and row["confidence"] < SURE_FROM else None


class KeptImages:
    """Files as they were sent, in a subfolder for each reason, and each content once.

    When the folder is full, the oldest file of the largest subfolder goes, so that a flood of one kind does not
    push out the others. Only files that are named as it names them are counted or deleted.
    """

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self.path = folder
        self._most_bytes = most_bytes
        self._lock = threading.Lock()
        self._files: dict[str, dict[str, tuple[Path, int]]] = {reason: {} for reason in REASONS}  # oldest first
        self._bytes = dict.fromkeys(REASONS, 0)
        for reason in REASONS:
            for file in sorted((folder / reason).glob("*")):
                if own := OWN_NAME.fullmatch(file.name):
                    with suppress(FileNotFoundError):
                        self._note(reason, own["key"], file, file.stat().st_size)

    @property
    def size(self) -> int:
        return sum(self._bytes.values())

    def prepare(self) -> None:
        """Create the folder. Raises `OSError` if it cannot be written."""
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=self.path).close()

    def offer(self, content: bytes, sha256: str, reason: str | None) -> Path | None:
        """The image's file, if it is kept. What does not even start as an image is not. Raises `OSError`."""
        if reason is None and random.random() >= SAMPLED_SHARE:
            return None
        kind, key, reason = identify(io.BytesIO(content[:SIGNATURE_BYTES])), sha256[:16], reason or "sample"
        if kind is None or len(content) > self._most_bytes:
            return None
        with self._lock:
            if earlier := self._find(key):
                return earlier
            name = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{key}.{SUFFIXES.get(kind, kind.lower())}"
            file = self.path / reason / name
            self._make_room(len(content))
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            write_whole(file, content)
            self._note(reason, key, file, len(content))
        return file

    def _find(self, key: str) -> Path | None:
        for reason, files in self._files.items():
            if key in files:
                if files[key][0].exists():
                    return files[key][0]
                self._forget(reason, key)
        return None

    def _make_room(self, size: int) -> None:
        while (too_large := self.size + size > self._most_bytes) or sum(map(len, self._files.values())) >= MOST_FILES:
            reason = max(REASONS, key=lambda one: self._bytes[one] if too_large else len(self._files[one]))
            key, (file, _) = next(iter(self._files[reason].items()))
            file.unlink(missing_ok=True)
            self._forget(reason, key)

    def _note(self, reason: str, key: str, file: Path, size: int) -> None:
        self._bytes[reason] += size - self._files[reason].get(key, (file, 0))[1]
        self._files[reason][key] = file, size

    def _forget(self, reason: str, key: str) -> None:
        self._bytes[reason] -= self._files[reason].pop(key)[1]
