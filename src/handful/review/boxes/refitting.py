"""Keeps a detector in step with the finished frames, and proposes boxes for the others."""

import hashlib
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from handful.boxes import SAME_OBJECT, iou
from handful.encoders import Encoder
from handful.errors import InputError, UnreadableImageError
from handful.model.box_decisions import MarkedBox, from_the_top
from handful.model.fitting import fit_table
from handful.model.listing import StoredExamples
from handful.model.model import Model
from handful.model.options import DEFAULT_RATE, FitOptions, asked_rate
from handful.model.table import LabelledBy
from handful.progress import Progress, silent
from handful.review.boxes.ledger import LEAST_SIDE, BoxLedger, BoxSnapshot
from handful.review.boxes.matching import Exemplar, Matcher, least_sure
from handful.review.following import BackgroundJob, Follower, View
from handful.review.output import ModelOutput
from handful.sources import Source, listing
from handful.tasks.detection.rule import objects_in, rule_of, with_min_score

FIT_AFTER = 0.5  # seconds without a decision
FEWEST_FRAMES = 2  # with objects, from which there is a model
FAINT = 0.5  # of the least score of an object; down to this, a candidate is offered as a faint proposal
MOST_EXEMPLARS = 16  # drawn boxes that first guesses are made from
MOST_REMEMBERED_BYTES = 2_000_000_000


class RememberingEncoder(Encoder):
    """Keeps the tokens of each tile in a temporary file, which even a kill does not leave behind.

    A detector's projection depends on its boxes, so the cache of features misses after every decision. The encoder's
    own work does not, and remembering it spares a refit most of its time while the model stays exactly that of `fit`.
    """

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(**encoder.__getstate__())
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (`close` closes it)
        self._starts: dict[bytes, int] = {}
        self._file_lock = threading.Lock()

    def embed_patches(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        key = hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).digest()
        with self._file_lock:
            if key in self._starts:
                self._file.seek(self._starts[key])
                return np.load(self._file), np.load(self._file)
        vector, tokens = super().embed_patches(pixels)
        with self._file_lock, suppress(OSError):  # A full disk costs only time.
            if (start := self._file.seek(0, 2)) > MOST_REMEMBERED_BYTES:
                self._starts.clear()
                start = self._file.seek(self._file.truncate(0))
            np.save(self._file, vector)
            np.save(self._file, tokens)
            self._starts[key] = start
        return vector, tokens

    def close(self) -> None:
        self._file.close()


@dataclass(frozen=True)
class _AsReviewed(StoredExamples):
    """A source as it was at one moment of its review, whatever has been decided on disk since."""

    snapshot: BoxSnapshot = field(kw_only=True)

    def find(self, fit_options: FitOptions, split: str, *args: Any, **kwargs: Any) -> Source:
        return self.snapshot.reviewed.source()


@dataclass(frozen=True, eq=False)
class FittedDetector:
    """The model of a snapshot, or else the reason why there is none.

    Attributes:
        name: Tells it from the other fits of this review.
        notes: What `fit` would say of the source.
        detected: By their places, the proposals for the frames that have been asked about.
    """

    snapshot: BoxSnapshot
    name: str
    model: Model | None = None
    reason: str = ""
    notes: list[str] = field(default_factory=list)
    detected: dict[int, list[View]] = field(default_factory=dict)

    @cached_property
    def suspects(self) -> dict[str, list[View]]:
        """By the name of their frame."""
        by_name: dict[str, list[View]] = {}
        for row in self.model.task.suspects(self.model) if self.model else []:
            by_name.setdefault(row["path"], []).append(row)
        return by_name


class _StoppingError(Exception):
    """The review is ending, and nobody needs the fit in progress."""


