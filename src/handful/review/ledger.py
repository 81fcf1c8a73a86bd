"""Keeps the decisions file of one source, with the steps that can be undone and redone.

Each change is on disk before it takes effect. Decisions and steps share the file, so the two never disagree.
"""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from handful.errors import InputError
from handful.files import locked
from handful.model.decisions import NO_LABEL, Decision, Decisions, labelled
from handful.model.options import check_rate
from handful.model.reading import ReadSource
from handful.model.table import ExampleTable, check_size
from handful.review.edits import Edit, filed
from handful.review.library import Library, Snapshot

MOST_STEPS = 1_000
NO_CHANGE = ""  # a key that no decision has


@dataclass(frozen=True)
class Step:
    """One action. It holds the other side of its change, so to undo it and to redo it are the same swap.

    Attributes:
        time: In seconds since 1970.
        subject: The id of the first image that it was about.
        images: What the swap puts under each key, with None for no decision. Empty for a move of the slider.
        rate: For a move of the slider, the rate that the swap puts in.
        foreseen: For an image that was named without a hint, whether the model had it right.
    """

    text: str
    time: int
    subject: str | None
    images: Mapping[str, Decision | None]
    rate: float | None = None
    foreseen: bool | None = None

    def swap(self, decisions: Decisions) -> tuple[Decisions, Step]:
        """The decisions with this step's side put in, and the step that takes that back."""
        if not self.images:
            return replace(decisions, false_reject_rate=self.rate), replace(self, rate=decisions.false_reject_rate)
        images = {key: made for key, made in {**decisions.images, **self.images}.items() if made}
        displaced = {key: decisions.images.get(key) for key in self.images}
        return replace(decisions, images=images), replace(self, images=displaced)

    def record(self) -> dict[str, Any]:
        return vars(self) | {"images": {key: made and made.record() for key, made in self.images.items()}}

    @classmethod
    def of(cls, record: dict[str, Any]) -> Step:
        images = {key: None if made is None else Decision.of(made) for key, made in record["images"].items()}
        if record["rate"] is not None:
            check_rate(record["rate"])
        text, time = str(record["text"]), int(record["time"])
        return cls(text, time, record["subject"], images, record["rate"], record.get("foreseen"))


@dataclass(frozen=True)
class History:
    """In both lists, the next step to take is the last.

    Attributes:
        request: The page's name for the last action, by which one that is sent twice is done once.
    """

    done: tuple[Step, ...] = ()
    undone: tuple[Step, ...] = ()
    request: str | None = None

    @classmethod
    def read(cls, content: bytes | None) -> History:
        """From a decisions file. A missing or damaged history costs only the means to undo."""
        try:
            record = json.loads(content or b"")["history"]
            return cls(tuple(map(Step.of, record["done"])), tuple(map(Step.of, record["undone"])), record["request"])
        except (AttributeError, KeyError, TypeError, ValueError):
            return cls()

    def record(self) -> dict[str, Any]:
        steps = {"done": [step.record() for step in self.done], "undone": [step.record() for step in self.undone]}
        return steps | {"request": self.request}

    def files(self) -> set[str]:
        """The stored copies that some step would bring back."""
        return {made.file for step in self.done + self.undone for made in step.images.values() if made and made.file}


