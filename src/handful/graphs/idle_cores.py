"""Lets a lone image use the cores that are idle.

Several images go fastest with one on each core, so a session has one thread. For a lone image there is a second,
wide session of the same graph. Its threads split each operator's rows, which changes no bit of the result. They spin
while they wait for each other, and so would slow a busy machine. A wide run that did not get its cores is therefore
followed by a long rest.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from handful.graphs.runtime import available_cores

MOST_THREADS = 4  # More gain little on one image.
NARROW_RUNS = 2  # lone ones, before the wide session is worth loading; a single answer never waits for that
LEAST_SHARE = 0.7  # of its threads' time that a wide run must get
SHORTEST_REST, LONGEST_REST = 4, 64  # in the times of the run that was crowded; each further one doubles the rest

_working: list[int] = []  # the threads that are inside `perhaps_alone`


@contextmanager
def perhaps_alone() -> Iterator[None]:
    """Within this, a thread's runs may be wide for as long as no other thread is within it."""
    _working.append(threading.get_ident())
    try:
        yield
    finally:
        _working.remove(threading.get_ident())


class ElasticSession:
    """Runs as the `narrow` session does, on more cores where they are idle.

    Args:
        open_wide: Opens the same graph with so many threads.
    """

    def __init__(self, narrow: Any, open_wide: Callable[[int], Any]) -> None:
        self.narrow, self._open_wide = narrow, open_wide
        self._wide: Any = None
        self._threads = min(MOST_THREADS, available_cores())
        self._process = os.getpid()  # A forked process lacks the wide session's threads.
        self._lone_runs, self._rest, self._rests_until = 0, SHORTEST_REST, 0.0

    def run(self, outputs: list[str] | None, inputs: dict[str, Any]) -> Any:
        if not self._may_be_wide():
            return self.narrow.run(outputs, inputs)
        self._wide = self._wide or self._open_wide(self._threads)
        start, used = time.perf_counter(), time.process_time()
        results = self._wide.run(outputs, inputs)
        end = time.perf_counter()
        if time.process_time() - used < LEAST_SHARE * self._threads * (end - start):
            self._rests_until, self._rest = end + self._rest * (end - start), min(2 * self._rest, LONGEST_REST)
        else:
            self._rest = max(self._rest // 2, SHORTEST_REST)
        return results

    def _may_be_wide(self) -> bool:
        if self._threads < 2 or _working != [threading.get_ident()] or os.getpid() != self._process:
            return False
        self._lone_runs += 1
        return self._lone_runs > NARROW_RUNS and time.perf_counter() >= self._rests_until
