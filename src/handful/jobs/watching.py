"""Answers the files that arrive in folders, each once it is whole.

The folders are polled, because network drives, to which cameras often write, send no notice of changes.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from handful.jobs.journal import Row
from handful.jobs.ledger import Entry, Ledger, Stamp, content_of, stamp_of
from handful.sources import LeftOut, find_images

POLL_SECONDS = 0.5
IDLE_SHARE = 4  # in a very large folder, the pause is this many times as long as the search
SETTLE_SECONDS = 1.0  # for which a file must not change before it is read
PATIENCE_SECONDS = 30.0  # for which a file that looks unfinished must not change before it gets its row all the same
FORGET_SECONDS = 24 * 3600  # between two looks for answered files that have gone
BATCH = 32  # files whose rows are written together
TEMPORARY_ENDINGS = (".part", ".partial", ".filepart", ".crdownload", ".download", ".tmp", ".temp", "~")
BLANK_TAIL = bytes(64)  # a copy over a share gets its full size first, and is filled from the start

Answerer = Callable[[Iterator[Path]], Iterable[Row]]


@dataclass
class _Arrival:
    """A file without a row, and two moments of the clock: when it is read next, and when doubts about it end."""

    stamp: Stamp
    due: float
    patient_until: float


class Watcher:
    """Call `run`, or `poll` again and again.

    Args:
        answer: Gives the rows of files, in order.
        deliver: Passes on rows that are about to be recorded, as sorting does. After a kill it may see them again.
        tell: Takes a sentence for the user.
    """

    def __init__(
        self,
        folders: list[Path],
        ledger: Ledger,
        answer: Answerer,
        deliver: Callable[[Iterable[Row]], Iterable[Row]],
        tell: Callable[[str], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._folders, self._ledger, self._answer, self._deliver = folders, ledger, answer, deliver
        self._tell, self._clock = tell, clock
        self._waiting: dict[Path, _Arrival] = {}
        self._unreachable: set[Path] = set()
        self._times_left_out: dict[str, int] = {}  # by file that is no image, the searches in a row that found it
        self._is_first_search, self._search_seconds, self._forgot_at = True, 0.0, clock()

    def run(self) -> Iterator[Row]:
        """Yield each row once it is recorded, for ever."""
        while True:
            yield from self.poll()
            time.sleep(max(POLL_SECONDS, IDLE_SHARE * self._search_seconds))

    def poll(self) -> Iterator[Row]:
        """Search the folders once, and answer the files that have settled."""
        began = self._clock()
        self._search()
        self._search_seconds = self._clock() - began
        ready = [path for path, arrival in self._waiting.items() if arrival.due <= began]
        for start in range(0, len(ready), BATCH):
            yield from self._answer_batch(ready[start : start + BATCH])
        if began - self._forgot_at > FORGET_SECONDS and not self._unreachable:
            self._ledger.forget_gone()
            self._forgot_at = began

    def _search(self) -> None:
        waiting, unreachable, left_out = {}, set(), LeftOut()
        for path in find_images(self._folders, left_out, with_clips=True):
            if path in self._folders or path.is_dir():  # a search hands on the folders that it cannot list
                unreachable.add(path)
            elif (stamp := stamp_of(path)) and not self._ledger.has(path, stamp):
                earlier = self._waiting.get(path)
                waiting[path] = earlier if earlier and earlier.stamp == stamp else self._arrival(stamp)
        for folder in sorted(unreachable - self._unreachable):
            self._tell(f"{folder} cannot be read now. It is watched again when it is back.")
        self._tell_left_out(left_out)
        self._waiting, self._unreachable, self._is_first_search = waiting, unreachable, False

    def _tell_left_out(self, left_out: LeftOut) -> None:
        """Name each other file once, at its second sighting: an upload's temporary file has usually gone by then."""
        self._times_left_out = {name: self._times_left_out.get(name, 0) + 1 for name, _ in left_out}
        untold = LeftOut()
        for name, reason in left_out:
            if self._times_left_out[name] == 2:
                untold.add(reason, name)
        for line in untold.notes("predict"):
            self._tell(line)

    def _arrival(self, stamp: Stamp) -> _Arrival:
        # Only a file that was there at the start is taken to be as old as it says: a camera's clock may be wrong.
        now, age = self._clock(), max(time.time() - stamp.changed / 1e9, 0) if self._is_first_search else 0
        return _Arrival(stamp, due=now + SETTLE_SECONDS, patient_until=now + PATIENCE_SECONDS - age)

    def _answer_batch(self, paths: list[Path]) -> list[Row]:
        entries = {path: entry for path in paths if (entry := self._read(path))}
        repeats = {path: entry for path, entry in entries.items() if self._ledger.is_repeat(entry)}
        new = [path for path in entries if path not in repeats]
        recorded, rows = list(repeats.values()), []
        for name, group in groupby(self._answer(iter(new)) if new else (), itemgetter("path")):
            if own_rows := self._delivered(Path(name), list(group)):
                recorded.append(entries[Path(name)])
                rows += own_rows
        if recorded:
            self._ledger.record(recorded, rows)
        return rows

    def _read(self, path: Path) -> Entry | None:
        """The file's entry for the ledger, or None if it seems to be on its way still."""
        content = content_of(path)
        if not self._is_unchanged(path) or (not looks_whole(path, content) and self._waits_longer(path)):
            return None
        return Entry.of(path, self._waiting[path].stamp, content)

    def _delivered(self, path: Path, rows: list[Row]) -> list[Row]:
        """One file's rows, or none if it has changed under our hands or may yet become readable."""
        if not self._is_unchanged(path) or (rows[0]["status"] == "error" and self._waits_longer(path)):
            return []
        rows = list(self._deliver(rows))
        return [] if rows[0]["status"] == "error" and not self._is_unchanged(path) else rows

    def _is_unchanged(self, path: Path) -> bool:
        return stamp_of(path) == self._waiting[path].stamp

    def _waits_longer(self, path: Path) -> bool:
        """Put a doubtful file off until the patience ends, unless that has passed."""
        arrival = self._waiting[path]
        arrival.due = arrival.patient_until
        return self._clock() < arrival.patient_until


def looks_whole(path: Path, content: bytes) -> bool:
    """False for a file that may be unfinished although it can be decoded, or that is about to get its real name."""
    if not content or path.name.lower().endswith(TEMPORARY_ENDINGS):
        return False
    if content.startswith(b"\xff\xd8\xff"):  # a JPEG's last scan is followed by the mark for its end
        return content.rfind(b"\xff\xd9") > content.rfind(b"\xff\xda")
    if content.startswith(b"\x89PNG"):
        return b"IEND\xaeB`\x82" in content
    if content.startswith(b"GIF8"):
        return content.endswith(b"\x00;")
    return not content.endswith(BLANK_TAIL)
