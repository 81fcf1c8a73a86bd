"""Which files a source holds, and which review decisions belong to it. No image is decoded here."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from handful.errors import InputError, UnreadableImageError
from handful.features.samples import frame_content
from handful.files import write_whole
from handful.image_files import is_clip, read_bytes
from handful.images import ImageInput
from handful.images.clips import digest_of, frame_name, split_frame_name
from handful.model.box_decisions import ReviewedFrames, source_frames
from handful.model.decisions import FILE_NAME, FOLDER, NO_LABEL, Decisions, SourceFile
from handful.model.exported_options import OPTIONS_COLUMN
from handful.model.options import FitOptions, Location, label_texts
from handful.sources import LeftOut, Source, SourceOptions, find_examples, listing, one_spelling, sources_in
from handful.sources.archives import enclosing_archive
from handful.sources.box_detection import BoxesFound


@dataclass(frozen=True)
class StoredExamples:
    """A folder, a table or an archive, and how to read it.

    Attributes:
        decisions_file: Where its review decisions are, if not beside it. It must exist, unless it `may_be_new`.
        allow_unlabelled: Whether it may have no example yet, and only images in no class.
        groups: One group for each of its examples, in place of those that `--groups` would read.
        known_classes: Names that are surely classes, such as those of the model that it is for.
        sites: One site for each of its examples, in place of those that `--sites` would read.
    """

    location: Location
    decisions_file: Location | None = None
    options: SourceOptions = field(default_factory=SourceOptions)
    may_be_new: bool = False
    allow_unlabelled: bool = False
    groups: Any = None
    known_classes: Sequence[str] = ()
    sites: Any = None

    def find(
        self, fit_options: FitOptions, split: str, allow_unlabelled: bool = False, with_boxes: bool = False
    ) -> Source:
        """List the examples of a split. What the options say of classes and groups settles nested folders.

        A source `with_boxes` comes with its review decisions applied.
        """
        if with_boxes:
            return self.reviewed_boxes(split, limited=split == "train")
        good = () if fit_options.good is None else label_texts(fit_options.good)
        return find_examples(
            self.location,
            options=self.options,
            limited=split == "train",
            split=split,
            allow_unlabelled=allow_unlabelled,
            known_classes=[*self.known_classes, *good],
            folders_are_groups=fit_options.groups == "folder",
            with_clips=True,
        )

    def reviewed_boxes(self, split: str, limited: bool) -> Source:
        reviewed, decisions, _ = find_frames(self, split, limited)
        if not (decisions.frames or reviewed.found.paths):
            find_examples(self.location, options=self.options, with_boxes=True)  # raises the source's own error
        found = reviewed.source()
        if not found.paths:
            raise InputError(" ".join([f"No image of {self.location} is finished: go on in review.", *found.notes]))
        return replace(found, columns={OPTIONS_COLUMN: [decisions.fit_options]})


@dataclass(frozen=True)
class ListedExamples:
    """Images, one label for each, and optionally one group and one site for each."""

    images: Sequence[ImageInput]
    labels: np.ndarray
    groups: Any = None
    sites: Any = None

    def __post_init__(self) -> None:
        if self.labels.shape != (len(self.images),):
            count, shape = len(self.images), self.labels.shape
            raise InputError(f"There are {count} images but labels of shape {shape}: give one label an image.")


GivenExamples = StoredExamples | ListedExamples


def find_source(source: StoredExamples, options: FitOptions) -> tuple[Source, Decisions, Path]:
    """A source's examples, its decisions under the present names of its files, and the file that keeps those."""
    found = source.find(options, "train", allow_unlabelled=True)
    contents = _Contents(found)
    decisions_file, name = _decisions_file(source, contents)
    decisions = Decisions.read(decisions_file)
    if decisions.frames:
        raise BoxesFound("drawn in review", decisions_file)
    files = contents.files_for(decisions)
    decisions = replace(decisions.following(files, set(found.labels)), source=name or decisions.source)
    _update_account(found, loose_files(decisions), decisions.lapsed(files))
    if not (found.paths or decisions.added() or decisions.loose() or source.allow_unlabelled):
        source.find(options, "train")  # raises the source's own error
    if decisions.false_reject_rate is None and found.confirmed is not None:
        decisions = replace(decisions, false_reject_rate=_exported_rate(found))
    return found, decisions, decisions_file


def find_frames(source: StoredExamples, split: str, limited: bool) -> tuple[ReviewedFrames, Decisions, Path]:
    """The images of a source with boxes, annotated or not, its decisions, and the file that keeps those."""
    found = find_examples(
        source.location, options=source.options, limited=limited, split=split, allow_unlabelled=True, with_boxes=True
    )
    contents = _Contents(found)
    decisions_file, name = _decisions_file(source, contents)
    decisions = Decisions.read(decisions_file)
    reviewed = ReviewedFrames.of(found, source_frames(found), decisions.frames, contents.hash_of)
    return reviewed, replace(decisions, source=name or decisions.source), decisions_file


