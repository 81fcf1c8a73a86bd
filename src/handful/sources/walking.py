"""Search folders for images, in the same order on every platform."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from handful.image_files import is_image
from handful.sources.source import one_spelling

_SYSTEM_NAMES = frozenset(
    {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "@eadir", "$recycle.bin", "lost+found"}
    | {"system volume information", "handful-decisions.json"}
)


def find_images(paths: Iterable[str | os.PathLike[str]]) -> Iterator[Path]:
    """Lazily yield each file as given, even a missing one, and the images in each folder, at any depth and sorted.

    A folder that cannot be listed, or that vanishes during the search, is yielded itself, so that reading it reports
    the cause.
    """
    for path in map(Path, [paths] if isinstance(paths, str) else paths):  # a string's "/" would be the whole disk
        if not is_folder(path):
            yield path
            continue
        for found, was_folder in walk_entries(path):
            if was_folder or is_image(found) or not (found.suffix or os.path.lexists(found)):
                yield found


def walk(folder: Path) -> Iterator[Path]:
    """Yield the visible files under `folder`, and the folders that cannot be listed."""
    return (path for path, _ in walk_entries(folder))


def walk_entries(folder: Path, inside: Path | None = None) -> Iterator[tuple[Path, bool]]:
    """Yield what `walk` does, each with whether it was a folder when it was first seen.

    Links are followed, but not to a folder already searched, nor back up to one that holds `folder` or `inside`.
    """
    seen = set(_real(folder).parents)
    if inside is not None:
        seen |= {_real(inside), *_real(inside).parents}
    pending = [(folder, True)]
    while pending:
        path, was_folder = pending.pop()
        if not was_folder:
            yield path, False
        elif (real := _real(path)) not in seen:
            seen.add(real)
            try:
                pending.extend((entry, is_folder(entry)) for entry in reversed(visible_entries(path)))
            except OSError:
                yield path, True


def folders_and_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """A folder's visible folders, and its visible files."""
    folders: list[Path] = []
    files: list[Path] = []
    for path in visible_entries(folder):
        (folders if is_folder(path) else files).append(path)
    return folders, files


def visible_entries(folder: Path) -> list[Path]:
    """A folder's entries without hidden and system files, sorted by code point however accents are stored."""
    entries = [path for path in folder.iterdir() if not _is_hidden(path.name)]
    return sorted(entries, key=lambda path: (one_spelling(path.name), path.name))


def is_folder(path: Path) -> bool:
    """Like `Path.is_dir`, which before Python 3.14 raises on a forbidden or overlong path."""
    return os.path.isdir(path)  # noqa: PTH112


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES or name.endswith(".decisions.json")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
