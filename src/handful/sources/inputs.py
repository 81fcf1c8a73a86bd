"""The images that a user hands over to be answered: files, folders, archives, and the files that a table lists."""

import os
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path

from handful.errors import InputError
from handful.image_files import is_clip, is_image
from handful.sources.archives import LINKS, enclosing_archive, unpack
from handful.sources.companions import find_companions
from handful.sources.left_out import LeftOut
from handful.sources.options import Request, SourceOptions
from handful.sources.scratch import as_given
from handful.sources.tables import TABLE_SUFFIXES, read_table
from handful.sources.walking import find_images, is_folder, live_photo_clips

Cells = dict[str, str]


@dataclass
class Carried:
    """The other columns of the tables that `find_inputs` reads, so that they can go along with the answers.

    Attributes:
        headers: Those of the tables that have been read so far, as its keys.
        waiting: For each file that has been found and not yet asked about, its cells; none if no table lists it.
    """

    headers: dict[str, None] = field(default_factory=dict)
    waiting: deque[Cells] = field(default_factory=deque)

    def next_cells(self) -> Cells:
        return self.waiting.popleft() if self.waiting else {}


def find_inputs(
    paths: Iterable[str | os.PathLike[str]],
    left_out: LeftOut | None = None,
    options: SourceOptions | None = None,
    with_clips: bool = False,
    carried: Carried | None = None,
) -> Iterator[Path]:
    """Like `find_images`, but a table stands for the files in its rows, and an archive for the images in it.

    A table needs no labels. Files that come packed lie in a temporary folder: `as_given` names them for the user.

    Raises:
        InputError: If the only path is a table or an archive that cannot be read. Among others, it is yielded itself.
    """
    for file, cells in _listed(paths, LeftOut() if left_out is None else left_out, options, with_clips):
        if carried is not None:
            carried.headers |= dict.fromkeys(cells)
            carried.waiting.append(cells)
        yield file


def _listed(
    paths: Iterable[str | os.PathLike[str]], left_out: LeftOut, options: SourceOptions | None, with_clips: bool
) -> Iterator[tuple[Path, Cells]]:
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    listed = list(map(Path, given)) if isinstance(given, Sequence) else []
    # `photos/*` brings the tables and archives that lie among the images, which would list the same images again.
    with_images = {path.parent for path in listed if not _is_packed_or_table(path)}
    for path in map(Path, given):
        if not _is_packed_or_table(path) or path.parent in with_images:
            yield from ((file, {}) for file in find_images([path], left_out, with_clips))
            continue
        try:
            yield from _files_of(path, left_out, options or SourceOptions(), with_clips)
        except InputError as error:
            if len(listed) == 1:
                raise InputError(as_given(str(error))) from error
            yield path, {}


def find_of_one_class(paths: Sequence[Path], left_out: LeftOut, options: SourceOptions) -> list[Path]:
    """Like `find_inputs`, for images that are to be examples: without their masks and other companions."""
    images = list(find_inputs(paths, left_out, options, with_clips=True))
    given, by_folder = set(paths), defaultdict(list)
    for image in filterfalse(is_clip, dict.fromkeys(images)):
        by_folder[next(filter(given.__contains__, image.parents), image.parent)].append(image)
    companions = {path: why for folder, own in by_folder.items() for path, why in find_companions(own, folder).items()}
    companions |= live_photo_clips(images)
    for path in filter(companions.__contains__, images):
        left_out.add(companions[path], str(path))
    return [image for image in images if image not in companions]


def stands_for_images(path: Path) -> bool:
    """Whether a path is a folder, a table or an archive, and not one image."""
    return is_folder(path) or _is_packed_or_table(path)


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and os.path.lexists(path) and not (is_folder(path) or is_image(path))


def _is_packed_or_table(path: Path) -> bool:
    return is_table(path) or enclosing_archive(path) is not None


def _files_of(path: Path, left_out: LeftOut, options: SourceOptions, with_clips: bool) -> Iterable[tuple[Path, Cells]]:
    unpacked = None
    if archive := enclosing_archive(path):
        unpacked, links, _ = unpack(archive, options.encoding)
        left_out.add(LINKS, *(str(archive / link) for link in links))
        path = unpacked / path.relative_to(archive)
    if not is_table(path):
        return ((file, {}) for file in find_images([path], left_out, with_clips))
    request = Request(options, limited=False, split=options.split or "all", unpacked=unpacked, with_labels=False)
    table = read_table(path, request)
    for name, reason in table.left_out:
        left_out.add(reason, name)
    columns = table.columns.items()
    return ((file, {name: cells[row] for name, cells in columns}) for row, file in enumerate(table.unlabelled))
