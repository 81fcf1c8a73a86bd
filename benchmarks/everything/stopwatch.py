"""Times jobs in this process and in others, with a cache of their own."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from benchmarks.speed.processes import HANDFUL
from handful.files import cache_folder


@dataclass(frozen=True)
class Timing:
    seconds: float
    new_images: int


def use_private_cache(folder: Path) -> None:
    """It shares only the encoders' graphs with the user's own."""
    (encoders := cache_folder() / "encoders").mkdir(parents=True, exist_ok=True)
    folder.mkdir()
    (folder / "encoders").symlink_to(encoders)
    os.environ["HANDFUL_CACHE"] = str(folder)


def empty_cache() -> None:
    for file in cache_folder().glob("*.sqlite"):
        file.unlink()


def command(*arguments: object) -> None:
    done = subprocess.run([*HANDFUL, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"handful {' '.join(map(str, arguments))}\n{done.stderr}")


class Stopwatch:
    """Gathers the timings of one task.

    Attributes:
        rows: For each job, its timing at each size.
        encoding: The seconds that reading and encoding one image takes, once that is measured.
    """

    def __init__(self, task: str, only: str, cpu: bool) -> None:
        self._task, self._only, self._cpu = task, only, cpu
        self._servers: list[int] = []
        self.rows: dict[str, list[Timing]] = {}
        self.encoding = 0.0

    def wants(self, *jobs: str) -> bool:
        return any(re.search(self._only, job) for job in jobs)

    def seconds_of(self, work: Callable[[], object]) -> float:
        start = self._now()
        work()
        return self._now() - start

    def time(self, job: str, work: Callable[[], object], new_images: int = 0, is_needed: bool = False) -> None:
        """A job that `is_needed` by later ones runs even if its row is not wanted."""
        if self.wants(job):
            self.note(job, self.seconds_of(work), new_images)
        elif is_needed:
            work()

    def note(self, job: str, seconds: float, new_images: int = 0) -> None:
        if self.wants(job):
            self.rows.setdefault(job, []).append(Timing(seconds, new_images))
            print(f"{self._task} {job}: {seconds:.2f}", file=sys.stderr)

    @contextmanager
    def serving(self, *arguments: object) -> Iterator[httpx.Client]:
        """Starts a command that listens on a free port of this machine, and yields its client."""
        words = [*HANDFUL, *map(str, arguments), "--port", "0"]
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
            self._servers.append(server.pid)
            try:
                address = server.stdout.readline().strip() if server.stdout else ""
                if not address:
                    sys.exit(f"handful {arguments[0]} did not start.")
                with httpx.Client(base_url=address, timeout=None, trust_env=False) as client:
                    yield client
            finally:
                self._servers.pop()
                server.kill()

    def _now(self) -> float:
        if not self._cpu:
            return time.perf_counter()
        stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in self._servers)
        of_servers = sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")
        return time.process_time() + os.times().children_user + os.times().children_system + of_servers
