"""The images that a user hands over to be answered: files, folders, archives, and the files that a table lists."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from handful.errors import InputError
from handful.image_files import is_image
from handful.sources.archives import LINKS, enclosing_archive, unpack
from handful.sources.companions import find_companions
from handful.sources.left_out import LeftOut
from handful.sources.options import Request, SourceOptions
from handful.sources.scratch import as_given
from handful.sources.tables import TABLE_SUFFIXES, read_table
from handful.sources.walking import find_images, is_folder


def find_inputs(
    paths: Iterable[str | os.PathLike[str]], left_out: LeftOut | None = None, options: SourceOptions | None = None
) -> Iterator[Path]:
    """Like `find_images`, but a table stands for the files in its rows, and an archive for the images in it.

    A table needs no labels. Files that come packed lie in a temporary folder: `as_given` names them for the user.

    Raises:
        InputError: If the only path is a table or an archive that cannot be read. Among others, it is yielded itself.
    """
    left_out = LeftOut() if left_out is None else left_out
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    listed = list(map(Path, given)) if isinstance(given, Sequence) else []
    # `photos/*` brings the tables and archives that lie among the images, which would list the same images again.
    with_images = {path.parent for path in listed if not _is_packed_or_table(path)}
    for path in map(Path, given):
        if not _is_packed_or_table(path) or path.parent in with_images:
            yield from find_images([path], left_out)
            continue
        try:
            yield from _files_of(path, left_out, options or SourceOptions())
        except InputError as error:
            if len(listed) == 1:
                raise InputError(as_given(str(error))) from error
            yield path


def find_of_one_class(paths: Sequence[Path], left_out: LeftOut, options: SourceOptions) -> list[Path]:
    """Like `find_inputs`, for images that are to be examples: without their masks and other companions."""
    images = list(find_inputs(paths, left_out, options))
    given, by_folder = set(paths), defaultdict(list)
    for image in dict.fromkeys(images):
        by_folder[next(filter(given.__contains__, image.parents), image.parent)].append(image)
    companions = {path: why for folder, own in by_folder.items() for path, why in find_companions(own, folder).items()}
    for path in filter(companions.__contains__, images):
        left_out.add(companions[path], str(path))
    return [image for image in images if image not in companions]


def stands_for_images(path: Path) -> bool:
    """Whether a path is a folder, a table or an archive, and not one image."""
    return is_folder(path) or _is_packed_or_table(path)


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and os.path.lexists(path) and not (is_folder(path) or is_image(path))


def _is_packed_or_table(path: Path) -> bool:
    return _is_table(path) or enclosing_archive(path) is not None


def _files_of(path: Path, left_out: LeftOut, options: SourceOptions) -> Iterable[Path]:
    unpacked = None
    if archive := enclosing_archive(path):
        unpacked, links, _ = unpack(archive, options.encoding)
        left_out.add(LINKS, *(str(archive / link) for link in links))
        path = unpacked / path.relative_to(archive)
    if not _is_table(path):
        return find_images([path], left_out)
    request = Request(options, limited=False, split=options.split or "all", unpacked=unpacked, with_labels=False)
    table = read_table(path, request)
    for name, reason in table.left_out:
        left_out.add(reason, name)
    return table.unlabelled