class DetectorRefitter(Follower[BoxLedger]):
    """A fit that has begun runs to its end, so that a user who is quicker than the fits still gets new models."""

    def __init__(self, ledger: BoxLedger, output: ModelOutput | None = None, progress: Progress = silent) -> None:
        super().__init__(ledger, output)
        pipeline = ledger.pipeline
        self._encoder = RememberingEncoder(pipeline.featurizer.network)
        self.pipeline = replace(pipeline, featurizer=pipeline.featurizer.with_network(self._encoder))
        self._matcher = Matcher(self._encoder)
        self.fitted = self._fit(ledger.snapshot, progress)
        self._fitter = BackgroundJob(self._fit_and_save, self.fail, FIT_AFTER)
        self._follow()

    def pending(self) -> list[str]:
        lags = self.fitted.snapshot.fit_input != self.ledger.snapshot.fit_input
        return ["audit", "accuracy"] * lags + ["model"] * bool(self.output and (lags or self._saved is not self.fitted))

    def close(self) -> None:
        """Stop following, and bring the model file up to date."""
        self._fitter.stop()
        try:
            if "model" in self.pending():
                self._fit_and_save()
        finally:
            self._encoder.close()

    def _follow(self) -> None:
        self._fitter.request()

    def _fit_and_save(self) -> None:
        def still_wanted(*progress: object) -> None:
            if self._fitter.stopping and not self.output:
                raise _StoppingError

        with suppress(_StoppingError):
            if "audit" in self.pending():
                self._deliver(fitted=self._fit(self.ledger.snapshot, still_wanted))
        if self.output and self.pending() == ["model"]:
            if model := self.fitted.model:
                self.output.save_unless(model, self._unaccounted)
            self._deliver(_saved=self.fitted)

    def _fit(self, snapshot: BoxSnapshot, progress: Progress) -> FittedDetector:
        fitted = FittedDetector(snapshot, f"fit {self.version}")
        missing = FEWEST_FRAMES - sum(any(box.is_object for box in boxes) for boxes in snapshot.fit_input.values())
        if missing > 0:
            images = "two images" if missing > 1 else "one more image"
            return replace(fitted, reason=f"There is no model yet: finish {images} with objects.")
        source = _AsReviewed(snapshot.reviewed.found.root, snapshot=snapshot)
        try:
            read = self.pipeline.task.read_source(source, self.pipeline, progress, adding=False)
            progress("Fitting", 0, None)
            model = fit_table(read.table, read.pipeline)
        except InputError as error:
            return replace(fitted, reason=f"There is no model. {error}")
        return replace(fitted, model=model, notes=read.notes)

    def _unaccounted(self, theirs: Model) -> list[str]:
        """What a model file holds that this review does not account for."""
        if theirs.task.name != self.pipeline.task.name:
            return [f"is a model for {theirs.task.name}"]
        held, losses = theirs.examples, []
        if foreign := sorted(set(held.names[held.added | ~np.isin(held.hashes, self.ledger.frames.hashes)])):
            losses.append(f"has boxes that this review lacks, in {listing(foreign)}")
        if theirs.provenance.removed:
            losses.append("leaves out examples that handful remove took from it")
        if theirs.false_reject_rate not in (DEFAULT_RATE, asked_rate(self.pipeline.options)):
            losses.append(f"has a false-reject rate of {100 * theirs.false_reject_rate:.4g}%")
        return losses

    # Proposals

    def basis(self) -> str:
        """Changes whenever the proposals may. It is "" while there is nothing to propose from."""
        return _basis(self.fitted, _exemplars(self.ledger.snapshot))

    def proposals(self, place: int) -> View:
        """The boxes that a frame may have, the surest first, with their `basis`. The page hides the decided ones."""
        fitted, exemplars = self.fitted, _exemplars(self.ledger.snapshot)
        try:
            if fitted.model and place not in fitted.detected:
                fitted.detected[place] = self._detect(fitted.model, place)
            found = fitted.detected[place] if fitted.model else self._guess(place, exemplars)
        except UnreadableImageError as error:
            return {"basis": _basis(fitted, exemplars), "boxes": [], "error": str(error)}
        size = np.tile(self.ledger.frames.sizes[place], 2)
        boxes = [box | {"corners": np.clip(box["corners"], 0, size).round(1).tolist()} for box in found]
        wide_enough = [box for box in boxes if np.diff(np.reshape(box["corners"], (2, 2)), axis=0).min() > LEAST_SIDE]
        return {"basis": _basis(fitted, exemplars), "boxes": wide_enough}

    def _detect(self, model: Model, place: int) -> list[View]:
        least = rule_of(model).min_score
        prediction = model.predict(model.featurizer.features_of(self.ledger.frames.listed[place].path))
        if prediction.error:
            raise UnreadableImageError(prediction.error)
        return [
            {"label": one.closest, "corners": [one.x0, one.y0, one.x1, one.y1]}
            | {"faint": (one.object_score or 0) < least, "unknown": one.label is None}
            for one in objects_in(with_min_score(model, FAINT * least), None, prediction.outputs)
        ]

    def _guess(self, place: int, exemplars: list[Exemplar]) -> list[View]:
        path, size = self.ledger.frames.listed[place].path, self.ledger.frames.sizes[place]
        drawn = np.array([one.box.corners for one in exemplars if one.path == path]).reshape(-1, 4)
        guesses = self._matcher.guesses(path, size, exemplars)
        guesses = [guess for guess in guesses if iou(guess.corners[None], drawn).max(initial=0) < SAME_OBJECT]
        least = least_sure(guesses)
        return [{"label": one.label, "corners": one.corners, "faint": one.likeness < least} for one in guesses]


def _basis(fitted: FittedDetector, exemplars: list[Exemplar]) -> str:
    if fitted.model:
        return fitted.name
    return f"guesses {hashlib.sha256(ascii(exemplars).encode()).hexdigest()[:16]}" if exemplars else ""


@lru_cache(maxsize=1)
def _exemplars(snapshot: BoxSnapshot) -> list[Exemplar]:
    """Some of the boxes that a person drew, of each class in turn. An accepted guess would only repeat its errors."""
    by_class: dict[str, list[Exemplar]] = {}
    for place, (frame, size) in enumerate(zip(snapshot.frames.listed, snapshot.frames.sizes, strict=True)):
        made = snapshot.reviewed[place]
        for box in [] if made.excluded else from_the_top(made.boxes):
            if box.is_object and box.by != LabelledBy.MODEL:
                by_class.setdefault(box.label, []).append(Exemplar(frame.path, size, MarkedBox(*box[:2])))
    ranked = [(rank, label, one) for label, alike in by_class.items() for rank, one in enumerate(alike)]
    return [one for _, _, one in sorted(ranked, key=lambda entry: entry[:2])[:MOST_EXEMPLARS]]
