"""Keeps a model in step with the decisions: first the audit, then the threshold, the estimate and the model file."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from handful.model.decisions import NO_LABEL, labelled
from handful.model.fitting import audit_edited_table
from handful.model.model import Model
from handful.review import sorting
from handful.review.following import BackgroundJob, Follower
from handful.review.ledger import Ledger
from handful.review.library import Snapshot
from handful.review.output import ModelOutput

# How many seconds without a decision each stage waits for before it starts.
AUDIT_AFTER_AT_MOST = 0.5
CALIBRATE_AFTER = 0.3
SORT_AFTER = 0.1
SAVE_AFTER = 0.5


@dataclass(frozen=True, eq=False)
class Fitted:
    """The model of one revision, the id of each of its examples, and the second stage of its fit.

    There is no model while no image has a label.
    """

    revision: int
    model: Model | None
    ids: list[str]
    calibrate: Callable[[], Model | None]
    estimate: Any = None
    is_calibrated: bool = False

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {id: row for row, id in enumerate(self.ids)}


class _SupersededError(Exception):
    """A newer decision has made the work in progress useless."""


class Refitter(Follower[Ledger]):
    """Each stage has its own thread, so a slow calibration never holds up the audit of the next decision.

    Attributes:
        audited: The latest audit. Its threshold comes from the held-out scores of an earlier revision.
        calibrated: The latest whole model, the same as `handful fit` builds.
        estimated: The latest that has its estimate.
    """

    def __init__(self, ledger: Ledger, output: ModelOutput | None = None) -> None:
        super().__init__(ledger, output)
        self.calibrated: Fitted | None = None
        self.estimated: Fitted | None = None
        self.sorted = sorting.Sorted()
        self.suggestions: dict[str, str] = {}
        self._pipeline = ledger.library.pipeline
        self._sorted: object = None  # what the unlabelled images were last sorted from
        start = time.monotonic()
        self.audited = self._audit_of(ledger.snapshot)
        self._auditor = BackgroundJob(self._audit, self.fail, _audit_after(start))
        self._calibrator = BackgroundJob(self._calibrate_and_estimate, self.fail, CALIBRATE_AFTER)
        self._sorter = BackgroundJob(self._sort, self.fail, SORT_AFTER)
        self._saver = BackgroundJob(self._save, self.fail, SAVE_AFTER)
        self._auditor.request()

    def newest(self, snapshot: Snapshot | None = None) -> Fitted:
        """The best model that there is just now, at the chosen rate."""
        audited, calibrated, snapshot = self.audited, self.calibrated, snapshot or self.ledger.snapshot
        fitted = calibrated if calibrated and calibrated.revision >= audited.revision else audited
        return replace(fitted, model=fitted.model and fitted.model.with_rate(snapshot.rate))

    def pending(self) -> list[str]:
        snapshot = self.ledger.snapshot
        stages = {"audit": self.audited, "threshold": self.calibrated, "accuracy": self.estimated}
        behind = [name for name, done in stages.items() if done is None or done.revision != snapshot.revision]
        if snapshot.is_waiting.any() and (self._sorted != self._to_sort() or self.calibrated is None):
            behind.append("sorting")
        return behind + ["model"] * (self.output is not None and self._saved is not snapshot.decisions)

    def outdated(self) -> list[str]:
        """Which of the model's opinions may yet change: its findings about examples, its answers about the rest."""
        snapshot = self.ledger.snapshot
        lagging = {
            "findings": self.audited.revision != snapshot.revision,
            "answers": self.sorted.basis != sorting.Basis(snapshot.revision, True, snapshot.rate),
        }
        return [name for name, lags in lagging.items() if lags]

    def close(self) -> None:
        """Stop following, and bring the model file up to date."""
        for job in (self._calibrator, self._auditor, self._sorter, self._saver):
            job.stop()
        if "model" in self.pending():
            self._audit()
            self._calibrate()
            self._save()

    def _follow(self) -> None:
        self._auditor.request()

    def _audit_of(self, snapshot: Snapshot) -> Fitted:
        if not snapshot.has_examples:
            return Fitted(snapshot.revision, None, [], lambda: None)
        examples, earlier = labelled(snapshot.table), self._most_tested(self.calibrated)
        model, calibrate = audit_edited_table(examples, self._pipeline, self.ledger.library.unlabelled, earlier)
        if earlier and not len(model.held_out.scores):
            model = model.calibrated_by(earlier.held_out)
        ids = [snapshot.images.ids[row] for row in np.flatnonzero(snapshot.is_example)]
        reference = self._reference(snapshot)
        return Fitted(snapshot.revision, model, ids, lambda: calibrate().with_reference(reference))

    def _most_tested(self, calibrated: Fitted | None) -> Model | None:
        """Its model, with the held-out answers if they are ready."""
        estimated = self.estimated
        if calibrated and estimated and estimated.revision == calibrated.revision:
            return estimated.model
        return calibrated.model if calibrated else None

    def _reference(self, snapshot: Snapshot) -> np.ndarray:
        """As for `handful fit`: the unlabelled images of the options, or else those that the source began with."""
        if unlabelled := self.ledger.library.unlabelled:
            return unlabelled.vectors
        own = np.arange(len(snapshot.table)) < snapshot.images.copies.start
        came_loose = own & (snapshot.source.labels == NO_LABEL) & snapshot.source.readable
        return snapshot.source.embeddings[came_loose & bool(snapshot.decisions.loose())]

    def _audit(self) -> None:
        if "audit" in self.pending():
            start = time.monotonic()
            self._deliver(audited=self._audit_of(self.ledger.snapshot))
            self._auditor.settle = _audit_after(start)
        self._calibrator.request()
        self._sorter.request()

    def _calibrate(self) -> Fitted:
        audited = self.audited
        if self.calibrated is None or self.calibrated.revision != audited.revision:
            self._deliver(calibrated=replace(audited, model=audited.calibrate(), is_calibrated=True))
            self._sorter.request()
        assert self.calibrated is not None
        return self.calibrated

    def _calibrate_and_estimate(self) -> None:
        if "audit" in self.pending():  # the auditor asks again when it is done
            return
        fitted = self._calibrate()

        def still_wanted(*progress: object) -> None:
            if self._calibrator.stopping or fitted.revision != self.ledger.snapshot.revision:
                raise _SupersededError

        if "accuracy" in self.pending():
            with suppress(_SupersededError):
                still_wanted()
                model = fitted.model and fitted.model.task.tested(fitted.model, still_wanted)
                estimate = model and model.task.estimate(model)
                self._deliver(estimated=replace(fitted, model=model, estimate=estimate))
        self._saver.request()

    def _to_sort(self) -> object:
        return self.ledger.snapshot, self.audited, self.calibrated

    def _sort(self) -> None:
        inputs, snapshot = self._to_sort(), self.ledger.snapshot
        if inputs == self._sorted:
            return
        fitted = self.newest(snapshot)
        model, basis = fitted.model, sorting.Basis(fitted.revision, fitted.is_calibrated, snapshot.rate)
        if model and len(model.classes) < 2 and not self.ledger.began_with_labels:
            model = None  # a single named class says nothing yet about the other images
        self._deliver(suggestions=sorting.suggestions(snapshot, model, self._pipeline.featurizer.spaces))
        self._deliver(sorted=sorting.sort_waiting(snapshot, model, basis, self.sorted), _sorted=inputs)

    def _save(self) -> None:
        snapshot, fitted = self.ledger.snapshot, self.calibrated
        if self.output and self._saved is not snapshot.decisions and fitted and fitted.revision == snapshot.revision:
            if model := self._most_tested(fitted):
                model = model.task.tested(model).with_rate(snapshot.rate)
                self.output.save(snapshot.decisions.recorded_in(model, snapshot.options), snapshot)
            self._saved = snapshot.decisions
            self.announce()


def _audit_after(last_start: float) -> float:
    """A slow audit lets the page draw the next suspect first; a quick one starts at once."""
    return min((time.monotonic() - last_start) / 10, AUDIT_AFTER_AT_MOST)
