"""Real servers on loopback, in threads of the test process, and real browsers."""

import os
import shutil
from contextlib import ExitStack, closing

import numpy as np
import pytest

from handful.demo.inspection import draw_part
from handful.model.fitting import fit
from handful.model.listing import StoredExamples
from handful.model.options import FitOptions
from handful.model.pipeline import Pipeline
from handful.web import review as routes
from tests.web import driving, firefox
from tests.web.serving import Review, ledger_of, served


@pytest.fixture(scope="session")
def tiny(tiny_encoder):
    """The tiny encoder, and the simplest head."""
    return Pipeline.of(FitOptions(encoder=tiny_encoder, head="prototype", false_reject_rate=None))


@pytest.fixture(scope="session")
def small_inspector():
    """The real encoder on 5 by 5 patches a frame, which is quick and sees a stain."""
    return Pipeline.of(FitOptions(good="good", scale=0.22, speed="fast", groups="none", false_reject_rate=None))


@pytest.fixture(scope="session")
def small_parts(tmp_path_factory):
    """A function that copies a few of the demo's plates into a folder, and returns its examples/, new/ and drop/."""
    root, random = tmp_path_factory.mktemp("parts"), np.random.default_rng(0)
    counts = {"examples/good/": {"good": 6}, "examples/stain/": {"stain": 2}}
    counts |= {"new/": {"good": 3, "stain": 2}, "drop/more-": {"good": 2, "stain": 2}}
    for start, kinds in counts.items():
        for kind, number in ((kind, number) for kind, count in kinds.items() for number in range(count)):
            path = root / f"{start}{kind}-{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            draw_part(kind, random)[0].save(path)
    return lambda folder: [shutil.copytree(root / part, folder / part) for part in ("examples", "new", "drop")]


@pytest.fixture
def model(tiny, patterns):
    return fit(StoredExamples(patterns), tiny.options)[0]


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def client_of(cleanup):
    """A function that serves an application and returns a client of it."""
    return lambda app, address="127.0.0.1": cleanup.enter_context(served(app, address))


@pytest.fixture(name="ledger_of")
def ledger_with_tiny_encoder(tiny):
    return lambda source, file=None: ledger_of(source, tiny, file)


@pytest.fixture
def review(tiny, cleanup, monkeypatch):
    """A function that serves the review of a source."""
    monkeypatch.setattr(routes, "WAIT_SECONDS", 0.5)  # a server that is stopping waits that long for the page
    return lambda source, pipeline=tiny, **more: cleanup.enter_context(closing(Review(source, pipeline, **more)))


def required(name):
    if not driving.find_browser(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"there is no {name} on PATH")
    return driving.find_browser(name)


@pytest.fixture(scope="package")
def browser():
    required("chromium")
    with driving.chromium() as opened:
        yield opened


@pytest.fixture
def page(browser):
    with driving.watched_page(browser) as opened:
        yield opened


@pytest.fixture
def firefox_page():
    with firefox.firefox_page(required("firefox")) as opened:
        yield opened
