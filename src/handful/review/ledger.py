"""The decisions about whole images, and the images that they are about."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from handful.errors import InputError
from handful.model.decisions import NO_LABEL, Decisions, labelled
from handful.model.options import check_rate
from handful.model.reading import ReadSource
from handful.model.table import ExampleTable, check_size
from handful.review.edits import Edit, filed
from handful.review.journal import History, Journal, Step
from handful.review.library import Library, Snapshot

NO_CHANGE = ""  # a key that no decision has


class Ledger(Journal):
    """`snapshot` holds the images with the latest decisions."""

    def __init__(self, source: ReadSource) -> None:
        super().__init__(Path(str(source.decisions_file)))
        self.library = Library(source, self.file)
        self.began_with_labels = bool((self.library.own.labels != NO_LABEL).any())
        decisions = source.decisions.of_source(source.decisions.source, self.library.own)
        self.snapshot = Snapshot(self.library.images(decisions), decisions, source.pipeline.options)
        self._slider_moves = 0  # in this run, less those undone; a rate on the command line holds while it is 0
        self.catch_up()
        self._check(self.snapshot)

    @property
    def decisions(self) -> Decisions:
        return self.snapshot.decisions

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

    def list_new(self, images: ExampleTable) -> None:
        """Make these the new images on the page."""
        self.library.new = images
        self.snapshot = replace(self.snapshot, images=self.library.images(self.snapshot.decisions))

    def _adopt(self, stored: Decisions) -> None:
        self.snapshot = self._with(stored.of_source(self.decisions.source, self.library.own))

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
        snapshot = self._with(decisions, slider_move)
        self._check(snapshot)
        if snapshot.has_examples and self.snapshot.classes - snapshot.classes:
            self._check_classes_left(snapshot)
        forgotten = self.history.files() - history.files() - set(decisions.added())
        self._write(decisions, history)
        self.snapshot = snapshot
        self._slider_moves += slider_move
        self.library.discard_copies(forgotten)
