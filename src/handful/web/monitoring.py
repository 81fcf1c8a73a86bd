"""What a server tells its operator: a line for each answer, and counters for Prometheus."""

import json
import os
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics

ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False)
LATENCY_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class AnswerLog:
    """JSON Lines. The file is opened anew for each line, so it may be renamed, emptied or deleted at any time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()

    def prepare(self) -> None:
        """Create the file. Raises `OSError` if it cannot be written."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._write(b"")

    def append(self, event: str, lines: Iterable[Mapping[str, Any]]) -> None:
        """Write all the lines or nothing. Raises `OSError`."""
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        text = "".join([ENCODER.encode({"time": time, "event": event, **line}) + "\n" for line in lines])
        self._write(text.encode(errors="backslashreplace"))  # A name that is not UTF-8 becomes JSON's own escapes.

    def _write(self, content: bytes) -> None:
        with self._lock:
            descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o600)
            written = 0
            try:
                while written < len(content):
                    written += os.write(descriptor, content[written:])
            except OSError:
                if written:  # The disk filled up in mid-line, and the next line would be glued to this piece.
                    with suppress(OSError):
                        os.ftruncate(descriptor, os.fstat(descriptor).st_size - written)
                raise
            finally:
                os.close(descriptor)


class Metrics:
    """The series of `GET /metrics`. docs/deploy.md lists them."""

    def __init__(self) -> None:
        disable_created_metrics()
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        own: dict[str, Any] = {"namespace": "handful", "registry": self.registry}
        # Looking a series up by its labels costs more than counting, so the series are remembered.
        self._answers = cache(Counter("answers", "Records given.", ["status", "class", "decision"], **own).labels)
        self._requests = cache(Counter("requests", "POST requests, by HTTP status.", ["code"], **own).labels)
        self.latency = Histogram("request_seconds", "Time to answer a request.", buckets=LATENCY_BUCKETS, **own)
        self.queue = Gauge("queue_requests", "Requests in hand.", **own)
        self.queue_size = Gauge("queue_size", "The most requests that may be in hand.", **own)
        self.drift = Gauge("drift", "1 if the recent images differ from the examples.", **own)
        self.unknown_share = Gauge("recent_unknown_ratio", "The share of the recent images that are unknown.", **own)
        self.model = Gauge("model_info", "The model that is answering.", ["fingerprint"], **own)
        self.reloads = Counter("model_reloads", "Replacements of the model file.", ["result"], **own)
        self.failing = Gauge("failing", "1 while the log, the kept images or the model file fail.", ["part"], **own)
        self.lost = Counter("lost_writes", "Log lines and images that could not be written.", ["part"], **own)
        self.kept_bytes = Gauge("kept_bytes", "The size of the kept images.", **own)
        for result in ("switched", "refused"):  # A series must exist at 0 for its first increase to be seen.
            self.reloads.labels(result)
        for part in ("log", "keep"):
            self.lost.labels(part)
        for part in ("log", "keep", "model"):
            self.failing.labels(part)

    def count_answer(self, row: Mapping[str, Any]) -> None:
        label = "" if row["label"] is None else str(row["label"]).encode(errors="backslashreplace").decode()
        self._answers(row["status"], label, row.get("decision") or "").inc()

    def count_request(self, code: int) -> None:
        self._requests(code).inc()
