"""The frames of a review of boxes, and the decisions about them."""

import hashlib
import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from handful.errors import InputError, UnreadableImageError
from handful.images.shapes import measure
from handful.model.box_decisions import (
    REJECTED,
    FrameDecision,
    MarkedBox,
    ReviewedFrames,
    SourceFrame,
    frame_key,
)
from handful.model.decisions import Decisions
from handful.model.exported_options import OPTIONS_COLUMN, with_exported_options
from handful.model.listing import StoredExamples, content_hash, find_frames
from handful.model.pipeline import Pipeline
from handful.progress import Progress, counting, silent
from handful.review.journal import FrameChange, History, Journal, Step
from handful.review.library import ID_LENGTH
from handful.sources import LeftOut
from handful.sources.boxes.finding import MAX_FRAMES, UNANNOTATED
from handful.sources.source import check_limits
from handful.tasks.detection.task import check_suits_detector

MOST_UNANNOTATED = 2_000  # on the page; four times as many as a model can learn from
LEAST_SIDE = 1  # pixels. Every source drops a box that is no wider than this.


@dataclass(frozen=True)
class Frames:
    """The images on the page. The lists run in step.

    Attributes:
        sizes: The width and height of each upright frame.
        ids: They follow the name and the content, so that a page left open never decides about another image.
    """

    listed: list[SourceFrame]
    hashes: list[str]
    sizes: list[tuple[int, int]]
    ids: list[str]

    @classmethod
    def read(cls, reviewed: ReviewedFrames, notes: list[str], progress: Progress) -> Self:
        """Adds to `notes` what is left out."""
        bare = [place for place, frame in enumerate(reviewed.frames) if not frame.undecided.was]
        spare = set(np.random.default_rng(0).permutation(bare)[MOST_UNANNOTATED:].tolist()) - reviewed.keys.keys()
        if spare:
            held = len(bare) - len(spare)
            notes.append(f"The page holds a seeded sample of {held:,} of the {len(bare):,} images without boxes.")
        wanted = [frame for place, frame in enumerate(reviewed.frames) if place not in spare]
        frames, left_out = cls([], [], [], []), LeftOut()
        for frame in counting(wanted, "Reading images", len(wanted), progress):
            try:
                frames.sizes.append(measure(frame.path)[:2])
            except UnreadableImageError as error:
                left_out.add(f"images that cannot be read ({error})", frame.name)
                continue
            frames.listed.append(frame)
            frames.hashes.append(content_hash(frame.path))
            frames.ids.append(hashlib.sha256(ascii((frames.hashes[-1], frame.name)).encode()).hexdigest()[:ID_LENGTH])
        notes += left_out.notes()
        if not frames.listed:
            raise InputError(" ".join(["There is no image to draw boxes on.", *left_out.notes()]))
        return frames

    @cached_property
    def place_of(self) -> dict[str, int]:
        return {id: place for place, id in enumerate(self.ids)}


@dataclass(frozen=True, eq=False)
class BoxSnapshot:
    """The frames and the decisions at one moment. Any thread may read it."""

    frames: Frames
    reviewed: ReviewedFrames
    decisions: Decisions

    @cached_property
    def fit_input(self) -> dict[int, frozenset[MarkedBox]]:
        """All that a fit depends on and a decision can change: the boxes of each example, by its place."""
        reviewed = self.reviewed
        return {
            place: frozenset(box for box in reviewed[place].boxes if box.mark != REJECTED)
            for place in reviewed.examples()
        }

    @cached_property
    def classes(self) -> set[str]:
        boxes = (box for place in range(len(self.frames.ids)) for box in self.reviewed[place].boxes)
        return {box.label for box in boxes if box.is_object}


class BoxLedger(Journal):
    """The decisions about the boxes of one source.

    Attributes:
        snapshot: The frames with the latest decisions.
        pipeline: The one that was given, with the options of the review that the source was exported from.
        notes: What was left out or assumed.
    """

    def __init__(self, source: StoredExamples, pipeline: Pipeline, progress: Progress = silent) -> None:
        reviewed, decisions, file = find_frames(source, "train", limited=True)
        if decisions.images:
            raise InputError(f"{file} holds a review of whole images. To draw boxes beside it, give --decisions FILE.")
        super().__init__(file)
        self._found, self._source_name = reviewed.found, decisions.source
        exported = replace(reviewed.found, columns={OPTIONS_COLUMN: [decisions.fit_options]}, confirmed=[])
        self.pipeline = with_exported_options(pipeline, exported)[0]
        check_suits_detector(self.pipeline.options)
        on_the_page = f"Left out {UNANNOTATED}"
        self.notes = [note for note in reviewed.found.notes if not note.startswith(on_the_page)]
        self.notes += reviewed.lapsed.notes()
        self.frames = Frames.read(reviewed, self.notes, progress)
        self._hashes = dict(zip((frame.path for frame in self.frames.listed), self.frames.hashes, strict=True))
        self._adopt(decisions)
        self.catch_up()

    @property
    def decisions(self) -> Decisions:
        return self.snapshot.decisions

    def decide(self, place: int, new: FrameDecision | None, text: str) -> None:
        """Save a decision about a frame, as a step with this `text`. None leaves the frame as the source has it."""
        undecided = self.frames.listed[place].undecided
        key = self.snapshot.reviewed.keys.get(place) or frame_key(self.frames.hashes[place], undecided.name)
        change = FrameChange.between(key, self.decisions.frames.get(key), None if new == undecided else new)
        self._take(Step(text, int(time.time()), self.frames.ids[place], {}, frame=change))

    def _with(self, decisions: Decisions) -> BoxSnapshot:
        reviewed = ReviewedFrames.of(self._found, self.frames.listed, decisions.frames, self._hashes.__getitem__)
        return BoxSnapshot(self.frames, reviewed, replace(decisions, source=self._source_name))

    def _adopt(self, stored: Decisions) -> None:
        self.snapshot = self._with(stored)

    def _commit(self, decisions: Decisions, history: History, slider_move: int) -> None:
        if decisions.images:
            raise InputError(f"A review of whole images has taken {self.file} since: give this one --decisions FILE.")
        snapshot = self._with(decisions)
        if len(snapshot.fit_input) > MAX_FRAMES:
            raise InputError(f"Nothing was changed, because a model takes up to {MAX_FRAMES} images: exclude another.")
        check_limits(sum(map(len, snapshot.fit_input.values())), len(snapshot.classes))
        self._write(snapshot.decisions, history)
        self.snapshot = snapshot