def content_hash(path: Path) -> str:
    """The SHA-256 of a file, or "" if it cannot be read."""
    try:
        return digest_of(path).hex() if is_clip(path) else hashlib.sha256(read_bytes(path)).hexdigest()
    except UnreadableImageError:
        return ""


def _update_account(found: Source, labelled_loose: set[str], lapsed: LeftOut) -> None:
    """Loose images that were labelled in review are not left out after all, and lapsed decisions are."""
    outdated, before = set(found.left_out.notes()), list(found.left_out)
    found.left_out.by_reason.clear()
    for name, reason in [*(entry for entry in before if entry[0] not in labelled_loose), *lapsed]:
        found.left_out.add(reason, name)
    found.notes[:] = [note for note in found.notes if note not in outdated] + found.left_out.notes()


class _Contents:
    """The content hashes of a source's files, of which no more are read than a question needs."""

    def __init__(self, found: Source) -> None:
        self.found = found
        self.hash_of = cache(content_hash)

    def files_for(self, decisions: Decisions) -> list[SourceFile]:
        """The files that the decisions remember, sought first under their old names and then by their content."""
        found, remembered = self.found, decisions.remembered()
        names, wanted = _files_named(file.name for file in remembered), {file[:2] for file in remembered}
        rows = list(zip(found.paths, found.names, found.labels, strict=True))
        loose = [(path, loose_name(found, path), NO_LABEL) for path in found.unlabelled] if remembered else []
        files = self._hashed([row for row in rows + loose if row[1] in names], remembered)
        if wanted <= {(file.content_hash, file.name) for file in files} and decisions.landmarks:
            return files
        is_loose_missing = bool(decisions.loose() - {file.name for file in files}) or not rows
        return self._hashed(
            (rows if remembered else []) + [row for row in loose if is_loose_missing or row[1] in names],
            remembered,
        )

    def share_present(self, decisions: Decisions, with_labels: bool = False) -> float | None:
        """The share of the remembered images that the source has, or None if the decisions remember none."""
        remembered = {file.content_hash for file in decisions.remembered()} - {""}
        files = self.files_for(decisions)
        if with_labels:
            files = [files[row] for row in decisions.keys_by_row(files)]
        return len(remembered & {file.content_hash for file in files}) / len(remembered) if remembered else None

    def _hashed(self, rows: list[tuple[Path, str, str]], remembered: list[SourceFile]) -> list[SourceFile]:
        """A clip gives those of its frames that are `remembered`. Without any, it has no hash, as in a table."""
        wanted = {file.content_hash for file in remembered}
        moments = sorted({moment for file in remembered if (moment := split_frame_name(file.name)[1]) is not None})

        def files_in(path: Path, name: str, label: str) -> list[SourceFile]:
            if not is_clip(path):
                return [SourceFile(self.hash_of(path), name, label)]
            contents = {moment: frame_content(bytes.fromhex(self.hash_of(path)), moment) for moment in moments}
            keys = {moment: hashlib.sha256(content).hexdigest() for moment, content in contents.items()}
            frames = [SourceFile(key, frame_name(name, moment), label) for moment, key in keys.items() if key in wanted]
            return frames or [SourceFile("", name, label)]

        return [file for row in rows for file in files_in(*row)]


def _files_named(names: Iterable[str]) -> set[str]:
    """These names, and those of the clips whose frames are among them."""
    return {file for name in names for file in (name, split_frame_name(name)[0])}


def loose_files(decisions: Decisions) -> set[str]:
    """The source's unlabelled files that have been given a label, or of which a frame has."""
    return _files_named(decisions.loose())


def _decisions_file(source: StoredExamples, contents: _Contents) -> tuple[Path, str | None]:
    """Where a source's decisions are or will be, and the name by which that file knows the source, if it lies there."""
    if source.decisions_file:
        if not source.may_be_new and not Path(source.decisions_file).is_file():
            raise InputError(f"There is no decisions file at {source.decisions_file}: check the path.")
        return Path(source.decisions_file), None
    location, origin = Path(source.location), contents.found.origin
    # What review exported holds its decisions already, so later ones about the same folder must not change it.
    is_export = contents.found.confirmed is not None and location.is_file()
    folder, name = (origin, FOLDER) if origin.is_dir() else (origin.parent, origin.name)
    archive = enclosing_archive(location)
    if not archive:
        return _file_in(folder, name, contents, is_export, location.is_dir()), name
    packed = _file_in(folder, name, contents, is_export=False, given_as_folder=True)
    name = location.relative_to(archive.parent).as_posix()
    beside = _file_in(archive.parent, name, contents, is_export, given_as_folder=False)
    if beside.exists() and packed.exists():
        contents.found.notes.append(f"Took the review decisions from {beside}, and not from inside the archive.")
    elif packed.exists() and source.may_be_new:
        _take_out(packed, beside, name)
    elif packed.exists():
        return packed, name
    return beside, name


