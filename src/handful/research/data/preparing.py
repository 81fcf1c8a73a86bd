"""Prepares a data set once, checks it against the official one, and finds it again."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from handful.errors import InputError, ModelFileError, UnreadableImageError
from handful.files import cache_folder
from handful.images import decode
from handful.progress import Progress, silent
from handful.research.data.catalogue import DATASETS, DEFAULT_SIZE, PARTS, DatasetSpec
from handful.research.data.layouts import Item, read_layout
from handful.research.data.prepared import Counts, Dataset, Staging
from handful.sources.walking import walk

Note = Callable[[str], None]
MOST_NAMED = 10  # unreadable files


def _quiet(sentence: str) -> None: ...


def prepare_dataset(
    name: str,
    source: Path | None = None,
    *,
    size: int | None = None,
    partial: bool = False,
    swap_channels: bool = False,
    progress: Progress = silent,
    note: Note = _quiet,
) -> Dataset:
    """Store `source` in the cache under `name`, which is one of `DATASETS` or a name of the user's own.

    Args:
        source: A folder or an archive. CIFAR-FS and FC100 are downloaded without one.
        size: The side to which whole frames are scaled.
        partial: Accept a copy that lacks classes or images. Its title then says so.
        swap_channels: Read the images as BGR.
    """
    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise InputError(
            f"{name!r} cannot name a data set: use letters, digits, _ and -, and give the folder after it."
        )
    spec = DATASETS.get(name) if name in DATASETS else DatasetSpec(name)
    if source is None:
        if spec.download is None:
            raise InputError(f"Handful cannot download {name}: give the folder that holds your copy.")
        source = spec.download.fetch(progress)
    folder = cache_folder() / "data" / name
    staging = _stage(name, spec, source, size or spec.size, swap_channels, progress, note)
    shortfall = spec.shortfall(staging.counts)
    if shortfall and not partial:
        raise InputError(f"{source} is not the whole of {spec.title}: it has {shortfall}. Add --partial to use it.")
    return staging.store(folder, name, f"{spec.title} (partial)" if shortfall else spec.title)


def open_dataset(
    data: str | Path, size: int = DEFAULT_SIZE, progress: Progress = silent, note: Note = _quiet
) -> Dataset:
    """A prepared data set by its name or folder; or any other folder, prepared at `size` until its files change.

    `DATA@N` has only N images of each class.
    """
    whole, limit = split_limit(str(data))
    if limit:
        return Dataset(open_dataset(whole, size, progress, note).folder, limit)
    if sentence := why_absent(whole):
        raise InputError(sentence)
    if folder := _prepared_folder(whole):
        return Dataset(folder)
    path = Path(whole).resolve()
    files = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in walk(path) if file.exists()]
    folder = cache_folder() / "folders" / hashlib.sha256(ascii((files, size)).encode()).hexdigest()[:24]
    with suppress(ModelFileError):
        return Dataset(folder)
    return _stage(path.name, DatasetSpec(path.name), path, size, False, progress, note).store(
        folder, path.name, path.name
    )


def split_limit(data: str) -> tuple[str, int | None]:
    """`DATA@N` as DATA and N, unless a folder has that very name."""
    found = re.fullmatch(r"(.+)@([1-9][0-9]{0,8})", data)
    return (found[1], int(found[2])) if found and not Path(data).is_dir() else (data, None)


def why_absent(data: str) -> str | None:
    """The cause and the cure, if `open_dataset` would find nothing."""
    data = split_limit(data)[0]
    if _prepared_folder(data):
        return None
    if data in DATASETS:
        return f"{data} is not prepared: run handful data {data}{'' if DATASETS.get(data).download else ' FOLDER'}."
    return (
        None if Path(data).is_dir() else f"There is no data set or folder {data!r}: handful data lists the data sets."
    )


def _prepared_folder(data: str) -> Path | None:
    folders = cache_folder() / "data" / data, Path(data)
    return next((folder for folder in folders if (folder / "dataset.json").is_file()), None)


def prepared_datasets() -> list[Dataset]:
    found = []
    for description in sorted(cache_folder().glob("data/*/dataset.json")):
        with suppress(ModelFileError):
            found.append(Dataset(description.parent))
    return found


def _stage(
    name: str, spec: DatasetSpec, source: Path, size: int, swap: bool, progress: Progress, note: Note
) -> Staging:
    def images() -> Iterator[tuple[str, str, np.ndarray]]:
        unreadable = 0
        for done, (split, label, item) in enumerate(_assigned(name, spec, read_layout(source)), 1):
            try:
                image = decode(item.image)
            except UnreadableImageError as error:
                unreadable += 1
                if unreadable <= MOST_NAMED:
                    note(f"Left out {item.image if isinstance(item.image, Path) else f'an image of {label}'}: {error}.")
                continue
            image = image.crop(item.box) if spec.boxes and item.box else image
            pixels = np.asarray(image.resize((size, size), Image.Resampling.BICUBIC))
            yield split, label, pixels[..., ::-1] if swap else pixels
            progress(f"Preparing {name}", done, None)
        if unreadable > MOST_NAMED:
            note(f"Left out {unreadable:,} unreadable images in all.")

    staging = Staging(images(), cache_folder())
    _refuse_shared_classes(staging.counts, source)
    return staging


def _assigned(name: str, spec: DatasetSpec, items: Iterable[Item]) -> Iterator[tuple[str, str, Item]]:
    """Each item's split and class name. Where there is an official list, classes that it lacks are dropped."""
    official = {label: split for split, labels in spec.classes.items() for label in labels}
    for item in items:
        label, split = item.label, item.split
        if isinstance(label, int) or (official and split and re.fullmatch(r"C\d{4}", label)):
            yield split or "train", f"{name}/{(split or 'train').replace('held_out', 'train')}/{label}", item
        elif not official or split == "held_out":
            yield split or "train", label, item
        elif label in official:
            if split not in (None, official[label]) and not item.splits_share_classes:
                raise InputError(
                    f"This copy has {label} in {split}, and {spec.title} has it in {official[label]}: "
                    "it follows another split, so prepare it under that one's name or your own."
                )
            yield official[label], label, item


def _refuse_shared_classes(counts: Counts, source: Path) -> None:
    seen: dict[str, str] = {}
    for split in PARTS:
        for label in counts.get(split, {}):
            if seen.setdefault(label, split) != split:
                raise InputError(
                    f"{source} has the class {label!r} in both {seen[label]} and {split}, and few-shot splits share "
                    f"no class: give its {seen[label]} folder alone, or divide the classes between the splits."
                )
