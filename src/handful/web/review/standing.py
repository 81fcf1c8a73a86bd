"""The examples and the decisions about them at one moment. It never changes, so any thread may read it."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from handful.model.decisions import Decision, Decisions
from handful.model.examples import ExampleSet, texts


@dataclass(frozen=True, eq=False)
class Entry:
    """One example.

    Attributes:
        key: What a decision about it is filed under. Identical files share it.
        name: As in the model.
        title: As the user knows it; for an added image, the name under which it was dropped.
        label: The source's label, or the one with which it was added.
        vector: (dimensions,) its embedding.
    """

    key: str
    name: str
    title: str
    path: Path
    label: str
    added: bool
    vector: np.ndarray
    content_hash: str
    error: str = ""

    @cached_property
    def id(self) -> str:
        """The same after a restart, so that a page left open never decides about another image."""
        return hashlib.sha256(ascii((self.key, self.name, self.label)).encode()).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Standing:
    """`entries` are the source's examples, then the added ones. `revision` grows when a refit is needed."""

    entries: list[Entry]
    decisions: Decisions
    revision: int = 0

    @cached_property
    def by_id(self) -> dict[str, Entry]:
        return {entry.id: entry for entry in self.entries}

    def decision(self, entry: Entry) -> Decision | None:
        return self.decisions.images[entry.key] if entry.added else self.decisions.binding(entry.key, entry.label)

    def label(self, entry: Entry) -> str | None:
        """Its label now, or None if it is excluded."""
        decision = self.decision(entry)
        return decision.label if decision else entry.label

    def usable(self) -> list[tuple[Entry, str]]:
        """The readable examples that are not excluded, with their labels."""
        return [(entry, label) for entry in self.entries if not entry.error and (label := self.label(entry))]

    def examples(self) -> tuple[ExampleSet, list[Entry]]:
        """What `handful fit` would fit on, and the entry of each row."""
        entries = [entry for entry in self.entries if self.label(entry) is not None]
        given = ExampleSet(
            np.array([entry.vector for entry in entries], np.float32),
            np.array([self.label(entry) if entry.added else entry.label for entry in entries]),
            texts([entry.name for entry in entries]),
            texts([entry.content_hash for entry in entries]),
            texts([entry.error for entry in entries]),
            np.zeros(len(entries), bool),
        )
        examples, kept = self.decisions.apply(given)
        return examples, [entries[row] for row in kept]
