"""New images: those that are dropped on the page, and those of a folder. Every file is taken or told why not."""

import os
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from handful.errors import InputError
from handful.features.samples import Features, Sample
from handful.image_files import is_clip
from handful.model.decisions import NO_LABEL
from handful.model.options import NO_GROUPS
from handful.model.table import ExampleTable, objects
from handful.review.clips import NewClip, NewClips
from handful.review.library import Snapshot
from handful.review.refitting import Refitter
from handful.sources import MAX_EXAMPLES, LeftOut, find_images
from handful.sources.walking import live_photo_clips

MOST_DROPPED = 2_000
FOLDER_BATCH = 32  # images between two reports of progress


class NewFiles(NamedTuple):
    """A folder of new images, those that it has at any depth, and its other files."""

    folder: Path
    images: list[Path]
    left_out: LeftOut


def files_in(folder: Path) -> NewFiles:
    if not folder.is_dir():
        raise InputError(f"There is no folder of new images at {folder}: check the path.")
    left_out = LeftOut()
    files = list(islice(find_images([folder], left_out, with_clips=True), MAX_EXAMPLES + 1))
    if not files:
        raise InputError(" ".join([f"There are no images in {folder}: check the path.", *left_out.notes("predict")]))
    if len(files) > MAX_EXAMPLES:
        raise InputError(f"{folder} has over {MAX_EXAMPLES:,} images, the page's limit: use handful predict for more.")
    for clip, reason in (beside_photos := live_photo_clips(files)).items():
        left_out.add(reason, str(clip))
    return NewFiles(folder, [file for file in files if file not in beside_photos], left_out)


