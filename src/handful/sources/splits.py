"""Tell the training, validation and test parts of a data set by their names, in folders and in a column alike."""

import re
from collections.abc import Sequence
from pathlib import Path

from handful.errors import InputError
from handful.sources.left_out import listing

OTHER_SPLITS = "images of the other splits, which --split would choose"

# What people call a folder that only stores things, or add to the name of a split.
_STORAGE = r"(?:image|img|photo|picture|pic|jpe?g|png|file|media|upload|data|set|split|label|annotation|meta)s?"
_ONLY_STORAGE = re.compile(rf"(?:{_STORAGE}|[\d\W_])*")
_SPLIT = re.compile(
    r"(?<![a-z])(?:(?P<train>train|training|trainval)|(?P<val>val|valid|validate|validation|dev|eval|evaluation)"
    rf"|(?P<test>test|testing|holdout))(?:{_STORAGE})?(?![a-z])"
)
_PREFERRED = {"train": ("train", "val", "test"), "val": ("val", "test", "train"), "test": ("test", "val", "train")}
# The splits that will do for each purpose, the best first. None stands for the images that are in no split.
_WILL_DO = {"train": ("train", None), "val": ("val",), "test": ("test", "val", None)}


def split_in(name: str) -> str | None:
    """The split that a name mentions: "train", "val" or "test"."""
    match = _SPLIT.search(name.lower())
    return match.lastgroup if match else None


def is_storage(name: str) -> bool:
    """Whether a folder is named like `images` or `train_data`, and so not like a class."""
    return bool(re.search("[a-z]", name.lower()) and _ONLY_STORAGE.fullmatch(_without_split(name)))


def split_named(name: str) -> str | None:
    """The split that a cell or a folder names and says nothing more: `Test`, `train_set`, but not `test_tube`."""
    name = re.sub("^(public|private)", "", name.lower())
    return split_in(name) if is_storage(name) else None


def splits_of_paths(paths: Sequence[Sequence[str]]) -> list[str | None] | None:
    """For paths as their folders, the split that each lies in. None unless there are several splits."""
    of_folders = {folders: next(filter(None, map(split_named, folders)), None) for folders in set(map(tuple, paths))}
    return [of_folders[tuple(folders)] for folders in paths] if len(set(of_folders.values()) - {None}) > 1 else None


def in_wanted_split(splits: Sequence[str | None], labelled: Sequence[str | None], wanted: str | None) -> list[bool]:
    """Which images to read for a purpose. `labelled` are the splits of those that have a label."""
    if wanted == "all" or len(set(splits)) < 2 or not labelled:
        return [True] * len(splits)
    for choice in _WILL_DO.get(str(wanted), ()):
        if choice in labelled:
            return [split == choice for split in splits]
    names = listing(sorted(set(filter(None, labelled))))
    raise InputError(f"The labelled images are of the splits {names}. Choose one with --split, or give --split all.")


def split_folders(folders: Sequence[Path]) -> list[Path]:
    """The folders that are named like splits: `train_set`, or `cars_train` beside `cars_test`, but not `test_tube`."""
    named = [folder for folder in folders if split_in(folder.name)]
    splits_of: dict[str, set[str | None]] = {}
    for folder in named:
        splits_of.setdefault(_without_split(folder.name), set()).add(split_in(folder.name))
    return [folder for folder in named if is_storage(folder.name) or len(splits_of[_without_split(folder.name)]) > 1]


def best_for(split: str | None, paths: Sequence[Path]) -> list[Path]:
    """Those of the folders or tables that suit a purpose best. One that names no split comes second."""
    if split == "all":
        return list(paths)
    wanted, *others = _PREFERRED[split or "train"]
    for choice in (wanted, None, *others):
        if chosen := [path for path in paths if split_in(path.name) == choice]:
            return chosen
    return []


def _without_split(name: str) -> str:
    return _SPLIT.sub("", name.lower(), count=1)
