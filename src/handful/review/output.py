"""The model file that follows the review. It is never written over another program's work without a question."""

from pathlib import Path

import numpy as np

from handful.errors import HandfulError
from handful.files import locked
from handful.model.decisions import Decisions, labelled
from handful.model.model import Model
from handful.model.model_file import load_model, save_model
from handful.model.options import DEFAULT_RATE, stored_options
from handful.report.words import counted
from handful.review.library import Snapshot
from handful.sources.source import listing


class ModelOutput:
    """One thread at a time may save.

    Attributes:
        question: Why the file was left as it is, until the user has it replaced.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.question: str | None = None
        self._may_replace: tuple[int, ...] | None = None  # the file as this review wrote it, or as the user gave it up
        self._asked_about: tuple[int, ...] | None = None

    def save(self, model: Model, snapshot: Snapshot) -> None:
        with locked(self.path):
            found = self._stamp()
            losses = self._losses(model, snapshot) if found not in (None, self._may_replace) else []
            if losses:
                self._asked_about = found
                self.question = f"{self.path} was left as it is, because it {', and '.join(losses)}."
                return
            save_model(model, self.path)
            self._may_replace, self.question = self._stamp(), None

    def allow_replacing(self) -> None:
        self._may_replace = self._asked_about

    def _stamp(self) -> tuple[int, ...] | None:
        status = self.path.stat() if self.path.is_file() else None
        return status and (status.st_ino, status.st_mtime_ns, status.st_size)

    def _losses(self, model: Model, snapshot: Snapshot) -> list[str]:
        """What the file holds that neither the source nor the decisions recorded in it account for."""
        try:
            theirs = load_model(self.path)
        except HandfulError as error:
            return [f"cannot be opened here ({str(error).removesuffix('.')})"]
        decided = Decisions.of(theirs.decisions) if theirs.decisions else Decisions()
        expected = labelled(decided.edit(snapshot.source[np.arange(snapshot.images.copies.start)]))
        expected = expected[expected.usable]
        held = theirs.examples[theirs.examples.readable]
        held = held[[row for row, name in enumerate(held.names) if name not in decided.added()]]
        losses = []

        accounted = {*zip(expected.hashes, expected.labels.tolist(), strict=True)}
        accounted |= {*zip(model.examples.hashes, model.examples.labels.tolist(), strict=True)}
        if extra := [
            str(pair[1]) for pair in zip(held.hashes, held.labels.tolist(), strict=True) if pair not in accounted
        ]:
            losses.append(
                f"has {counted(len(extra), 'example')} of {listing(sorted(set(extra)))} that this review lacks"
            )

        kept, written = set(theirs.examples.hashes), self.path.stat().st_mtime
        absent = [path for key, path in zip(expected.hashes, expected.paths, strict=True) if key not in kept]
        if removed := [path for path in absent if path.is_file() and path.stat().st_ctime < written]:
            losses.append(f"leaves out {counted(len(removed), 'example')} that this review has")

        their_own_rate = DEFAULT_RATE if decided.false_reject_rate is None else decided.false_reject_rate
        if theirs.false_reject_rate not in (their_own_rate, model.false_reject_rate):
            losses.append(f"has a false-reject rate of {100 * theirs.false_reject_rate:.4g}%")
        if _settings(theirs) != _settings(model):
            losses.append("was fitted with other options")
        return losses


def _settings(model: Model) -> tuple[object, ...]:
    head, encoder = model.pipeline.head, model.featurizer.encoder
    options = stored_options(model.options) | {"names": bool(head.name_vectors)}
    return head.name, bool(head.unlabelled), encoder and encoder.spec, options
