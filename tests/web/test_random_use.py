"""Random keys, clicks, drops, undos and restarts on the real page, against a slowed server.

After each step there is no script error, the focus is on something visible, every answer on the screen is marked as
being worked out or equals that of a fresh fit, and the decisions file equals a plain account of what the user did.

Each round takes 250 steps, and starts afresh before the user has run out of images to decide about. For a long run,
set HANDFUL_RANDOM_ROUNDS=20.
"""

import hashlib
import json
import os
import random
import re
import time
from collections import Counter, deque
from dataclasses import replace
from pathlib import Path

import pytest

from handful.model.decisions import FILE_NAME
from handful.model.fitting import fit
from handful.model.listing import StoredExamples
from handful.model.pipeline import Pipeline
from handful.review import sorting
from tests import making
from tests.web.driving import drop, kinds, visit, write_files
from tests.web.serving import wait_until

SEEDS = range(int(os.environ.get("HANDFUL_RANDOM_ROUNDS", "1")))
TALL = {"width": 1000, "height": 2600}  # so that the onlooker can see every thumbnail
KEYS = [
    *"kkkmmmmrrrxxxxppuuuuln123bh/",
    "Shift+U",
    "Shift+U",
    "Control+z",
    "Control+a",
    "Space",
    "Tab",
    "Home",
    "Shift+End",
]
KEYS += ["Enter", "Escape", "ArrowRight", "ArrowDown", "ArrowLeft", "Shift+ArrowRight"] * 2 + ["Shift+ArrowUp"]
CLICKS = [".tile button", ".tile input", ".heading button", ".bar button", ".strip button", "[role=option], #skip"] * 2
LISTS = ".tabs [href='#new'], .tabs [href='#examples']"
CLICKS += [".tabs a", LISTS, ".heading :is(.add, .name)", ".sidebar a", ".list-end a, #limits button"]
CLICKS += [".toolbar button, #forget, #undo, #redo, #history a"]
# The refusals that may meet a user who does several things before the server has answered, or before it has refitted.
FAIR_REFUSALS = "Nothing was changed|no longer here|no (readable )?example|nothing to (un|re)do|no decision|no label to"
UNREADABLE = "bee/broken.png"
HEADLINES = {"pass": "Pass", "fail": "Fail", "review": "Needs a look"}


class Account:
    """What the user has decided, as a list of states and a place in it.

    A state is the rate and, by image, the label that the user gave (or None) and whether it is excluded.
    """

    def __init__(self, labels):
        self.labels = labels  # as the source has them
        self.states, self.place = [(None, {})], 0
        self.dropped = set()  # which the page must still list
        self.being_named = []
        self.tally = Counter()

    @property
    def state(self):
        return self.states[self.place]

    def added(self):
        return {name for name, (label, _) in self.state[1].items() if label and name not in self.labels}

    def follow(self, deeds, outcomes):
        was_refused = False
        for deed in deeds:
            kind = deed["deed"]
            if kind in ("relabel", "name"):
                self.being_named = self.suited(deed)
            elif kind in ("undo", "redo") and was_refused and not (outcomes and outcomes[0]["kind"] == kind):
                self.tally["dropped"] += 1  # it was meant for the refused action
            elif kind != "forget":
                if refusal := outcomes.pop(0)["refusal"]:
                    assert re.search(FAIR_REFUSALS, refusal), refusal
                    was_refused = True
                else:
                    self.do(deed)
                self.tally["refused" if refusal else kind] += 1
        assert not outcomes, "the page sent an action that the user did not ask for"
        if any(deed["deed"] == "forget" for deed in deeds):
            self.dropped.clear()

    def do(self, deed):
        kind, (rate, images), added = deed["deed"], self.state, self.added()
        if kind in ("undo", "redo"):
            self.place += 1 if kind == "redo" else -1
            assert 0 <= self.place < len(self.states)
            self.dropped |= added - self.added()
            return
        if kind == "rate":
            return self.push((deed["rate"], images))
        targets = self.being_named if kind == "named" else self.suited(deed)
        after = dict(images)
        for target in targets:
            name = target["name"]
            given, excluded = images.get(name, (None, False))
            assert not (excluded and len(targets) > 1) or kind == "back", f"{name} came back"
            if kind == "exclude":
                after[name] = given, True
            elif kind == "back":
                after[name] = given if deed["words"].startswith("Put") else None, False
            elif kind == "keep":
                after[name] = given or self.labels[name], False
            else:
                after[name] = deed.get("label") or target["proposal"], False
        self.push((rate, {name: made for name, made in after.items() if made != (None, False)}))

    def push(self, state):
        self.states[self.place + 1 :] = [state]
        self.place += 1

    def suited(self, deed):
        """The images that a button is for. For several, it must have named their number."""
        words, images = deed.get("words", ""), [image for image in deed.get("images", []) if image["name"]]
        if deed["deed"] == "accept":
            images = [{"name": name} for name in deed["names"]]
        elif len(images) > 1 or deed["deed"] in ("add", "name"):
            images = [image for image in images if image["badge"] != "saving…" and self.suits(deed, image)]
        count = re.match(r"\w+(?: all)? (\d+)", words)
        assert len(images) == (int(count[1]) if count else 1), deed
        return images

    def suits(self, deed, image):
        name, kind = image["name"], deed["deed"]
        given, excluded = self.state[1].get(name, (None, False))
        if kind == "back":
            return excluded if deed["words"].startswith("Put") else bool(given) and name in self.labels
        rules = {
            "exclude": True,
            "relabel": name != UNREADABLE,
            "keep": name != UNREADABLE and bool(given or name in self.labels),
            "move": bool(image.get("proposal")),
            "add": image.get("proposal") == deed.get("label"),
            "name": image["badge"] == "unknown",
        }
        return rules[kind] and not excluded


