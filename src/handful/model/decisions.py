"""What the user decided about examples in review. docs/file-formats.md describes the file."""

from __future__ import annotations

import json
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from handful.errors import InputError, ModelFileError
from handful.files import write_whole
from handful.images.clips import split_frame_name
from handful.model.box_decisions import FrameDecision
from handful.model.model import Model
from handful.model.options import FitOptions, check_rate
from handful.model.table import ExampleTable, LabelledBy
from handful.sources import LeftOut, one_spelling

FILE_NAME = "handful-decisions.json"
FOLDER = "."  # the name of a source that is the very folder in which its decisions file lies
FORMAT_VERSION = 3
LANDMARKS = 3  # images that are remembered of each class
NO_LABEL = ""  # of an image that is in no class folder
NO_CONTENT = "name"  # stands for the hash of a missing or empty file
ALWAYS_WRITTEN = ("label", "was", "name", "file")


class SourceFile(NamedTuple):
    """A row of a source, as the source labels it. The hash is "" for a missing or empty file."""

    content_hash: str
    name: str
    label: str


def files_of(table: ExampleTable) -> list[SourceFile]:
    return list(map(SourceFile, table.hashes, table.names, table.labels.tolist()))


def file_key(content_hash: str, name: str) -> str:
    """The key of a decision about one file alone, and not about its identical copies."""
    return f"{content_hash or NO_CONTENT}:{name}"


def decision_key(content_hash: str, name: str) -> str:
    """The key of a decision that follows the content, under any name."""
    return content_hash or file_key(content_hash, name)


def row_keys(files: list[SourceFile]) -> list[str]:
    """For each row, the key of a decision about it alone, where a table lists its file several times.

    Rows that are equal in all respects are told apart by their order, for as long as their number stays the same.
    """
    equals, seen, keys = Counter(files), Counter[SourceFile](), []
    for file in files:
        seen[file] += 1
        keys.append(f"{file.content_hash or NO_CONTENT}#{seen[file]}/{equals[file]}:{file.name}:{file.label}")
    return keys


def _content_of(key: str) -> str:
    content_hash = key.partition(":")[0].partition("#")[0]
    return "" if content_hash == NO_CONTENT else content_hash


def labelled(table: ExampleTable) -> ExampleTable:
    return table[table.labels != NO_LABEL]


@dataclass(frozen=True)
class Decision:
    """About one image.

    Attributes:
        label: The label that the user gave it, or None to exclude it.
        was: The labels that the source gave it then. If the source has since moved it, the source wins.
        name: Where it was, or the name under which it was dropped on the page.
        file: For an image added in review, its stored copy, relative to the decisions file.
        excluded_from: The label that the user had given it before excluding it. Putting it back restores that.
        proposed: Whether the model proposed the label, which is then no test of the model.
        confirmed: False if it was accepted among many at a glance, so that the audit may still doubt it.
    """

    label: str | None
    was: tuple[str, ...] = ()
    name: str = ""
    file: str | None = None
    excluded_from: str | None = None
    proposed: bool = False
    confirmed: bool = True

    @property
    def given_label(self) -> str | None:
        """The user's label, whether or not the image is excluded now."""
        given = self.label or self.excluded_from
        return given and one_spelling(given)

    def holds_for(self, file: SourceFile) -> bool:
        """False once the source has moved the image to a class that the decision knows nothing of."""
        return file.name == self.file or file.label in (*map(one_spelling, self.was), self.given_label)

    def renamed(self, classes: Mapping[str, str]) -> Decision:
        """With each class under its new name."""

        def new(label: str) -> str:
            return classes.get(one_spelling(label), label)

        label, excluded_from = self.label and new(self.label), self.excluded_from and new(self.excluded_from)
        return replace(self, label=label, was=tuple(map(new, self.was)), excluded_from=excluded_from)

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Decision:
        """Raises KeyError or ValueError if the record makes no sense."""
        optional = {known.name: record[known.name] for known in fields(cls)[2:] if known.name in record}
        was = record["was"]
        made = cls(record["label"], tuple(was), **optional)
        if not (isinstance(was, list) and all(isinstance(text, str) for text in [*was, made.name, made.file or ""])):
            raise ValueError("'was' must be a list of labels, and 'name' and 'file' must be text")
        if not (isinstance(made.proposed, bool) and isinstance(made.confirmed, bool)):
            raise ValueError("'proposed' and 'confirmed' must be true or false")
        for label in (made.label, made.excluded_from):
            if not (label is None or (isinstance(label, str) and label)):
                raise ValueError(f"{label!r} is no label")
        for style in (PurePosixPath, PureWindowsPath):
            if style(made.file or "").anchor or ".." in style(made.file or "").parts:
                raise ValueError(f"{made.file} lies outside the folder")
        return made

    def record(self) -> dict[str, Any]:
        """The rarer fields are left out where they have their defaults."""
        values = vars(self) | {"was": list(self.was)}
        return {name: v for name, v in values.items() if name in ALWAYS_WRITTEN or v != getattr(Decision, name)}


