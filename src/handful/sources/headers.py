"""Find where a table starts, by the names in its header or else by the first row that names an image."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from handful.errors import InputError
from handful.image_files import CLIP_SUFFIXES, SUFFIXES
from handful.sources.options import SourceOptions
from handful.sources.sheets import HEADER_ROWS, Sheet, filled
from handful.sources.source import header_key, listing

USUAL = {
    "path": re.compile(r"(image|img|photo|picture|file|imagefile|relative|full)(path|name)?s?|paths?"),
    "label": re.compile(r"(label|class|category)(name)?|labels|classes|categories|target|tag|species"),
}
# These count only where no column has a usual header.
RARER = {
    "path": re.compile(
        r"(image|img|photo|picture|file)?(id|url|uri)|(image|img)?(filename|filepath|fname)|name|idcode"
        r"|bild|datei(name)?|pfad|foto|fichier|chemin|imagen|imagem|archivo|arquivo|immagine|bestand"
    ),
    "label": re.compile(
        r"(label|class|category|species)(id|index|idx|number)|choices?|tags|y|groundtruth|classification|diagnosis|dx"
        r"|breed|(common|scientific)name|(defect)?type|defect"
        r"|klasse|kategorie|classe|catégorie|étiquette|clase|categor[ií]a|etiqueta|etichetta"
    ),
}
_ENDING = re.compile(r"(\.\w{2,5})[\"'`]?(?:\?\w+=.*)?$")  # an address may go on with a query


class Header(NamedTuple):
    """Where a sheet's examples start.

    Attributes:
        number: The last row above them.
        cells: That row's cells; empty if the table has no header.
    """

    sheet: Sheet
    number: int
    cells: list[str]


def names_image(cell: str) -> bool:
    """Whether a cell ends like the file name of an image or a clip."""
    match = _ENDING.search(cell.strip()[-2000:])
    return bool(match and (match[1].lower() in SUFFIXES or match[1].lower() in CLIP_SUFFIXES))


def columns_named(cells: list[str], pattern: re.Pattern[str]) -> list[int]:
    return [index for index, cell in enumerate(cells) if pattern.fullmatch(header_key(cell))]


def column_for(headers: Sequence[object], role: str) -> int | None:
    """Which header names the column for "path", "label" or "group". None if there is none, or no clear one."""
    cells = [str(header) for header in headers]
    for pattern in (re.compile(role), USUAL.get(role), RARER.get(role)):
        if pattern and (named := columns_named(cells, pattern)):
            return named[0] if len(named) == 1 else None
    return None


def find_headers(sheets: list[Sheet], options: SourceOptions, with_labels: bool = True) -> list[Header]:
    """The start of each sheet that lists examples, by the surest rule that finds any."""
    chosen = [str(column) for column in (options.path_column, options.label_column) if column]
    wanted = {header_key(column) for column in chosen if not column.isdigit()}
    rules: list[Callable[[Sheet], Header | None]] = [
        partial(_first_row, lambda cells: bool(wanted) and wanted <= set(map(header_key, cells))),
        partial(_first_row, lambda cells: all(columns_named(cells, USUAL[role]) for role in USUAL)),
        partial(_first_row, lambda cells: _names(cells, "path") and _names(cells, "label")),
        _above_first_image,
        partial(_first_row, lambda cells: _names(cells, "path") and len(filled(cells)) > 1),
        partial(_without_header, len(chosen) == 2),
    ]
    if not with_labels:
        rules += [partial(_first_row, lambda cells: _names(cells, "path")), _above_list]
    for rule in rules:
        if found := [header for header in map(rule, sheets) if header]:
            return found
    seen = [row for sheet in sheets for row in sheet.top[:HEADER_ROWS] if filled(row[1])]
    if not seen:
        raise InputError("it has no rows.")
    raise no_columns(*max(seen, key=lambda row: (not any(map(names_image, row[1])), len(filled(row[1])), -row[0])))


def no_columns(number: int, cells: list[str]) -> InputError:
    has = f"row {number} has" if number else "its fields are"
    return InputError(
        f"it needs the headers 'path' and 'label', but {has} {listing(cells, 12)}. "
        "Rename two columns, or name them with --path-column and --label-column."
    )


def _names(cells: list[str], role: str) -> bool:
    named = columns_named(cells, USUAL[role]) or columns_named(cells, RARER[role])
    return bool(named) and not any(map(names_image, cells))


def _first_row(is_header: Callable[[list[str]], bool], sheet: Sheet) -> Header | None:
    return next((Header(sheet, number, cells) for number, cells in sheet.top[:HEADER_ROWS] if is_header(cells)), None)


def _above_first_image(sheet: Sheet) -> Header | None:
    """The row above the first image is a header if it has a cell above that image and beside it; else a title."""
    above: list[str] = []
    above_number = 0
    for number, cells in sheet.top[:HEADER_ROWS]:
        images = [index for index, cell in enumerate(cells) if names_image(cell)]
        if images and len(cells) > 1:
            is_header = len(filled(above)) > 1 and images[0] < len(above) and not any(map(names_image, above))
            return Header(sheet, above_number, above) if is_header else Header(sheet, number - 1, [])
        if filled(cells) and not is_ruler(cells):
            above_number, above = number, cells
    return None


def _above_list(sheet: Sheet) -> Header | None:
    """A plain list of images, below any title."""
    first = _first_row(lambda cells: any(map(names_image, cells)), sheet)
    return first and Header(sheet, first.number - 1, [])


def _without_header(columns_are_given: bool, sheet: Sheet) -> Header | None:
    """Rows of `id number`, or any rows whose columns the user gave by number."""
    rows = [cells for _, cells in sheet.top if filled(cells)]
    if rows and columns_are_given and len(rows[0]) > 1:
        return Header(sheet, 0, [])
    is_list = len(rows) > 1 and all(len(cells) == 2 and cells[1].strip().isdigit() for cells in rows)
    return Header(sheet, 0, []) if is_list else None


def is_ruler(cells: list[str]) -> bool:
    """Whether a row only draws a line, as under the header of a Markdown table."""
    return all(re.fullmatch(r"\s*[:+]?[-=][-=+]{2,}:?\s*", cell) for cell in filled(cells))
