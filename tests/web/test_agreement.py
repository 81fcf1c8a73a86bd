"""After random decisions, undos, redos and restarts, everything agrees with a plain account of them."""

import shutil
from collections import Counter

import numpy as np
import pytest
from playwright.sync_api import expect

from handful.model.decisions import FILE_NAME, Decisions
from handful.model.model_file import load_model
from tests.making import pattern
from tests.web.driving import kinds, png, settle, visit, write_files

STEPS, CHECK_EVERY = 45, 15
NEW = kinds({5: 3})
NAMES = ["ant/0.png", "ant/twin.png", "cat/twin.png", "ant/wrong.png", "bee/1.png", "loose.png", "loose twin.png", *NEW]
KINDS = ["label"] * 4 + ["exclude"] * 3 + ["undo"] * 3 + ["redo", "redo", "restore", "clear", "rate", "restart"]


class Account:
    """Each image's label and whether it is excluded, and the rate, as a list of states with a place in it."""

    def __init__(self, images):
        self.first = {name: (image["label"], False) for name, image in images.items()}
        self.states, self.place = [(self.first, 0.05)], 0

    def after(self, kind, names, label, rate):
        images, old_rate = self.states[self.place]
        changed = {
            "label": lambda name: (label, False),
            "exclude": lambda name: (images[name][0], True),
            "restore": lambda name: (images[name][0], False),
            "clear": lambda name: self.first[name],
        }
        return (images, rate) if kind == "rate" else (images | {name: changed[kind](name) for name in names}, old_rate)

    def examples(self):
        return {name: label for name, (label, excluded) in self.states[self.place][0].items() if label and not excluded}


def take_a_step(server, account, random):
    kind, label, rate = random.choice(KINDS), random.choice(["ant", "bee", "new"]), random.choice([0.1, 0.2, 0.3])
    names = random.choice(NAMES, random.integers(1, 4), replace=False).tolist()
    if kind == "restart":
        server.restart()
    elif kind in ("undo", "redo"):
        place = account.place + (1 if kind == "redo" else -1)
        assert server.ask(kind).is_success == (0 <= place < len(account.states))
        account.place = min(max(place, 0), len(account.states) - 1)
    else:
        steps = len(server.ledger.history.done)
        answer = server.ask(kind, *names, label=label, rate=rate)
        assert answer.is_success or kind == "clear", answer.text
        if len(server.ledger.history.done) > steps:
            account.states[account.place + 1 :] = [account.after(kind, names, label, rate)]
            account.place += 1
        elif answer.is_success:
            assert account.after(kind, names, label, rate) == account.states[account.place]
    server.drop(NEW)  # those that a restart has forgotten


@pytest.mark.parametrize("seed", range(3))
def test_the_page_the_file_the_saved_model_and_a_fresh_fit_agree(
    seed, page, review, patterns, tiny_encoder, tmp_path, run
):
    for twin in ("ant/twin.png", "cat/twin.png"):
        shutil.copy(patterns / "ant" / "0.png", patterns / twin)
    write_files(patterns, {"loose.png": png(2, 70), "loose twin.png": png(2, 70), "cat/void.png": b""})
    server, random = review(patterns, output=tmp_path / "review.handful"), np.random.default_rng(seed)
    server.drop(NEW)
    account = Account(server.images())
    visit(page, server)
    for step in range(1, STEPS + 1):
        take_a_step(server, account, random)
        shown = {name: (image["label"], image.get("decision") == "excluded") for name, image in server.images().items()}
        assert shown == account.states[account.place][0]
        if step % CHECK_EVERY:
            continue
        server.settle()
        run("fit", patterns, "--encoder", tiny_encoder, "--head", "prototype", "-o", tmp_path / "fit.handful")
        saved, fitted = load_model(tmp_path / "review.handful"), load_model(tmp_path / "fit.handful")
        sizes = Counter(account.examples().values())
        assert Counter(fitted.examples.labels.tolist()) == sizes
        assert fitted.false_reject_rate == account.states[account.place][1]
        assert Decisions.of(saved.decisions) == Decisions.read(patterns / FILE_NAME) == Decisions.of(fitted.decisions)
        assert (saved.audit.rows(), saved.threshold) == (fitted.audit.rows(), fitted.threshold)
        for column in ("hashes", "confirmed", "labelled_by", "embeddings"):
            np.testing.assert_array_equal(getattr(saved.examples, column), getattr(fitted.examples, column))
        queries = [pattern(kind, 90) for kind in range(6)]
        assert list(saved.classify(queries)) == list(fitted.classify(queries))
        settle(page)  # the page has been open all along, and has followed by differences
        sizes -= Counter(cat=1)  # The page counts as `handful info` does, without the unreadable cat/void.png.
        expect(page.locator("#filters .count").first).to_have_text(str(sizes.total()))
        for label, size in sizes.items():
            expect(page.locator("#classes").get_by_title(label, exact=True).locator(".count")).to_have_text(str(size))
    while server.ask("undo").is_success:
        pass
    assert Decisions.read(patterns / FILE_NAME) == Decisions()