@dataclass(frozen=True)
class Decisions:
    """What was decided about one source.

    Attributes:
        images: The decisions, by `decision_key`, `file_key` or one of `row_keys`.
        false_reject_rate: The rate, if the user chose one.
        source: The name of the table or archive that they belong to, or FOLDER. Older files do not say.
        landmarks: A few images of each class, by which a source or a class is recognised after it has been renamed.
        frames: In a review of boxes, the decisions by `frame_key`.
        fit_options: In an export of boxes, which has no table to hold them, the options of the review as JSON.
    """

    images: dict[str, Decision] = field(default_factory=dict)
    false_reject_rate: float | None = None
    source: str | None = field(default=None, compare=False)
    landmarks: tuple[SourceFile, ...] = field(default=(), compare=False)
    frames: dict[str, FrameDecision] = field(default_factory=dict)
    fit_options: str = ""

    @classmethod
    def read(cls, path: Path) -> Decisions:
        """No decisions if there is no file."""
        if not path.exists():
            return cls()
        try:
            record = json.loads(path.read_bytes())
            if record["version"] > FORMAT_VERSION:
                raise ModelFileError(f"{path} is from a newer Handful (format {record['version']}): upgrade Handful.")
            return cls.of(record)
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise ModelFileError(f"{path} is damaged ({error}): mend it, or move it away to start afresh.") from error

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Decisions:
        if (rate := record.get("false_reject_rate")) is not None:
            check_rate(rate)
        source, landmarks = record.get("source"), tuple(SourceFile(*row) for row in record.get("landmarks", []))
        if not all(isinstance(text, str) for row in [*landmarks, [source or ""]] for text in row):
            raise ValueError("'source' and 'landmarks' must hold text")
        images = {key: Decision.of(value) for key, value in record["images"].items()}
        frames = {key: FrameDecision.of(value) for key, value in record.get("frames", {}).items()}
        return cls(images, rate, source, landmarks, frames, str(record.get("fit_options", "")))

    def record(self) -> dict[str, Any]:
        """What a model keeps of the decisions."""
        images = {key: decision.record() for key, decision in self.images.items()}
        return {"version": FORMAT_VERSION, "false_reject_rate": self.false_reject_rate, "images": images}

    def write(self, path: str | os.PathLike[str], **more: Any) -> bytes:
        """Returns what was written."""
        write_whole(path, content := self.content(**more))
        return content

    def content(self, **more: Any) -> bytes:
        """The file: one line a decision, and then `more`, which only review reads."""
        record: dict[str, Any] = self.record() | {"source": self.source, "landmarks": self.landmarks}
        of_boxes = {"fit_options": self.fit_options, "frames": {key: one.record() for key, one in self.frames.items()}}
        record |= {key: value for key, value in of_boxes.items() if value} | more

        def lines(decisions: Mapping[str, Any]) -> str:
            return "{" + ",".join(f"\n  {json.dumps(k)}: {json.dumps(v)}" for k, v in decisions.items()) + "\n }"

        texts = {key: (lines if key in ("images", "frames") else json.dumps)(value) for key, value in record.items()}
        return ("{" + ",".join(f'\n "{key}": {text}' for key, text in texts.items()) + "\n}\n").encode()

    def added(self) -> dict[str, str]:
        """The label of each image that was added in review, by its stored copy."""
        return {made.file: made.given_label for made in self.images.values() if made.file and made.given_label}

    def loose(self) -> set[str]:
        """The names of the source's unlabelled images that have been given a label. They stay where they are."""
        return {made.name for made in self.images.values() if NO_LABEL in made.was and made.given_label}

    def keys_by_row(self, files: list[SourceFile]) -> dict[int, str]:
        """The key of the decision that holds for each row that has one. The narrowest decision wins."""
        keys, decided = {}, set(map(_content_of, self.images))
        concerned = {row: file for row, file in enumerate(files) if file.content_hash in decided}
        for (row, file), row_key in zip(concerned.items(), row_keys(list(concerned.values())), strict=True):
            for key in (row_key, file_key(file.content_hash, file.name), file.content_hash):
                if key in self.images and self.images[key].holds_for(file):
                    keys[row] = key
                    break
        return keys

    def by_row(self, table: ExampleTable) -> dict[int, Decision]:
        """The decisions that hold for rows of the source's table."""
        return {row: self.images[key] for row, key in self.keys_by_row(files_of(table)).items()}

    def remembered(self) -> list[SourceFile]:
        """The source's files that the decisions and landmarks speak of, as they were then."""
        own = {key: made for key, made in self.images.items() if not made.file}
        decided = [SourceFile(_content_of(key), made.name, was) for key, made in own.items() for was in made.was]
        frames = [SourceFile(_content_of(key), made.name, NO_LABEL) for key, made in self.frames.items()]
        return [*self.landmarks, *decided, *frames]

    def lapsed(self, files: list[SourceFile]) -> LeftOut:
        """The decisions that hold for none of the source's files."""
        holding, contents = set(self.keys_by_row(files).values()), {file.content_hash for file in files} - {""}
        lapsed = LeftOut()
        for key, made in self.images.items():
            if key not in holding and not made.file:
                cause = "the source has moved since" if _content_of(key) in contents else "are gone or have changed"
                lapsed.add(f"your review decisions about images that {cause}", made.name or key)
        return lapsed

    def following(self, files: list[SourceFile], classes: Collection[str]) -> Decisions:
        """The decisions under the present names of the source's files and `classes`.

        `files` must include all that have the content of a remembered one.
        """
        with_content = defaultdict(list)
        for file in files:
            with_content[file.content_hash].append(file)
        renamed = self._renamed_classes(with_content, classes)
        images: dict[str, Decision] = {}
        taken = set(self.images)
        for key, made in self.images.items():
            new_key, followed = _followed(key, made.renamed(renamed), with_content[_content_of(key)], taken)
            images[new_key] = followed
            taken.add(new_key)
        landmarks = tuple(file._replace(label=renamed.get(file.label, file.label)) for file in self.landmarks)
        return replace(self, images=images, landmarks=landmarks)

    def of_source(self, source: str | None, table: ExampleTable) -> Decisions:
        """The decisions as a review of this source goes on with them: under its present names, with new landmarks."""
        files, contents = files_of(table), set(table.hashes)
        is_unrelated = self.landmarks and not any(file.content_hash in contents for file in self.landmarks)
        if source and self.source not in (None, FOLDER, source) and is_unrelated:
            raise InputError(f"A review of {self.source} has taken the decisions file since: start this review again.")
        by_class = defaultdict(list)
        for file in sorted(file for file in set(files) if file.content_hash):
            by_class[file.label].append(file)
        landmarks = tuple(file for label in sorted(by_class) for file in by_class[label][:LANDMARKS])
        return replace(self.following(files, set(table.labels.tolist())), source=source, landmarks=landmarks)

    def _renamed_classes(
        self, with_content: Mapping[str, list[SourceFile]], classes: Collection[str]
    ) -> dict[str, str]:
        """The new name of each class whose images have moved together.

        A class that still exists has been renamed only if another has taken over its name, as when two are swapped.
        """
        remembered, landmarks = self.remembered(), set(self.landmarks)
        votes: dict[str, Counter[str]] = defaultdict(Counter)
        as_decided = {(_content_of(key), made.given_label) for key, made in self.images.items()}
        for then in dict.fromkeys(remembered):
            old = one_spelling(then.label)
            now = {file.label for file in with_content.get(then.content_hash, [])} if then.content_hash else set()
            if len(now) == 1 and NO_LABEL not in (old, new := now.pop()):
                is_a_correction = new != old and (then.content_hash, new) in as_decided
                if not is_a_correction and (then in landmarks or old not in classes):
                    votes[old][new] += 1
        known, moves = {one_spelling(then.label) for then in remembered}, {}
        for old, counts in votes.items():
            ((new, count),) = counts.most_common(1)
            is_clear = count == counts.total() if old in classes else 2 * count > counts.total()
            if new != old and is_clear and (count > 1 or new not in known):  # one image alone may just have been moved
                moves[old] = new
        return {old: new for old, new in moves.items() if old not in classes or old in moves.values()}

    def edit(self, table: ExampleTable) -> ExampleTable:
        """The source's table, row for row, relabelled, confirmed and excluded as was decided."""
        if not self.images:
            return table
        labels, labelled_by = table.labels.tolist(), table.labelled_by.copy()
        confirmed, excluded, groups = table.confirmed.copy(), table.excluded.copy(), table.groups.copy()
        for row, made in self.by_row(table).items():
            label = made.given_label or labels[row]
            if made.proposed:
                labelled_by[row] = LabelledBy.MODEL.value
            elif label != labels[row] or made.file == table.names[row]:
                labelled_by[row] = LabelledBy.USER.value
            labels[row], excluded[row] = label, made.label is None
            confirmed[row] = made.confirmed and made.label is not None
            clip, moment = split_frame_name(made.name)
            if made.file and moment is not None:  # The frames of an added clip are one group, as those of any clip are.
                groups[row] = groups[row] or f"clip {clip}"
        edited = replace(table, labels=np.array(labels), labelled_by=labelled_by, groups=groups)
        return replace(edited, confirmed=confirmed, excluded=excluded)

    def apply(self, table: ExampleTable) -> ExampleTable:
        """The table to fit on: the edited one, without the loose images that have no label."""
        return labelled(self.edit(table)) if self.images else table

    def recorded_in(self, model: Model, options: FitOptions) -> Model:
        """The model with a record of these decisions, and with their rate if the options give none."""
        if options.false_reject_rate is None and self.false_reject_rate is not None:
            model = model.with_rate(self.false_reject_rate)
        return replace(model, decisions=self.record())


def _followed(key: str, made: Decision, copies: list[SourceFile], taken: set[str]) -> tuple[str, Decision]:
    """A decision and its key after its file may have been renamed. `copies` are the rows that have its content."""
    content_hash, is_loose = _content_of(key), NO_LABEL in made.was
    if made.file or (key == content_hash and not is_loose) or any(file.name == made.name for file in copies):
        return key, made
    if content_hash and not is_loose and len(copies) < 2:
        return key, made  # it was about one of several copies, and the copy that is left is probably the other one
    base_name = PurePosixPath(made.name).name
    rows = sorted(zip(copies, row_keys(copies), strict=True), key=lambda row: not row[0].name.endswith(base_name))
    for file, row_key in rows:
        if not made.holds_for(file) or not (content_hash or PurePosixPath(file.name).name == base_name):
            continue
        if key == content_hash:
            return key, replace(made, name=file.name)
        for new_key in (file_key(content_hash, file.name), row_key):  # whichever is of the old key's kind
            if new_key.partition(":")[0] == key.partition(":")[0] and new_key not in taken:
                return new_key, replace(made, name=file.name)
    return key, made