class Drive:
    """One user at one review, who types `names` into the class field and drops some of the files `to_drop`."""

    def __init__(self, page, seed, server, options, names, to_drop):
        self.page, self.server, self.options, self.names, self.to_drop = page, server, options, names, to_drop
        examples = {path.relative_to(server.source).as_posix(): path for path in server.source.glob("*/*")}
        self.lasting = examples | {path.name: path for path in server.new.iterdir()}
        self.files = self.lasting | {path.name: path for path in to_drop}
        self.account = Account({name: path.parent.name for name, path in examples.items()})
        self.random, self.fits, self.inputs = random.Random(seed), {}, deque(maxlen=8)

    def step(self):
        page, pick, account = self.page, self.random.random(), self.account
        self.server.delay = self.random.choice([0, 0, 0.03, 0.15])
        if pick < 0.03 and page.locator("#rate").is_visible() and not page.locator("dialog").count():
            self.move_the_slider()
        else:
            if 0.03 < pick < 0.07:
                files = self.random.sample(self.to_drop, 3)
                drop(page, *files)
                page.wait_for_function("() => document.querySelector('#account')?.textContent")
                account.dropped |= {path.name for path in files} - account.added()
                account.tally["drop"] += 1
            for _ in range(self.random.choice([1, 1, 2, 3])):
                self.use_a_key_or_the_mouse()
        if restarts := pick > 0.985:
            self.server.restart()
            page.wait_for_function("run => onlooker.run === run", arg=self.server.state()["run"])
            account.tally["restart"] += 1
        if self.random.random() < 0.2:  # a user who pauses sees answers that claim to be current
            page.wait_for_function("() => !/saving|audit|threshold|sorting/.test(document.body.dataset.pending)")
        report = page.wait_for_function("() => onlooker.isQuiet() && onlooker.report()").json_value()
        self.inputs.append({"deeds": report["deeds"], "outcomes": list(report["outcomes"]), "restarted": restarts})
        account.follow(report["deeds"], report["outcomes"])
        if restarts:
            account.dropped.clear()
        return report

    def move_the_slider(self):
        rate = self.random.choice([rate for rate in (5, 20, 45) if str(rate) != self.page.input_value("#rate")])
        self.page.fill("#rate", str(rate))
        self.page.evaluate("rate => onlooker.deeds.push({deed: 'rate', rate})", rate / 100)
        self.page.keyboard.press("Escape")
        self.page.wait_for_function("() => onlooker.outcomes.length")

    def use_a_key_or_the_mouse(self):
        page, choose = self.page, self.random.choice
        focused, has_images, has_choice = page.evaluate("onlooker.situation()").values()
        if focused == "class-name" and self.random.random() < 0.7:
            page.keyboard.type(choose(self.names))
        elif focused in ("search", "rate"):
            page.keyboard.type(choose(["", "1", "n"]) * (focused == "search"))
            page.keyboard.press(choose(["Enter", "Escape"]) if focused == "search" else "Escape")
        elif not has_choice and self.random.random() < 0.6:  # so that most steps are spent on decisions
            targets = page.evaluate("onlooker.targets", ".tile button, .tile input" if has_images else LISTS)
            self.click(choose(targets or [(1, 1)]), choose([None, "Control"]))
        elif self.random.random() < 0.3 and (targets := page.evaluate("onlooker.targets", selector := choose(CLICKS))):
            self.inputs.append(selector)
            self.click(choose(targets), choose([None, None, "Shift", "Control"]))
        elif focused == "files":
            page.keyboard.press("ArrowDown")  # Enter would open the system's choice of files
        else:
            page.keyboard.press(key := choose(KEYS))
            self.inputs.append(key)
            while key == "Tab" and page.evaluate("document.activeElement === document.body"):
                page.keyboard.press("Tab")  # the browser's own controls come between the last stop and the first

    def click(self, point, modifier):
        """A link is clicked plainly, since a modifier would open another tab."""
        if modifier and self.page.evaluate("point => document.elementFromPoint(...point).closest('.tile')", point):
            self.page.keyboard.down(modifier)
            self.page.mouse.click(*point)
            self.page.keyboard.up(modifier)
        else:
            self.page.mouse.click(*point)

    def check(self, report):
        assert report["focus"] is True
        file = self.server.source / FILE_NAME
        saved = json.loads(file.read_text()) if file.exists() else {"false_reject_rate": None, "images": {}}
        records = saved["images"].values()
        images = {one["name"]: (one["label"] or one.get("excluded_from"), one["label"] is None) for one in records}
        assert (saved["false_reject_rate"], images, len(records)) == (*self.account.state, len(images))

        wait_until(self.server.refitter, lambda: not self.server.inbox.reading)
        snapshot = self.server.ledger.snapshot
        listed = [snapshot.title(row) for row in range(len(snapshot.source))]
        assert len(listed) == len(set(listed))
        assert {*self.lasting, *self.account.added(), *self.account.dropped} <= set(listed) <= set(self.files)
        self.check_answers(report, json.dumps([saved["false_reject_rate"], saved["images"]], sort_keys=True))

    def check_answers(self, report, decisions):
        for tile in report["tiles"]:
            name, badge, proposal, outdated = tile["name"], tile["badge"], tile.get("proposal"), tile["outdated"]
            if proposal or badge in ("unknown", "fits no class") or badge.startswith(tuple(HEADLINES)):
                self.account.tally["marked" if outdated else "compared"] += 1
                if not outdated:
                    self.check_tile(decisions, name, badge, proposal)
        viewer = report.get("viewer")
        if viewer and not viewer["outdated"] and viewer["name"] not in self.account.labels | self.account.state[1]:
            answer = self.truth(decisions, viewer["name"])
            right = HEADLINES.get(getattr(answer, "decision", None), answer.label or "Unknown")
            assert viewer["headline"] in (right, "No label"), viewer

    def check_tile(self, decisions, name, badge, proposal):
        truth = self.truth(decisions, name)
        if isinstance(truth, dict):  # a row of the audit
            assert (proposal, badge == "fits no class") == (truth["suggested_label"], truth["verdict"] == "outlier")
        else:
            assert (proposal, badge.startswith(getattr(truth, "decision", ""))) == (truth.label, True), (name, badge)

    def truth(self, decisions, name):
        """What a fresh fit from the disk says of an image: its row of the audit, or its prediction."""
        if decisions not in self.fits:
            self.fits = dict(list(self.fits.items())[-20:])
            self.fits[decisions] = fit(StoredExamples(self.server.source), self.options)[0], {}
        model, known = self.fits[decisions]
        if name in self.account.labels or name in self.account.added():
            content = hashlib.sha256(self.files[name].read_bytes()).hexdigest()
            return model.audit.rows()[model.examples.hashes.tolist().index(content)]
        if name not in known:
            (known[name],) = model.classify([self.files[name]])
        return known[name]


