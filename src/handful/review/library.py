"""Every image of a review (the source's, the stored copies of added ones, and new ones), and snapshots of them."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np

from handful.errors import InputError
from handful.files import write_whole
from handful.image_files import read_bytes
from handful.model.clip_examples import with_frames_of_clips
from handful.model.decisions import NO_LABEL, Decision, Decisions, decision_key, files_of
from handful.model.groups import with_stated_groups
from handful.model.listing import ListedExamples, loose_files, loose_name
from handful.model.options import DEFAULT_RATE, FitOptions
from handful.model.reading import ReadSource, embed_examples
from handful.model.table import ExampleTable, objects, portable_name
from handful.progress import Progress, silent
from handful.sources import MAX_EXAMPLES

ID_LENGTH = 16
COPY_NAME_LENGTH = 24


@dataclass(frozen=True, eq=False)
class Images:
    """The rows on the page before any decision is applied.

    Attributes:
        table: The source's rows, then the copies, as `handful fit` reads them, and then the new images.
        ids: They stay the same after a restart, so that a page left open never decides about another image.
        copies: The rows of the stored copies. Those after them are new images.
        copy_folder: Where those lie.
    """

    table: ExampleTable
    ids: list[str]
    copies: range
    copy_folder: Path

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {id: row for row, id in enumerate(self.ids)}

    @cached_property
    def rows_with(self) -> dict[str, list[int]]:
        """The rows of identical files, by content hash."""
        rows: dict[str, list[int]] = {}
        for row, content_hash in enumerate(self.table.hashes):
            if content_hash:
                rows.setdefault(content_hash, []).append(row)
        return rows

    def is_new(self, row: int) -> bool:
        return row >= self.copies.stop


class Library:
    """One thread at a time may use it."""

    def __init__(self, source: ReadSource, decisions_file: Path) -> None:
        added = np.isin(source.table.names, list(source.decisions.added()))
        self.pipeline, self.unlabelled = source.pipeline, source.unlabelled
        self.own = source.table[~added]
        self.new = self.own[[]]
        self._own_ids = _ids_of(self.own)
        self._copies = source.table[added]
        self._folder = decisions_file.parent
        self._copy_folder = f".{decisions_file.stem}-images"
        self._latest: tuple[object, Images] | None = None

    def images(self, decisions: Decisions) -> Images:
        """Which copies and new images there are depends on the decisions."""
        added = decisions.added()
        if self._latest is None or self._latest[0] != (list(added.items()), self.new):
            self._latest = (list(added.items()), self.new), self._gather(added)
        return self._latest[1]

    def keep_copies(self, images: ExampleTable) -> list[str]:
        """Store new images in a hidden folder beside the decisions file. Returns their names there."""
        files = []
        for name, path, content_hash in zip(images.names, images.paths, images.hashes, strict=True):
            ending = PurePosixPath(name).suffix.lower()
            ending = ending if re.fullmatch(r"[.][a-z0-9]{1,5}", ending) else ""
            files.append(f"{self._copy_folder}/{content_hash[:COPY_NAME_LENGTH]}{ending}")
            write_whole(self._folder / files[-1], unchanged_content(name, path, content_hash))
        paths = objects(self._folder / file for file in files)
        stored = replace(images, names=objects(map(portable_name, paths)), paths=paths)
        others = self._copies[~np.isin(self._copies.names, files)]
        self._copies = others + named(stored, files, self.pipeline.options.groups)
        return files

    def discard_copies(self, files: Iterable[str]) -> None:
        """A decisions file may name any file in its folder, but only those that were stored here are deleted."""
        for file in files:
            if PurePosixPath(file).parent.name == self._copy_folder:
                with suppress(OSError):
                    (self._folder / file).unlink()

    def _gather(self, added: dict[str, str]) -> Images:
        if unread := sorted(set(added) - set(self._copies.names)):  # after a redo, or another review's decision
            listed = ListedExamples([self._folder / file for file in unread], np.array(unread))
            self._copies += named(embed_examples(listed, self.pipeline), unread, self.pipeline.options.groups)
        row_of = {file: row for row, file in enumerate(self._copies.names)}
        copies = replace(self._copies[[row_of[file] for file in added]], labels=np.array([*added.values()], str))
        taken = set(copies.hashes)
        outside = copies + self.new[[row for row, key in enumerate(self.new.hashes) if key not in taken]]
        ids = [_short(decision_key(*image)) for image in zip(outside.hashes, outside.names, strict=True)]
        rows = range(len(self.own), len(self.own) + len(copies))
        return Images(self.own + outside, self._own_ids + ids, rows, self._folder / self._copy_folder)


def unchanged_content(name: str, path: Path, content_hash: str) -> bytes:
    """A file's bytes, if they are still those that were reviewed."""
    try:
        content = read_bytes(path)
    except InputError as error:
        raise InputError(f"{name} has gone since the review began ({error}): start handful review again.") from error
    if hashlib.sha256(content).hexdigest() != content_hash:
        raise InputError(f"{name} has changed since the review began: start handful review again.")
    return content


