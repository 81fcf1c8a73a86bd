"""What every kind of review needs to follow its decisions in the background, and to tell the page what has changed."""

import hashlib
import logging
import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, Generic, TypeVar

from handful.errors import HandfulError
from handful.review.journal import Journal, Step
from handful.review.output import ModelOutput

REMEMBERED_VERSIONS = 4  # a page that is further behind gets all the images

View = dict[str, Any]
AnyLedger = TypeVar("AnyLedger", bound=Journal)


class BackgroundJob:
    """Calls `work` on its own thread after each `request`. Requests that come meanwhile lead to one more call.

    Args:
        failed: Is given whatever `work` raises.
        settle: Seconds without a request to wait for, so that slow work does not compete with a run of decisions.
    """

    def __init__(self, work: Callable[[], None], failed: Callable[[Exception], None], settle: float = 0) -> None:
        self._work = work
        self._failed = failed
        self.settle = settle
        self._requested = threading.Event()
        self.stopping = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def request(self) -> None:
        self._requested.set()

    def stop(self) -> None:
        """Wait for the call in progress, and start no other."""
        self.stopping = True
        self.request()
        self._thread.join()

    def _run(self) -> None:
        while self._requested.wait():
            self._requested.clear()
            if self.stopping:
                return
            if not self._requested.wait(self.settle):
                try:
                    self._work()
                except Exception as error:  # the thread must live to follow the next change
                    self._failed(error)


class Follower(ABC, Generic[AnyLedger]):
    """Keeps a model in step with a ledger. Any thread may use it.

    Attributes:
        version: Grows whenever anything changes, across restarts too.
        problem: Why the latest background work failed.
    """

    def __init__(self, ledger: AnyLedger, output: ModelOutput | None) -> None:
        self.ledger = ledger
        self.output = output
        self.version = time.time_ns() // 1000
        self.problem: str | None = None
        self._changed = threading.Condition()
        self._saved: object = None  # what was last written to the model file

    @abstractmethod
    def pending(self) -> list[str]:
        """The stages that lag behind the decisions. That of the model file is "model"."""

    @abstractmethod
    def _follow(self) -> None:
        """Have the stages that lag behind started in the background."""

    @contextmanager
    def changing(self) -> Iterator[AnyLedger]:
        """Lend the ledger to one thread, and then follow what it did."""
        try:
            with self._changed:
                yield self.ledger
                self.problem = None
        finally:  # a refused change may still have taken in another review's
            self.announce()
            self._follow()

    def holding_still(self) -> AbstractContextManager[object]:
        """Inside this no decision is made and no stage delivers its result, so all that is read belongs together."""
        return self._changed

    def replace_output(self) -> None:
        if self.output:
            self.output.allow_replacing()
            self._saved = None
            self.announce()
            self._follow()

    def wait(self, version: int, seconds: float) -> None:
        """Until `version` is out of date, whether by this review or by another of the same source."""
        with self._changed:
            with suppress(HandfulError, OSError):  # the next decision will report it
                if self.ledger.catch_up():
                    self.announce()
                    self._follow()
            self._changed.wait_for(lambda: self.version != version, seconds)

    def announce(self) -> None:
        with self._changed:
            self.version += 1
            self._changed.notify_all()

    def fail(self, error: Exception) -> None:
        if not isinstance(error, HandfulError | OSError):
            logging.getLogger(__name__).error("This is a fault in Handful: please report it.", exc_info=error)
        self.problem = f"Your decisions are saved, but the model could not follow them: {error}"
        self.announce()

    def _deliver(self, **results: object) -> None:
        """Set these attributes and the version in one step."""
        with self._changed:
            vars(self).update(results)
            self.announce()


class Feed(ABC):
    """The state of a review as the page is sent it, with only the images that have changed. Any thread may use it.

    Attributes:
        review: Tells this source's review from another that is later served at the same address.
        run: Tells this run of the review from an earlier one.
    """

    def __init__(self, follower: Follower[Any]) -> None:
        self.review = hashlib.sha256(os.fsencode(follower.ledger.file.resolve())).hexdigest()[:16]
        self.run = follower.version
        self._follower = follower
        self._lock = threading.Lock()
        self._tiles: dict[int, dict[str, View]] = {}
        self._summary: View = {}

    @abstractmethod
    def _describe(self) -> tuple[View, Callable[[], dict[str, View]]]:
        """The state without the images, and a function that gives those by id, as they were at this moment."""

    def since(self, version: int) -> View:
        """The state, for a page that has `version` of it."""
        follower = self._follower
        with self._lock:
            newest = follower.version
            if newest == version:
                return {"review": self.review, "version": version}
            if newest not in self._tiles:
                with follower.holding_still():
                    newest, (summary, describe_images) = follower.version, self._describe()
                    self._summary = summary | self._common()
                self._tiles[newest] = describe_images()
                self._tiles = dict(list(self._tiles.items())[-REMEMBERED_VERSIONS:])
            summary, tiles, known = self._summary, self._tiles[newest], self._tiles.get(version)
        if known is None:
            return summary | {"since": None, "images": list(tiles.values()), "gone": []}
        changed = [tile for id, tile in tiles.items() if known.get(id) != tile]
        return summary | {"since": version, "images": changed, "gone": list(known.keys() - tiles.keys())}

    def _common(self) -> View:
        follower, history = self._follower, self._follower.ledger.history
        steps = {"done": list(map(_step, history.done)), "undone": list(map(_step, history.undone))}
        return {
            "review": self.review,
            "run": self.run,
            "version": follower.version,
            "pending": follower.pending(),
            "problem": follower.problem,
            "question": follower.output and follower.output.question,
            "history": steps | {"request": history.request},
        }


def _step(step: Step) -> View:
    return {"text": step.text, "time": step.time, "subject": step.subject}
