"""Find the labelled examples in whatever a user points at."""

import os
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from handful.errors import InputError
from handful.sources.archives import LINKS, enclosing_archive, unpack
from handful.sources.box_detection import BoxesFound, boxes_in
from handful.sources.folders import is_occasion
from handful.sources.layouts import read_layout, tables_among
from handful.sources.options import Request, SourceOptions
from handful.sources.scratch import as_given
from handful.sources.source import Source, listing, loose_spelling, one_spelling
from handful.sources.tables import read_table
from handful.sources.walking import folders_and_files, is_folder


def find_examples(
    source: str | os.PathLike[str],
    encoding: str | None = None,
    *,
    options: SourceOptions | None = None,
    limited: bool = True,
    split: str | None = None,
    allow_unlabelled: bool = False,
    known_classes: Collection[str] = (),
    folders_are_groups: bool = False,
    with_boxes: bool = False,
    with_clips: bool = False,
) -> Source:
    """List the examples in a folder of class folders, sorted, or in a table of paths and labels, in row order.

    Args:
        source: A folder, a table, an archive, or a place inside an archive such as `photos.zip/train`.
        encoding: Short for `options.encoding`.
        options: What settles the source's doubts.
        limited: Whether to refuse more examples or classes than a model can hold.
        split: Which part to read of a data set that has several: "train" or "test". None refuses such a set.
        allow_unlabelled: Whether a source may have unlabelled images alone.
        known_classes: Names that are surely classes, which show what level of nested folders holds them.
        folders_are_groups: Whether the folders inside a class are known to be groups of shots, and no classes.
        with_boxes: Whether to read the boxes of an annotation tool. Otherwise a source with boxes is refused.
        with_clips: Whether the clips in class folders are listed too. Otherwise they are left out.

    Raises:
        InputError: If there are no examples or too many, or if the layout leaves a doubt.
    """
    options = options or SourceOptions()
    options = replace(options, encoding=encoding or options.encoding)
    known = frozenset(map(one_spelling, known_classes))
    request = Request(options, limited, options.split or split, allow_unlabelled, known, folders_are_groups)
    path, request = Path(source), replace(request, with_boxes=with_boxes, with_clips=with_clips)
    archive = enclosing_archive(path)
    found = _read_archive(archive, path.relative_to(archive), request) if archive else _read(path, request)
    found.notes.extend(found.left_out.notes("evaluate" if split == "test" else "fit"))
    spellings = defaultdict(list)
    for label in filter(None, dict.fromkeys(found.labels)):
        spellings[loose_spelling(label)].append(label)
    found.notes.extend(
        f"The classes {listing(labels)} are spelled almost alike and were kept apart."
        for labels in spellings.values()
        if len(labels) > 1
    )
    return found


def sources_in(folder: Path) -> list[Path]:
    """The archives in a folder, and those of its tables that list examples."""
    files = folders_and_files(folder)[1]
    sources = [file for file in files if enclosing_archive(file)]
    for table in tables_among(files):
        with suppress(InputError):
            read_table(table, Request(SourceOptions(), limited=True, split="train", allow_unlabelled=False))
            sources.append(table)
    return sources


def _read(path: Path, request: Request) -> Source:
    if not request.with_boxes:
        return _read_whole_images(path, request)
    from handful.sources.boxes import read_boxes  # It needs NumPy, which `handful --help` must not wait for.

    return read_boxes(path, request)


def _read_whole_images(path: Path, request: Request) -> Source:
    """Raises BoxesFound if the source has boxes, and no classes for its whole images."""
    try:
        found = read_layout(path, request) if is_folder(path) else read_table(path, request)
    except BoxesFound:
        raise
    except InputError as error:
        if boxes := boxes_in(path):
            raise boxes from error
        raise
    classes = set(found.labels)
    lacks_classes = len(classes) < 2 or all(map(is_occasion, classes))
    is_settled = request.options.class_level or classes & set(request.known_classes) or not is_folder(found.origin)
    if lacks_classes and not is_settled and (boxes := boxes_in(found.root if classes else path)):
        raise boxes
    return found


def _read_archive(archive: Path, inside: Path, request: Request) -> Source:
    """Read an unpacked copy, but speak of the archive: a user can give `photos.zip/train` as a source."""
    folder, links, remarks = unpack(archive, request.options.encoding)
    try:
        found = _read(folder / inside, replace(request, unpacked=folder))
    except InputError as error:
        error.args = (" ".join([as_given(str(error)), *remarks]),)
        raise
    found.left_out.add(LINKS, *links)
    return replace(found, notes=[*remarks, *map(as_given, found.notes)], layout=f"{found.layout} in an archive")
