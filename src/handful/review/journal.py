"""Keeps the decisions file of one source, with the steps that can be undone and redone.

Each change is on disk before it takes effect. Decisions and steps share the file, so the two never disagree.
"""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from handful.errors import InputError
from handful.files import locked
from handful.model.box_decisions import FrameDecision, MarkedBox, from_the_top
from handful.model.decisions import Decision, Decisions
from handful.model.options import check_rate

MOST_STEPS = 1_000


@dataclass(frozen=True)
class FrameChange:
    """From one decision about a frame to another. It lists only the boxes that differ, since a frame may have many.

    Attributes:
        gone: The boxes that it takes away.
        result: The new decision with only the boxes that it adds, or None for no decision.
    """

    key: str
    gone: frozenset[MarkedBox]
    result: FrameDecision | None

    @classmethod
    def between(cls, key: str, old: FrameDecision | None, new: FrameDecision | None) -> FrameChange:
        before, after = (made.boxes if made else frozenset() for made in (old, new))
        return cls(key, before - after, new and replace(new, boxes=after - before))

    def swap(self, frames: Mapping[str, FrameDecision]) -> tuple[dict[str, FrameDecision], FrameChange]:
        """The decisions after the change, and the change that takes it back."""
        old = frames.get(self.key)
        staying = old.boxes - self.gone if old else frozenset()
        new = self.result and replace(self.result, boxes=self.result.boxes | staying)
        return {key: made for key, made in {**frames, self.key: new}.items() if made}, self.between(self.key, new, old)

    def record(self) -> dict[str, Any]:
        gone = [box._asdict() for box in from_the_top(self.gone)]
        return {"key": self.key, "gone": gone, "result": self.result and self.result.record()}

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> FrameChange:
        result = None if record["result"] is None else FrameDecision.of(record["result"])
        return cls(str(record["key"]), frozenset(map(MarkedBox.of, record["gone"])), result)


@dataclass(frozen=True)
class Step:
    """One action. It holds the other side of its change, so to undo it and to redo it are the same swap.

    Attributes:
        time: In seconds since 1970.
        subject: The id of the first image that it was about.
        images: What the swap puts under each key, with None for no decision.
        rate: For a move of the slider, the rate that the swap puts in.
        foreseen: For an image that was named without a hint, whether the model had it right.
        frame: In a review of boxes, what the swap changes.
    """

    text: str
    time: int
    subject: str | None
    images: Mapping[str, Decision | None]
    rate: float | None = None
    foreseen: bool | None = None
    frame: FrameChange | None = None

    @property
    def moves_slider(self) -> bool:
        return not (self.images or self.frame)

    def swap(self, decisions: Decisions) -> tuple[Decisions, Step]:
        """The decisions with this step's side put in, and the step that takes that back."""
        if self.moves_slider:
            return replace(decisions, false_reject_rate=self.rate), replace(self, rate=decisions.false_reject_rate)
        if self.frame:
            frames, back = self.frame.swap(decisions.frames)
            return replace(decisions, frames=frames), replace(self, frame=back)
        images = {key: made for key, made in {**decisions.images, **self.images}.items() if made}
        displaced = {key: decisions.images.get(key) for key in self.images}
        return replace(decisions, images=images), replace(self, images=displaced)

    def record(self) -> dict[str, Any]:
        images = {key: made and made.record() for key, made in self.images.items()}
        return vars(self) | {"images": images, "frame": self.frame and self.frame.record()}

    @classmethod
    def of(cls, record: dict[str, Any]) -> Step:
        images = {key: None if made is None else Decision.of(made) for key, made in record["images"].items()}
        if record["rate"] is not None:
            check_rate(record["rate"])
        text, time = str(record["text"]), int(record["time"])
        frame = FrameChange.of(record["frame"]) if record.get("frame") else None
        return cls(text, time, record["subject"], images, record["rate"], record.get("foreseen"), frame)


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


class Journal(ABC):
    """One thread at a time may change it; any may read it.

    Several reviews may share the file: inside `writing`, each builds on what the others have saved.
    """

    def __init__(self, file: Path) -> None:
        self.file = file
        self.history = History()
        self._request: str | None = None
        self._content: bytes | None = None

    @property
    @abstractmethod
    def decisions(self) -> Decisions: ...

    @abstractmethod
    def _adopt(self, stored: Decisions) -> None:
        """Make the decisions that are in the file this review's own."""

    @abstractmethod
    def _commit(self, decisions: Decisions, history: History, slider_move: int) -> None:
        """Check the new decisions, `_write` them, and let them take effect."""

    def catch_up(self) -> bool:
        """Take in what another program has saved. Returns whether there was anything."""
        content = self.file.read_bytes() if self.file.is_file() else None
        if content == self._content:
            return False
        self._adopt(stored := Decisions.read(self.file))
        # The steps speak of files and classes by the names that they had, so they cannot be undone after a renaming.
        self.history = History.read(content) if self.decisions.images == stored.images else History()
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

    def perform(self, kind: str, request: str | None, decide: Callable[[], None]) -> str:
        """Undo, redo, or else `decide`, unless this `request` has been carried out already. Says what was done."""
        with self.writing(request):
            if request and request == self.history.request:
                return "Saved"
            if kind == "undo":
                return f"Undone: {self.undo().text}"
            if kind == "redo":
                return f"Redone: {self.redo().text}"
            decide()
            return self.history.done[-1].text

    def undo(self) -> Step:
        done, undone = self.history.done, self.history.undone
        if not done:
            raise InputError("There is nothing to undo.")
        decisions, step = done[-1].swap(self.decisions)
        self._commit(decisions, History(done[:-1], (*undone, step)), -step.moves_slider)
        return step

    def redo(self) -> Step:
        done, undone = self.history.done, self.history.undone
        if not undone:
            raise InputError("There is nothing to redo.")
        decisions, step = undone[-1].swap(self.decisions)
        self._commit(decisions, History((*done, step), undone[:-1]), step.moves_slider)
        return step

    def _take(self, change: Step) -> None:
        decisions, step = change.swap(self.decisions)
        self._commit(decisions, History((*self.history.done, step)[-MOST_STEPS:]), step.moves_slider)

    def _write(self, decisions: Decisions, history: History) -> None:
        history = replace(history, request=self._request)
        self._content = decisions.write(self.file, history=history.record())
        self.history = history
