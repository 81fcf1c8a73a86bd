"""The model file that follows the review. It is never written over another program's work without a question."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from handful.errors import HandfulError
from handful.files import locked
from handful.heads.unlabelled import MOST_IMAGES
from handful.images.clips import file_of
from handful.model.decisions import Decisions, labelled
from handful.model.model import Model
from handful.model.model_file import load_model, save_model
from handful.model.options import DEFAULT_RATE, stored_options
from handful.report.words import counted
from handful.review.library import Snapshot
from handful.sources import find_images
from handful.sources.source import listing

UNREADABLE_SHARE = 0.1  # of a folder's images, at most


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
        """For a review of whole images."""
        self.save_unless(model, lambda theirs: self._unaccounted(theirs, model, snapshot))

    def save_unless(self, model: Model, unaccounted: Callable[[Model], list[str]]) -> None:
        """`unaccounted` says what another program's model holds that the review lacks, as ends of sentences."""
        with locked(self.path):
            found = self._stamp()
            losses = self._losses(model, unaccounted) if found not in (None, self._may_replace) else []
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

    def _losses(self, model: Model, unaccounted: Callable[[Model], list[str]]) -> list[str]:
        try:
            theirs = load_model(self.path)
        except HandfulError as error:
            return [f"cannot be opened here ({str(error).removesuffix('.')})"]
        losses = unaccounted(theirs)
        ours, others = _settings(model), _settings(theirs)
        if differing := sorted(name for name in ours.keys() | others.keys() if ours.get(name) != others.get(name)):
            flags = ", ".join(f"--{name.replace('_', '-')}" for name in differing)
            losses.append(f"was fitted with other options ({flags}), which handful review takes too")
        return losses

    def _unaccounted(self, theirs: Model, model: Model, snapshot: Snapshot) -> list[str]:
        """What their model holds that neither the source nor the decisions recorded in it account for."""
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
        absent = [file_of(path) for key, path in zip(expected.hashes, expected.paths, strict=True) if key not in kept]
        if removed := [path for path in absent if path.is_file() and path.stat().st_ctime < written]:
            losses.append(f"leaves out {counted(len(removed), 'example')} that this review has")

        their_own_rate = DEFAULT_RATE if decided.false_reject_rate is None else decided.false_reject_rate
        if theirs.false_reject_rate not in (their_own_rate, model.false_reject_rate):
            losses.append(f"has a false-reject rate of {100 * theirs.false_reject_rate:.4g}%")
        return losses


def learned_from_all_of(source: Path, model_file: Path) -> bool:
    """Whether the model in a file was fitted on a folder with that same folder as its unlabelled images.

    The file keeps no path, so this goes by the number of images, and by their including the model's examples.
    """
    try:
        found = load_model(model_file).provenance.unlabelled if model_file.is_file() and source.is_dir() else {}
    except HandfulError:
        return False
    if not found:
        return False
    learned, present = found["images"] + found["copies"], min(sum(1 for _ in find_images([source])), MOST_IMAGES)
    return bool(found["copies"]) and (1 - UNREADABLE_SHARE) * present <= learned <= present


def _settings(model: Model) -> dict[str, object]:
    """By option, what a model file keeps of it."""
    head, encoder = model.pipeline.head, model.featurizer.encoder
    kept = {"head": head.name, "names": bool(head.name_vectors), "unlabelled": bool(head.unlabelled)}
    if encoder:
        kept |= {"speed": encoder.spec.precision, "crop": encoder.spec.crop}
        kept |= {"encoder": (encoder.spec.name, encoder.spec.revision, encoder.spec.size)}
    return stored_options(model.options) | kept
