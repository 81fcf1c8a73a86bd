"""A row for every file of a source, with what becomes of it."""

import os
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from handful.image_files import is_clip, is_image
from handful.sources.archives import enclosing_archive, unpack
from handful.sources.folders import LOOSE
from handful.sources.inputs import find_inputs
from handful.sources.left_out import LeftOut
from handful.sources.options import SourceOptions
from handful.sources.scratch import as_given
from handful.sources.source import Source, one_spelling
from handful.sources.tables import NO_LABEL
from handful.sources.walking import is_folder, walk, why_no_image

ELSEWHERE = "images outside the part that is read"


class FileRow(NamedTuple):
    """`use` is "example", "unlabelled", "image" or "left out". Only the first has a label, and the last a reason."""

    path: str
    use: str
    label: str | None = None
    reason: str | None = None


def source_rows(found: Source, location: Path, encoding: str | None = None) -> Iterator[FileRow]:
    """The files of the source that was found at `location`: its examples first."""
    is_table = not (is_folder(found.origin) or found.boxes)
    start = found.origin.parent if is_table else found.root
    rows = [
        FileRow(_shown(path), "example", label or None) for path, label in zip(found.paths, found.labels, strict=True)
    ]
    rows += [FileRow(_shown(path), "unlabelled") for path in found.unlabelled]
    loose = {one_spelling(_shown(path)) for path in found.unlabelled}
    unused = [(_shown(start / name), reason) for name, reason in found.left_out if reason != NO_LABEL]
    rows += [FileRow(path, "left out", reason=why) for path, why in unused if why != LOOSE or path not in loose]
    yield from rows
    if archive := enclosing_archive(location):
        location = unpack(archive, encoding).folder / location.relative_to(archive)
    named = {one_spelling(row.path) for row in rows} | {one_spelling(_shown(found.origin))}
    in_rows = {PureWindowsPath(name).stem for name, _ in found.left_out if is_table}  # a row may give only an id
    for path in walk(location) if is_folder(location) else []:
        is_in_a_row = path.is_relative_to(start) and path.stem in in_rows
        if one_spelling(_shown(path)) not in named and not is_in_a_row:
            yield FileRow(_shown(path), "left out", reason=ELSEWHERE if is_image(path) else why_no_image(path))


def input_rows(location: Path, options: SourceOptions) -> Iterator[FileRow]:
    """The files of a folder, a table or an archive that is given to be answered."""
    left_out = LeftOut()
    yield from (
        FileRow(_shown(path), "clip" if is_clip(path) else "image")
        for path in find_inputs([location], left_out, options, with_clips=True)
    )
    yield from (FileRow(name, "left out", reason=reason) for name, reason in left_out)


def _shown(path: Path) -> str:
    return as_given(os.path.normpath(path))
