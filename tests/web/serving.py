"""Servers in threads of the test process."""

import asyncio
import threading
import time
from contextlib import ExitStack, closing, contextmanager

import httpx

from handful.model.listing import StoredExamples
from handful.model.options import FitOptions
from handful.model.pipeline import Pipeline
from handful.model.reading import read_source
from handful.review.boxes.ledger import BoxLedger
from handful.review.boxes.session import BoxSession
from handful.review.inbox import files_in
from handful.review.ledger import Ledger
from handful.review.library import with_loose_images
from handful.review.session import Session
from handful.web.listening import Access, listen, server_for, url_of
from handful.web.review import About, create_box_review, create_review
from handful.web.secret import secret_of
from tests.web.driving import PATIENCE


@contextmanager
def served(app, address="127.0.0.1", port=0, secret=None):
    """Yields a client of the application."""
    with listen(Access(address), port) as listener:
        server, url = server_for(app), url_of(listener, secret)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False, verify=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def whole_source(source, pipeline, file=None):
    stored = StoredExamples(source, file, may_be_new=True, allow_unlabelled=True)
    return with_loose_images(read_source(stored, pipeline))


def ledger_of(source, pipeline, file=None):
    return Ledger(whole_source(source, pipeline, file))


def wait_until(refitter, done):
    deadline = time.monotonic() + PATIENCE
    while (version := refitter.version) and not done():
        assert time.monotonic() < deadline, refitter.problem
        refitter.wait(version, 0.1)


class Review:
    """A review server that can be slowed, stopped and started again. Images are named as the page names them."""

    def __init__(self, source, pipeline, output=None, new=None, file=None):
        self.source, self._pipeline, self._output, self.new, self._file = source, pipeline, output, new, file
        self.delay = 0  # seconds that each answer of the API is held back
        self._port = 0
        self.start()

    def start(self):
        self._running = ExitStack()
        session, create_app = self._open()
        self._running.enter_context(closing(session))
        self.ledger, self.refitter = session.ledger, session.refitter
        self.secret = secret_of(self.source)
        self.app = create_app(session, About(self.source.name, []), self.secret)
        self.client = self._running.enter_context(served(self._slowed(self.app), port=self._port, secret=self.secret))
        self.url, self._port = str(self.client.base_url), self.client.base_url.port

    def _open(self):
        new = self.new and files_in(self.new)
        session = Session(whole_source(self.source, self._pipeline, self._file), self._output, new)
        self.inbox = session.inbox
        return session, create_review

    def close(self):
        self._running.close()

    def restart(self):
        self.close()
        self.start()

    def _slowed(self, app):
        async def slowed(scope, receive, send):
            async def send_late(message):
                if message["type"] == "http.response.start" and "/api/" in scope["path"]:
                    await asyncio.sleep(self.delay)
                await send(message)

            await app(scope, receive, send_late)

        return slowed

    def settle(self):
        wait_until(self.refitter, lambda: not (self.inbox.reading or self.refitter.pending()))

    def state(self):
        return self.client.get("/api/state").json()

    def images(self):
        return {image["name"]: image for image in self.state()["images"]}

    def ask(self, kind, *names, label=None, **more):
        """The server's response to an action."""
        images = self.images() if names else {}
        action = {
            "kind": kind,
            "ids": [images[name]["id"] for name in names],
            "labels": [label] * len(names) * bool(label),
        }
        return self.client.post("/api/actions", json=action | more)

    def act(self, kind, *names, **more):
        return self.ask(kind, *names, **more).raise_for_status().json()["said"]

    def drop(self, files):
        """Why each was not taken, or None."""
        return self.client.post("/api/new", files=[("files", file) for file in files.items()]).json()["causes"]

    def decided(self):
        """What is on disk: the label of each image that has a decision, or None if it is excluded."""
        snapshot = ledger_of(self.source, self._pipeline, self._file).snapshot
        return {snapshot.title(row): made.label for row, made in snapshot.decisions.by_row(snapshot.source).items()}


def box_ledger_of(source, **options):
    return BoxLedger(StoredExamples(source, may_be_new=True), Pipeline.of(FitOptions(task="detection", **options)))


class BoxReview(Review):
    def __init__(self, source, output=None):
        super().__init__(source, None, output)

    def _open(self):
        return BoxSession(box_ledger_of(self.source, speed="fast"), self._output), create_box_review

    def settle(self):
        wait_until(self.refitter, lambda: not self.refitter.pending())