def _file_in(folder: Path, name: str, contents: _Contents, is_export: bool, given_as_folder: bool) -> Path:
    """The file of the usual name, unless that is another source's: then one that is named after this source."""
    usual = folder / FILE_NAME
    own = folder / f"{'folder' if name == FOLDER else name.replace('/', '-')}.decisions.json"
    if is_export or own.exists():
        return own
    if not usual.exists():
        return usual
    decisions = Decisions.read(usual)
    if decisions.source is None:
        belongs = _older_file_belongs(decisions, usual, own, name, contents)
    else:
        belongs = _belongs(decisions, folder, name, contents, given_as_folder)
    if not belongs:
        owner = {None: "another source", FOLDER: "that folder"}.get(decisions.source, decisions.source)
        owner = f"an earlier {name}" if owner == name else owner
        contents.found.notes.append(
            f"The review decisions in {usual} were made about {owner}, and were not used. --decisions would use them."
        )
    return usual if belongs else own


def _belongs(decisions: Decisions, folder: Path, name: str, contents: _Contents, given_as_folder: bool) -> bool:
    """Whether decisions that name their source are about this one, which may have been renamed or replaced since."""
    if decisions.source == FOLDER and given_as_folder:
        return True
    owner = str(decisions.source)
    if owner == name:
        return contents.share_present(decisions) != 0
    is_same_file = owner != FOLDER and owner.split("/")[0] == name.split("/")[0]  # another place in one archive
    is_gone = not (folder / owner.split("/")[0]).exists()
    return (is_same_file or is_gone) and (contents.share_present(decisions) or 0) > 0.5


def _older_file_belongs(decisions: Decisions, file: Path, own: Path, name: str, contents: _Contents) -> bool:
    """Whether a file of version 1 or 2, which does not name its source, is about this one."""
    itself = file.parent / name.split("/")[0]
    others = [path for path in sources_in(file.parent) if path != itself]
    share = contents.share_present(decisions, with_labels=bool(others))
    if not others:
        return name == FOLDER or share != 0
    if share is not None:
        return share > 0.5 or (name == FOLDER and contents.share_present(decisions) != 0)
    # It holds only added images or a rate. A source that was written after it is not the one that was reviewed.
    older = [path.name for path in others if path.stat().st_mtime_ns <= file.stat().st_mtime_ns]
    if older and (decisions.images or decisions.false_reject_rate is not None):
        raise InputError(
            f"{file} does not say whether its decisions are about this source or about {listing(older)}. "
            f"If they are about this one, rename it to {own.name}; otherwise name it after its own source in that way."
        )
    return True


def _take_out(packed: Path, beside: Path, name: str) -> None:
    """Copy an archive's decisions and added images to where a review can go on writing them."""
    decisions = Decisions.read(packed)
    images = dict(decisions.images)
    for key, made in decisions.images.items():
        if made.file and (packed.parent / made.file).is_file():
            content = (packed.parent / made.file).read_bytes()
            copy = f".{beside.stem}-images/{hashlib.sha256(content).hexdigest()[:24]}{Path(made.file).suffix}"
            write_whole(beside.parent / copy, content)
            images[key] = replace(made, file=copy)
        elif made.file:  # it must not come to mean a file outside the archive
            del images[key]
    replace(decisions, images=images, source=name).write(beside)


def _exported_rate(found: Source) -> float | None:
    cells = {cell.strip() for cell in found.columns.get("false_reject_rate", [])} - {""}
    if not cells:
        return None
    try:
        (rate,) = {float(cell.replace(",", ".")) for cell in cells}
    except ValueError:
        raise InputError("The column false_reject_rate must hold one share in all rows, such as 0.05.") from None
    return rate


def labelled_in_review(found: Source, decisions: Decisions, decisions_file: Path) -> list[tuple[str, Path, str]]:
    """The name, the file and the source's label of each loose image that has a decision, then of each added one."""
    wanted = loose_files(decisions)
    loose = [(loose_name(found, path), path, NO_LABEL) for path in found.unlabelled] if wanted else []
    added = [(file, decisions_file.parent / file, label) for file, label in decisions.added().items()]
    return [row for row in loose if row[0] in wanted] + added


def loose_name(found: Source, path: Path) -> str:
    """What a decision calls one of the source's unlabelled images."""
    return one_spelling(Path(os.path.relpath(path, found.root)).as_posix())