class Ledger:
    """One thread at a time may change it; any may read `snapshot` and `history`.

    Several reviews may share the file: inside `writing`, each builds on what the others have saved.
    """

    def __init__(self, source: ReadSource) -> None:
        self.file = Path(str(source.decisions_file))
        self.library = Library(source, self.file)
        self.began_with_labels = bool((self.library.own.labels != NO_LABEL).any())
        decisions = source.decisions.of_source(source.decisions.source, self.library.own)
        self.snapshot = Snapshot(self.library.images(decisions), decisions, source.pipeline.options)
        self.history = History()
        self._slider_moves = 0  # in this run, less those undone; a rate on the command line holds while it is 0
        self._request: str | None = None
        self._content: bytes | None = None
        self.catch_up()
        self._check(self.snapshot)

    def catch_up(self) -> bool:
        """Take in what another program has saved. Returns whether there was anything."""
        content = self.file.read_bytes() if self.file.is_file() else None
        if content == self._content:
            return False
        stored = Decisions.read(self.file)
        decisions = stored.of_source(self.snapshot.decisions.source, self.library.own)
        self.snapshot = self._with(decisions)
        # The steps speak of files and classes by the names that they had, so they cannot be undone after a renaming.
        self.history = History.read(content) if decisions.images == stored.images else History()
        self._content = content
        return True

    @contextmanager
    def writing(self, request: str | None = None) -> Iterator[None]:
        """Hold this around reading the snapshot and making the change that follows from it."""
        try:
            with locked(self.file):
                self.catch_up()
                self._request = request
                yield
        except OSError as error:
            raise InputError(
                f"Nothing was saved to {self.file} ({error.strerror}): mend that, or start again with --decisions FILE."
            ) from error

    def decide(self, edit: Edit, foreseen: bool | None = None) -> None:
        snapshot, decisions = self.snapshot, dict(edit.decisions)
        added = {row: made for row, made in decisions.items() if made and made.label and snapshot.images.is_new(row)}
        files = self.library.keep_copies(snapshot.source[list(added)]) if added else []
        for (row, made), file in zip(added.items(), files, strict=True):
            decisions[row] = replace(made, was=(), file=file)
        # An action that changes nothing is a step too, or the next undo would take back something else.
        changes = filed(snapshot, decisions) or {NO_CHANGE: None}
        subject = snapshot.images.ids[next(iter(decisions))]
        self._take(Step(edit.text, int(time.time()), subject, changes, foreseen=foreseen))

    def set_rate(self, false_reject_rate: float) -> None:
        check_rate(false_reject_rate)
        text = f"Set the false-reject rate to {100 * false_reject_rate:.4g}%"
        self._take(Step(text, int(time.time()), None, {}, false_reject_rate))

    def undo(self) -> Step:
        done, undone = self.history.done, self.history.undone
        if not done:
            raise InputError("There is nothing to undo.")
        decisions, step = done[-1].swap(self.snapshot.decisions)
        self._commit(decisions, History(done[:-1], (*undone, step)), -(not step.images))
        return step

    def redo(self) -> Step:
        done, undone = self.history.done, self.history.undone
        if not undone:
            raise InputError("There is nothing to redo.")
        decisions, step = undone[-1].swap(self.snapshot.decisions)
        self._commit(decisions, History((*done, step), undone[:-1]), not step.images)
        return step

    def list_new(self, images: ExampleTable) -> None:
        """Make these the new images on the page."""
        self.library.new = images
        self.snapshot = replace(self.snapshot, images=self.library.images(self.snapshot.decisions))

    def _take(self, change: Step) -> None:
        decisions, step = change.swap(self.snapshot.decisions)
        self._commit(decisions, History((*self.history.done, step)[-MOST_STEPS:]), not step.images)

    def _with(self, decisions: Decisions, slider_move: int = 0) -> Snapshot:
        options = self.library.pipeline.options
        if self._slider_moves + slider_move:
            options = replace(options, false_reject_rate=None)
        snapshot = Snapshot(self.library.images(decisions), decisions, options, self.snapshot.revision)
        snapshot.revision += snapshot.fit_input != self.snapshot.fit_input
        return snapshot

    def _check(self, snapshot: Snapshot) -> None:
        check_size(snapshot.table.labels[snapshot.is_example])
        if self.began_with_labels and not snapshot.has_examples:
            labelled(snapshot.table).check_fits()

    def _check_classes_left(self, snapshot: Snapshot) -> None:
        """Without a class that the task needs, the review could neither go on nor be started again."""
        try:
            self.library.pipeline.task.check_labels(np.array(sorted(snapshot.classes)), snapshot.options)
        except InputError as error:
            raise InputError(f"Nothing was changed, because no model could be fitted after that. {error}") from error

    def _commit(self, decisions: Decisions, history: History, slider_move: int) -> None:
        snapshot, history = self._with(decisions, slider_move), replace(history, request=self._request)
        self._check(snapshot)
        if snapshot.has_examples and self.snapshot.classes - snapshot.classes:
            self._check_classes_left(snapshot)
        self._content = decisions.write(self.file, history=history.record())
        forgotten = self.history.files() - history.files() - set(decisions.added())
        self.snapshot, self.history = snapshot, history
        self._slider_moves += slider_move
        self.library.discard_copies(forgotten)