class Inbox:
    """Dropped images last until the server stops, unless they are made examples.

    Attributes:
        reading: While a folder is being read, how many of its files are done, and how many it has.
        left_out: The name of each of the folder's files that was not taken, and the cause.
    """

    def __init__(self, refitter: Refitter) -> None:
        self.dropped = 0
        self.reading: tuple[int, int] | None = None
        self.left_out: list[tuple[str, str]] = []
        self._refitter = refitter
        self._pipeline = refitter.ledger.library.pipeline
        self._signed = self._pipeline.options.groups != NO_GROUPS
        self._caches = self._pipeline.featurizer.open_caches()
        self._scratch = tempfile.TemporaryDirectory(prefix="handful-review-", ignore_cleanup_errors=True)
        self._clips = NewClips()
        self._closing = False
        self._reader: threading.Thread | None = None

    def embed(self, name: str, content: bytes | Path) -> Features | NewClip:
        """The slow part of taking a file, which any thread may do."""
        encode = partial(self._pipeline.example_featurizer.features_of, caches=self._caches, signed=self._signed)
        return encode(content) if Sample(content).clip is None else self._clips.read(name, content, encode)

    def take(self, names: Sequence[str], files: Sequence[Features | NewClip]) -> list[str | None]:
        """For each file, why it was not taken, or None. A clip is taken if any of its frames is."""
        parts = [file if isinstance(file, dict) else {name: file} for name, file in zip(names, files, strict=True)]
        causes = iter(self._take([name for part in parts for name in part], [f for p in parts for f in p.values()]))
        by_file = (list(islice(causes, len(part))) for part in parts)
        return [own[0] if all(own) else None for own in by_file]

    def _take(self, names: Sequence[str], images: Sequence[Features]) -> list[str | None]:
        causes: list[str | None] = []
        taken: dict[str, tuple[str, Features]] = {}
        with self._refitter.changing() as ledger:
            for name, image in zip(names, images, strict=True):
                twin = taken.get(image.key)
                causes.append(f"identical to {twin[0]}" if twin else self._refusal(name, image, ledger.snapshot))
                if not causes[-1]:
                    taken[image.key] = name, self._on_disk(image)
            features = (image for _, image in taken.values())
            rows = self._pipeline.task.example_table(self._pipeline, features, np.full(len(taken), NO_LABEL))
            self._list(replace(rows, names=objects(name for name, _ in taken.values())))
        return causes

    def take_back(self, before: Snapshot) -> None:
        """List again, as if they had been dropped, the added images that an undo has taken off the page."""
        with self._refitter.changing() as ledger:
            source, listed = before.source, ledger.snapshot.images.rows_with
            rows = [row for row in before.images.copies if not source.errors[row] and source.hashes[row] not in listed]
            if rows:
                paths = [self._in_scratch(source.hashes[row], source.paths[row].read_bytes()) for row in rows]
                names, labels = objects(map(before.title, rows)), np.full(len(rows), NO_LABEL)
                self._list(replace(source[rows], names=names, labels=labels, paths=objects(paths)))

    def read_folder(self, new: NewFiles) -> None:
        """In the background. The files stay where they are."""
        self.reading = (0, len(new.images))
        for name, reason in new.left_out:
            self.left_out.append((Path(name).relative_to(new.folder).as_posix(), f"left out with the {reason}"))
        self._reader = threading.Thread(target=self._read, args=(new.folder, new.images), daemon=True)
        self._reader.start()

    def forget_dropped(self) -> None:
        with self._refitter.changing() as ledger:
            new = ledger.library.new
            dropped = np.array([path.is_relative_to(self._scratch.name) for path in new.paths], bool)
            ledger.list_new(new[~dropped])
            self.dropped = 0
            for path in new.paths[dropped]:
                path.unlink(missing_ok=True)

    def close(self) -> None:
        self._closing = True
        if self._reader:
            self._reader.join()
        self._caches.close()
        self._scratch.cleanup()
        self._clips.close()

    def _read(self, folder: Path, files: Sequence[Path]) -> None:
        photos = self._pipeline.example_featurizer.features_of_all((f for f in files if not is_clip(f)), self._signed)
        every_name, done = [Path(os.path.relpath(file, folder)).as_posix() for file in files], 0
        named = takewhile(lambda _: not self._closing, zip(every_name, files, strict=True))
        embedded = (self.embed(name, file) if is_clip(file) else next(photos) for name, file in named)
        try:
            while not self._closing and (batch := list(islice(embedded, FOLDER_BATCH))):
                names = every_name[done : done + len(batch)]
                done += len(batch)
                self.reading = (done, len(files))
                causes = self.take(names, batch)
                self.left_out += [(name, cause) for name, cause in zip(names, causes, strict=True) if cause]
        except Exception as error:  # the page must learn that the rest will not come
            self._refitter.fail(error)
        self.reading = None
        self._refitter.announce()

    def _list(self, images: ExampleTable) -> None:
        """Add to the new images, in place of any with the same content."""
        ledger = self._refitter.ledger
        new, contents = ledger.library.new, set(images.hashes)
        ledger.list_new(new[np.array([content not in contents for content in new.hashes], bool)] + images)

    def _refusal(self, name: str, image: Features, snapshot: Snapshot) -> str | None:
        if image.vector is None:
            return image.error
        for row in snapshot.images.rows_with.get(image.key, ()):
            title, label = snapshot.title(row), snapshot.table.labels[row]
            if title == name and row >= snapshot.images.copies.start and not isinstance(image.sample.image, bytes):
                continue  # this very file of the folder was added in an earlier run, and an undo will need it
            if label == NO_LABEL:
                return f"identical to {title}, which is on the page already"
            role = "excluded from" if snapshot.table.excluded[row] else "an example of"
            return f"identical to {title}, which is {role} {label} already"
        if isinstance(image.sample.image, bytes) and self.dropped >= MOST_DROPPED:
            return f"the page holds {MOST_DROPPED:,} dropped images at most: give a folder of more with --new"
        return None

    def _on_disk(self, image: Features) -> Features:
        if not isinstance(image.sample.image, bytes):
            return image
        return replace(image, sample=Sample(self._in_scratch(image.key, image.sample.image)))

    def _in_scratch(self, content_hash: str, content: bytes) -> Path:
        path = Path(self._scratch.name, content_hash)
        path.write_bytes(content)
        self.dropped += 1
        return path
