"""Parse a table that has a row for each box."""

import re
from itertools import compress
from pathlib import Path

from handful.errors import InputError
from handful.sources.boxes.formats import Annotation, Parsed, from_corner, numbers
from handful.sources.headers import column_for
from handful.sources.options import Request
from handful.sources.sheets import HEADER_ROWS, Row, filled
from handful.sources.source import header_key
from handful.sources.splits import in_wanted_split, split_named
from handful.sources.tables import open_sheets
from handful.sources.text_tables import original_text

CORNERS = (
    ("x0", "y0", "x1", "y1"),
    ("x1", "y1", "x2", "y2"),
    ("xmin", "ymin", "xmax", "ymax"),
    ("minx", "miny", "maxx", "maxy"),
    ("xtl", "ytl", "xbr", "ybr"),
    ("left", "top", "right", "bottom"),
)
CORNER_AND_SIZE = tuple(
    (*corner, *size)
    for corner in (("x", "y"), ("left", "top"), ("xmin", "ymin"))
    for size in (("w", "h"), ("width", "height"))
)
FRAME_SIZES = (("imagewidth", "imageheight"), ("width", "height"))


def parse_table(file: Path, request: Request) -> Parsed | None:
    """None if it has no columns for a box. A row whose box is blank marks its image as empty."""
    remarks: list[str] = []
    for sheet in open_sheets(file, request.options.encoding, remarks)[0]:
        for number, cells in sheet.top[:HEADER_ROWS]:
            keys = [re.sub("^b?box(?=.)", "", header_key(cell)) for cell in cells]
            if names := next((names for names in CORNERS + CORNER_AND_SIZE if set(names) <= set(keys)), None):
                rows = _in_split([row for row in sheet.below(number) if filled(row[1])], keys, request, remarks)
                return Parsed(file, "a table", _annotations(rows, keys, names, request, remarks), remarks=remarks)
    return None


def _column(keys: list[str], role: str, chosen: str | None) -> int | None:
    if not chosen:
        return column_for(keys, role)
    if header_key(chosen) in keys:
        return keys.index(header_key(chosen))
    if chosen.isdigit() and 0 < int(chosen) <= len(keys):
        return int(chosen) - 1
    raise InputError(f"it has no column {chosen!r}")


def _in_split(rows: list[Row], keys: list[str], request: Request, remarks: list[str]) -> list[Row]:
    """The rows of the wanted part of a data set, each with a cell for every column."""
    rows = [(number, cells + [""] * (len(keys) - len(cells))) for number, cells in rows]
    splits = [split_named(cells[keys.index("split")]) if "split" in keys else None for _, cells in rows]
    if len(set(splits)) < 2:
        return rows
    kept = list(compress(rows, in_wanted_split(splits, splits, request.split)))
    remarks.append(f"Read {len(kept):,} of the {len(rows):,} rows, by the column 'split'.")
    return kept


def _annotations(
    rows: list[Row], keys: list[str], names: tuple[str, ...], request: Request, remarks: list[str]
) -> list[Annotation]:
    options, others = request.options, ["" if key in names else key for key in keys]  # `y` may also name a class.
    path, label = _column(keys, "path", options.path_column), _column(others, "label", options.label_column)
    if label is None:
        remarks.append("Found no column of classes, so all boxes are of one class. --label-column names another.")
    if path is None:
        raise InputError("it is unclear which column names the images. Say which with --path-column")
    sizes = next((pair for pair in FRAME_SIZES if set(pair) <= set(keys) - set(names)), ())
    images: dict[str, Annotation] = {}
    for number, cells in rows:
        values, size = ([cells[keys.index(name)] for name in wanted] for wanted in (names, sizes))
        name = None if label is None else original_text(cells[label])
        annotation = images.setdefault(cells[path], Annotation(cells[path]))
        try:
            if not cells[path].strip():
                raise InputError("the image is not named")
            if len(filled(size)) == 2 and min(stated := numbers(size)) > 0:
                annotation.size = stated[0], stated[1]
            if filled(values):
                annotation.add(name, values if names in CORNERS else from_corner(values))
        except InputError as error:
            raise InputError(f"in row {number}, {error}") from error
    relative = all(max(box) <= 1.01 for annotation in images.values() for _, box in annotation.boxes)
    for annotation in images.values():
        annotation.relative = relative
    return list(images.values())
