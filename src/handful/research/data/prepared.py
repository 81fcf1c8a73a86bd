"""A data set in the one form that training and benchmarks read: a memory-mapped array and its description."""

from __future__ import annotations

import hashlib
import json
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from handful.errors import InputError, ModelFileError
from handful.files import replacing, write_whole

FORMAT_VERSION = 1
SPLITS = ("train", "val", "test", "held_out")
"""`held_out` has further images of the training classes."""
UNIONS = {"base+novel": "train+test", "held_out_base+novel": "held_out+test", "novel": "test"}

Counts = dict[str, dict[str, int]]
"""Split to class to number of images, in the stored order."""


@dataclass(frozen=True, eq=False)
class Split:
    """Some classes of a data set. Images are numbered from 0, class after class.

    Attributes:
        classes: The names.
        counts: (classes,) images in each.
        rows: (images,) where each image lies in the data set's array.
    """

    dataset: Dataset
    classes: tuple[str, ...]
    counts: np.ndarray
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def starts(self) -> np.ndarray:
        """(classes,) the number of each class's first image."""
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def labels(self) -> np.ndarray:
        """(images,) positions in `classes`."""
        return np.repeat(np.arange(len(self.classes)), self.counts)

    def pixels(self, numbers: np.ndarray | slice) -> np.ndarray:
        """(images, size, size, 3) uint8 RGB."""
        return np.asarray(self.dataset.images[self.rows[numbers]])

    def limited(self, images_per_class: int | None) -> Split:
        """The first images of each class, which are a fixed random sample since the order is that of their hashes."""
        if images_per_class is None:
            return self
        keep = np.arange(len(self)) - self.starts[self.labels] < images_per_class
        return Split(self.dataset, self.classes, np.minimum(self.counts, images_per_class), self.rows[keep])


class Dataset:
    """A prepared folder.

    Attributes:
        title: The name in the papers' tables.
        fingerprint: Covers the splits, the class names and the pixels, but not the layout that they came from.
        limit: Its splits hold at most so many images of a class. The name and the fingerprint then end in `@limit`.
    """

    def __init__(self, folder: Path, limit: int | None = None) -> None:
        self.folder, self.limit = folder, limit
        try:
            description = json.loads((folder / "dataset.json").read_bytes())
            if description["format"] > FORMAT_VERSION:
                raise ModelFileError(f"{folder} was prepared by a newer Handful: upgrade, or run handful data again.")
            self.name: str = description["name"]
            self.title: str = description["title"]
            self.fingerprint: str = description["fingerprint"]
            self.counts: Counts = description["counts"]
            self.images: np.ndarray = np.load(folder / f"{self.fingerprint}.npy", mmap_mode="r")
        except (OSError, ValueError, KeyError, TypeError, EOFError) as error:
            raise ModelFileError(f"{folder} is no whole data set ({error}): run handful data again.") from None
        if limit:
            self.name, self.fingerprint = f"{self.name}@{limit}", f"{self.fingerprint}@{limit}"

    def split(self, name: str) -> Split:
        """One of `SPLITS`, several joined by "+", or one of `UNIONS`."""
        parts = UNIONS.get(name, name).split("+")
        if len(set(parts)) < len(parts) or not set(parts) <= set(self.counts):
            raise InputError(f"{self.name} has no split {name!r}: it has {', '.join(self.counts)}.")
        stored = [(part, label, count) for part, classes in self.counts.items() for label, count in classes.items()]
        chosen = np.array([part in parts for part, _, _ in stored])
        counts = np.array([count for _, _, count in stored])
        classes = tuple(label for part, label, _ in stored if part in parts)
        return Split(self, classes, counts[chosen], np.flatnonzero(np.repeat(chosen, counts))).limited(self.limit)

    def write_preview(self, file: Path) -> None:
        """A PNG sheet of 64 images from all over the set, on which to check the colours by eye."""
        sample = self.images[np.linspace(0, len(self.images) - 1, 64).astype(int)]
        with replacing(file) as partial:
            Image.fromarray(np.vstack([np.concatenate(row, 1) for row in np.split(sample, 8)])).save(partial, "PNG")


class Staging:
    """Images collected in a temporary file, so that a set larger than memory can be checked before it is stored."""

    def __init__(self, images: Iterable[tuple[str, str, np.ndarray]], scratch: Path) -> None:
        """`images` yields a split, a class and (size, size, 3) uint8 pixels of one size, in any order."""
        found: dict[tuple[str, str], list[tuple[bytes, int]]] = defaultdict(list)
        scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=scratch) as file:
            for row, (split, label, pixels) in enumerate(images):
                content = pixels.tobytes()
                file.write(content)
                found[split, label].append((hashlib.sha256(content).digest(), row))
            if not found:
                raise InputError("No images were found: give the folder that holds the data set.")
            file.flush()
            self._pixels = np.memmap(file, np.uint8, "r", shape=(row + 1, *pixels.shape))
        order = sorted(found, key=lambda key: (SPLITS.index(key[0]), key[1]))
        self._entries: Sequence[tuple[bytes, int]] = [entry for key in order for entry in sorted(found[key])]
        self.counts: Counts = {}
        for split, label in order:
            self.counts.setdefault(split, {})[label] = len(found[split, label])

    def store(self, folder: Path, name: str, title: str) -> Dataset:
        """Write the data set; one that was in the folder stays usable until the new one is whole."""
        content = json.dumps(self.counts).encode() + b"".join(digest for digest, _ in self._entries)
        fingerprint = hashlib.sha256(content).hexdigest()[:12]
        try:
            earlier = Dataset(folder).fingerprint
        except ModelFileError:
            earlier = fingerprint
        with replacing(folder / f"{fingerprint}.npy") as partial:
            stored = np.lib.format.open_memmap(partial, "w+", np.uint8, self._pixels.shape)
            for position, (_, row) in enumerate(self._entries):
                stored[position] = self._pixels[row]
            stored.flush()
            del stored
        description = {"format": FORMAT_VERSION, "name": name, "title": title, "fingerprint": fingerprint}
        write_whole(folder / "dataset.json", json.dumps(description | {"counts": self.counts}, indent=1))
        if earlier != fingerprint:
            (folder / f"{earlier}.npy").unlink()
        return Dataset(folder)
