"""A background job that catches up with the latest change, and skips those between."""

import threading
from collections.abc import Callable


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