def _ids_of(table: ExampleTable) -> list[str]:
    """A table may list one file several times, so each row also counts its equals."""
    seen: Counter[tuple[str, str, str]] = Counter()
    ids = []
    for row in zip(table.hashes, table.names, table.labels.tolist(), strict=True):
        seen[row] += 1
        ids.append(_short((*row, seen[row])))
    return ids


def _short(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:ID_LENGTH]


@dataclass(eq=False)
class Snapshot:
    """The images and the decisions at one moment. It never changes once it is made, so any thread may read it.

    Attributes:
        options: Those of the command line, without their rate once the slider has been moved.
        revision: Grows whenever the model must be fitted again.
    """

    images: Images
    decisions: Decisions
    options: FitOptions
    revision: int = 0

    @property
    def source(self) -> ExampleTable:
        return self.images.table

    @cached_property
    def table(self) -> ExampleTable:
        """The same rows with the decisions applied."""
        return self.decisions.edit(self.source)

    @cached_property
    def is_example(self) -> np.ndarray:
        """True for the rows of the model's examples."""
        return np.asarray((self.table.labels != NO_LABEL) & ~self.table.excluded)

    @cached_property
    def is_waiting(self) -> np.ndarray:
        """True for the readable images that have no label yet, and have not been set aside."""
        return np.asarray((self.table.labels == NO_LABEL) & self.table.usable)

    @cached_property
    def fit_input(self) -> list[list[object]]:
        """All that a fit depends on and a decision can change. Setting an unlabelled image aside changes none of it."""
        table, rows = self.table, np.flatnonzero(self.table.labels != NO_LABEL)
        columns = (table.labels, table.confirmed, table.excluded, table.labelled_by)
        return [[self.images.ids[row] for row in rows], *(column[rows].tolist() for column in columns)]

    @cached_property
    def classes(self) -> set[str]:
        return set(self.table.labels[self.is_example & self.table.readable].tolist())

    @property
    def has_examples(self) -> bool:
        return bool(self.classes)

    @property
    def rate(self) -> float:
        rates = (self.options.false_reject_rate, self.decisions.false_reject_rate)
        return next((rate for rate in rates if rate is not None), DEFAULT_RATE)

    @cached_property
    def decision_keys(self) -> dict[int, str]:
        """By row, the key of the decision that holds for it."""
        return self.decisions.keys_by_row(files_of(self.source))

    def decision(self, row: int) -> Decision | None:
        return self.decisions.images[self.decision_keys[row]] if row in self.decision_keys else None

    def title(self, row: int) -> str:
        """The image's name as the user knows it: for an added image, the name under which it was dropped."""
        decision = self.decision(row) if row in self.images.copies else None
        return str(decision.name if decision and decision.file and decision.name else self.source.names[row])


def with_loose_images(read: ReadSource, progress: Progress = silent) -> ReadSource:
    """The source with its images that are in no class, of which `fit` reads only those that have been given a label.

    If there are more than a model can hold, it has a seeded sample and those that have a label.
    """
    if read.found is None or not read.found.unlabelled:
        return read
    paths = dict(
        zip((loose_name(read.found, path) for path in read.found.unlabelled), read.found.unlabelled, strict=True)
    )
    sample, labelled = (
        set(np.random.default_rng(0).permutation(len(paths))[:MAX_EXAMPLES].tolist()),
        loose_files(read.decisions),
    )
    names = [name for place, name in enumerate(paths) if place in sample or name in labelled]
    listed = ListedExamples([paths[name] for name in names], np.full(len(names), NO_LABEL))
    loose = named(embed_examples(listed, read.pipeline, progress), names, read.pipeline.options.groups)
    loose, _, warnings = with_frames_of_clips(loose, listed.images, read.pipeline, progress)
    added = np.isin(read.table.names, list(read.decisions.added()))
    table = read.table[(read.table.labels != NO_LABEL) & ~added] + loose + read.table[added]
    notes = [f"The page holds a seeded sample of {len(names):,} of the {len(paths):,} unlabelled images."]
    return replace(read, table=table, notes=read.notes + warnings + notes * (len(names) < len(paths)))


def named(rows: ExampleTable, names: Sequence[str], groups_rule: str) -> ExampleTable:
    """Rows that were read apart from their source, as `read_source` would give them."""
    return replace(with_stated_groups(rows, groups_rule, None)[0], names=objects(names))
