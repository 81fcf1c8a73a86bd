"""The steps that can be undone and redone. They are kept in the decisions file, so the two never disagree."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from handful.model.decisions import Decision, Decisions
from handful.model.options import check_rate

MOST_STEPS = 1_000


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