@pytest.fixture(scope="module", params=SEEDS)
def seed(request):
    return request.param


@pytest.fixture
def drive(page, seed, monkeypatch):
    """A function that takes so many steps, and returns a tally of what happened."""
    sort, pauses = sorting.sort_waiting, random.Random(seed)
    monkeypatch.setattr(sorting, "sort_waiting", lambda *given: time.sleep(pauses.random() / 4) or sort(*given))
    page.add_init_script(path=Path(__file__).with_name("onlooker.js"))
    page.set_viewport_size(TALL)
    errors = []
    page.on("pageerror", lambda error: errors.append(error))

    def run(steps, server, *more):
        visit(page, server)
        user = Drive(page, seed, server, *more)
        for step in range(steps):
            try:
                report = user.step()
                assert not errors
                user.check(report)
            except Exception as error:
                error.add_note(f"Step {step}, at {page.url}, after {list(user.inputs)}")
                raise
        print(f"Seed {seed}, {steps} steps: {dict(user.account.tally)}")  # noqa: T201 (pytest -s shows it)
        return user.account.tally

    return run


def test_random_use_of_a_classifier(drive, review, tiny, tmp_path):
    source = making.write_patterns(tmp_path / "examples", {"ant": 0, "bee": 1, "cat": 2}, range(4))
    for name, kind, variant in [("ant/wrong", 1, 50), ("cat/part7_a", 1, 51), ("cat/part7_b", 1, 52)]:
        making.pattern(kind, variant).save(source / f"{name}.png")
    (source / UNREADABLE).write_text("no image")
    options = replace(tiny.options, groups=r"name:part\d")
    server = review(source, Pipeline.of(options), new=write_files(tmp_path / "new", kinds({0: 2, 1: 2, 5: 3})))
    to_drop = sorted(write_files(tmp_path / "drop", kinds({2: 2, 5: 2, 6: 2}, first=70)).iterdir())
    tally = drive(150, server, options, ["an\n", "bee\n", "moth\n\n", "nut\n\n"], to_drop)
    assert min(tally[what] for what in ("undo", "marked", "compared")) > 0


def test_random_use_of_an_inspector(drive, review, small_parts, small_inspector, tmp_path):
    source, new, to_drop = small_parts(tmp_path)
    server = review(source, small_inspector, new=new)
    tally = drive(100, server, small_inspector.options, ["goo\n", "stain\n", "dent\n\n"], sorted(to_drop.iterdir()))
    assert min(tally[what] for what in ("undo", "marked", "compared")) > 0
