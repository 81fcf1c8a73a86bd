"""Makes decisions and undoes them. Each is on disk before it takes effect."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np

from handful.errors import InputError
from handful.files import write_whole
from handful.model.decisions import Decision, Decisions, decision_key
from handful.model.fitting import check_size
from handful.model.model import check_rate
from handful.model.sources import ReadSource
from handful.report.findings import counted
from handful.web.review.inbox import Arrival
from handful.web.review.standing import Entry, Standing

LONGEST_LABEL = 200


@dataclass(frozen=True)
class Step:
    """One action: what it did in words, the decisions that it replaced, and the example that it was about."""

    text: str
    before: dict[str, Decision | None]
    subject: str | None = None


class Ledger:
    """The decisions file of one source. One thread at a time may change it; any may read `standing`."""

    def __init__(self, source: ReadSource) -> None:
        self.file = source.decisions_file
        self.history: list[Step] = []
        stored = [(key, made) for key, made in source.decisions.images.items() if made.file and made.label]
        examples, own = source.examples, len(source.examples) - len(stored)
        entries = []
        for row, label in enumerate(examples.labels.tolist()):
            name, content_hash = examples.names[row], examples.hashes[row]
            key, title = decision_key(content_hash, name), name
            if row >= own:
                key, title = stored[row - own][0], stored[row - own][1].name or name
            vector, error = examples.embeddings[row], examples.errors[row]
            entries.append(Entry(key, name, title, source.paths[row], label, row >= own, vector, content_hash, error))
        self._own = entries[:own]
        self._added = {entry.key: entry for entry in entries[own:]}
        self.standing = Standing(entries, source.decisions)
        self._written = self._on_disk()
        _check_fits(self.standing)

    def relabel(self, entry: Entry, label: str) -> None:
        """Vouch that the example shows `label`, which may be the one that it has."""
        if entry.error:
            raise InputError(f"{entry.title} cannot be read ({entry.error}): mend the file, or exclude it.")
        label = self._spelled(label)
        text = f"Kept {entry.title} in {label}" if label == entry.label else f"Moved {entry.title} to {label}"
        self._take(text, {entry.key: self._decision(entry.key, entry.title, label)}, entry.id)

    def exclude(self, entry: Entry) -> None:
        """An identical file in another class stays, unless an earlier decision gave both one label."""
        decision, earlier = self._decision(entry.key, entry.title, None), self.standing.decisions.images.get(entry.key)
        if earlier is None or earlier.label is None:
            decision = replace(decision, was=tuple(sorted({entry.label, *(earlier.was if earlier else ())})))
        self._take(f"Excluded {entry.title}", {entry.key: decision}, entry.id)

    def clear(self, entry: Entry) -> None:
        """Leave the example to the audit again."""
        if entry.added or self.standing.decision(entry) is None:
            raise InputError(f"There is no decision about {entry.title} to clear.")
        self._take(f"Cleared the decision about {entry.title}", {entry.key: None}, entry.id)

    def add(self, arrivals: Sequence[Arrival], label: str) -> None:
        """Make examples of new images. Their copies go into a hidden folder beside the decisions file."""
        label, own, changes = self._spelled(label), {entry.key for entry in self._own}, {}
        for arrival in arrivals:
            key = arrival.content_hash
            changes[key] = self._decision(key, arrival.name, label)
            if key not in own:
                changes[key] = replace(changes[key], file=self._store(arrival, label))
        self._take(f"Added {counted(len(changes), 'image')} to {label}", changes)

    def undo(self) -> Step:
        if not self.history:
            raise InputError("There is nothing to undo.")
        step, undone = self.history[-1], self.standing.decisions.images
        self._change(step.before)
        for key, before in step.before.items():
            if before is None and key in self._added and undone[key].file:
                with suppress(OSError):  # the copy that `add` made
                    self._added[key].path.unlink()
        return self.history.pop()

    def set_rate(self, false_reject_rate: float) -> None:
        check_rate(false_reject_rate)
        decisions = replace(self.standing.decisions, false_reject_rate=false_reject_rate)
        self._commit(replace(self.standing, decisions=decisions))

    def _decision(self, key: str, name: str, label: str | None) -> Decision:
        earlier = self.standing.decisions.images.get(key)
        was = tuple(sorted({entry.label for entry in self._own if entry.key == key}))
        return Decision(label, was, name, earlier.file if earlier else None)

    def _spelled(self, typed: str) -> str:
        """The class that the user means: stray spaces, or accents stored another way, make no new one."""
        known = {entry.label for entry in self._own} | {label for _, label in self.standing.usable()}
        if typed in known:
            return typed
        label = unicodedata.normalize("NFC", typed.strip())
        if not 0 < len(label) <= LONGEST_LABEL or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in label):
            raise InputError(f"Give the class a name of 1 to {LONGEST_LABEL} characters, without control characters.")
        return min((name for name in known if unicodedata.normalize("NFC", name.strip()) == label), default=label)

    def _store(self, arrival: Arrival, label: str) -> str:
        key, ending = arrival.content_hash, PurePosixPath(arrival.name).suffix.lower()
        file = f".{self.file.stem}-images/{key[:24]}{ending if re.fullmatch(r'[.][a-z0-9]{1,5}', ending) else ''}"
        path = self.file.parent / file
        with self._saving():
            write_whole(path, arrival.path.read_bytes())
        self._added[key] = Entry(key, file, arrival.name, path, label, True, arrival.vector, key)
        return file

    def _take(self, text: str, changes: Mapping[str, Decision | None], subject: str | None = None) -> None:
        step = Step(text, {key: self.standing.decisions.images.get(key) for key in changes}, subject)
        self._change(changes)
        self.history.append(step)

    def _change(self, changes: Mapping[str, Decision | None]) -> None:
        images = {key: made for key, made in {**self.standing.decisions.images, **changes}.items() if made}
        added = [self._added[key] for key, made in images.items() if made.file and key in self._added]
        decisions = Decisions(images, self.standing.decisions.false_reject_rate)
        standing = Standing(self._own + added, decisions, self.standing.revision + 1)
        _check_fits(standing)
        self._commit(standing)

    def _commit(self, standing: Standing) -> None:
        with self._saving():
            if self._on_disk() != self._written:
                raise InputError(f"Another program has changed {self.file}: start handful review again to see that.")
            standing.decisions.write(self.file)
            self._written = self._on_disk()
        self.standing = standing

    def _on_disk(self) -> bytes | None:
        return self.file.read_bytes() if self.file.exists() else None

    @contextmanager
    def _saving(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Nothing was saved to {self.file} ({error.strerror}): mend that, or start again with --decisions FILE."
            ) from error


def _check_fits(standing: Standing) -> None:
    if not standing.usable():
        raise InputError("That leaves no readable example, and a model needs at least one.")
    check_size(np.array([label for entry in standing.entries if (label := standing.label(entry))]))
