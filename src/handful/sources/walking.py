"""Search folders for images, in the same order on every platform."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from handful.image_files import is_clip, is_image
from handful.sources.left_out import CLIPS, LIVE_PHOTOS, NOT_IMAGES, PLACEHOLDERS, LeftOut
from handful.sources.scratch import as_given
from handful.sources.source import one_spelling

# What Windows, macOS, Linux, Jupyter and network drives (Synology, QNAP, NetApp, Netatalk) put among a user's files.
_SYSTEM_NAMES = frozenset(
    {"thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "recycler", "system volume information", "found.000"}
    | {"__macosx", "icon\r", "lost+found", "__pycache__", "handful-decisions.json"}
    | {
        "@eadir",
        "#recycle",
        "#snapshot",
        "#synorecycle",
        "@tmp",
        "@sharebin",
        "@recycle",
        "@recently-snapshot",
        "@__thumb",
    }
    | {"~snapshot", "network trash folder", "temporary items"}
)


def find_images(
    paths: Iterable[str | os.PathLike[str]], left_out: LeftOut | None = None, with_clips: bool = False
) -> Iterator[Path]:
    """Lazily yield each file as given, even a missing one, and the images in each folder, at any depth and sorted.

    A folder's other files, which without `with_clips` include its clips, are added to `left_out`. A folder that cannot
    be listed, or that vanishes during the search, is yielded itself, so that reading it reports the cause.
    """
    for path in map(Path, [paths] if isinstance(paths, str) else paths):  # a string's "/" would be the whole disk
        if not is_folder(path):
            yield path
            continue
        for found, was_folder in walk_entries(path):
            if was_folder or is_wanted(found, with_clips) or not (found.suffix or os.path.lexists(found)):
                yield found
            elif left_out is not None:
                left_out.add(why_no_image(found), as_given(str(found)))


def is_wanted(file: Path, with_clips: bool) -> bool:
    return (with_clips and is_clip(file)) or is_image(file)


def live_photo_clips(files: list[Path]) -> dict[Path, str]:
    """The clips that a phone stores beside a photo of the same name, each with the reason for leaving it out."""
    clips = set(filter(is_clip, files))
    photos = {(file.parent, file.stem) for file in files if file not in clips} if clips else set()
    return {clip: LIVE_PHOTOS for clip in sorted(clips) if (clip.parent, clip.stem) in photos}


def why_no_image(file: Path) -> str:
    """The reason for leaving out a file that is no image."""
    return PLACEHOLDERS if _is_placeholder(file.name) else CLIPS if is_clip(file) else NOT_IMAGES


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
    is_bookkeeping = name.lower() in _SYSTEM_NAMES or name.endswith((".decisions.json", "Zone.Identifier"))
    is_office_lock = name.startswith("~$") and Path(name).suffix.lower().startswith((".xls", ".doc", ".ppt"))
    return is_bookkeeping or is_office_lock or (name.startswith(".") and not _is_placeholder(name))


def _is_placeholder(name: str) -> bool:
    """iCloud keeps `.photo.jpg.icloud` in place of a file that it has moved off the machine."""
    return name.startswith(".") and name.endswith(".icloud")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
