"""Read the sheets of xls and OpenDocument workbooks, whose libraries are an extra."""

import io
from collections.abc import Iterator
from functools import partial
from typing import Any
from xml.etree import ElementTree

from handful.errors import InputError, MissingExtraError, require_extra
from handful.sources.sheets import Row, Sheet, sheet_of
from handful.sources.workbooks import unzipped, value_text

MAX_ODS_CELLS = 10_000_000  # up to the last filled row and column
MAX_EQUAL_ROWS = 1_000

Grid = list[list[Any]]


def other_sheets(content: bytes) -> list[Sheet]:
    """The visible sheets of an xls or OpenDocument workbook."""
    try:
        grids = _ods_grids(content) if content.startswith(b"PK") else _xls_grids(content)
    except MissingExtraError as error:
        raise InputError(
            f"it is an ODS, old or password-protected workbook. Save it as xlsx or CSV. {error}"
        ) from error
    except InputError:
        raise
    except BaseException as error:
        # A fault in calamine's Rust arrives as a PanicException, which is no Exception and cannot be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise InputError("it is a damaged, too old or password-protected workbook. Save it as xlsx or CSV.") from error
    return [sheet_of(partial(_grid_rows, grid), name) for name, grid in grids.items()]


def _grid_rows(grid: Grid) -> Iterator[Row]:
    return ((number, [value_text(value) for value in row]) for number, row in enumerate(grid, 1))


def _xls_grids(content: bytes) -> dict[str, Grid]:
    """By xlrd, which keeps only the filled part of each row: calamine takes gigabytes for one far cell."""
    require_extra("spreadsheets", "olefile", "xlrd")
    import olefile
    import xlrd

    container = olefile.OleFileIO(io.BytesIO(content))  # xlrd's own reader would follow a ring of sectors for ever
    stream = "Workbook" if container.exists("Workbook") else "Book"
    if max(container.get_size(stream), container.root.size) > len(content):  # A ring would be read up to that size.
        raise ValueError("a stream is larger than the file")
    records = container.openstream(stream).read()
    book = xlrd.open_workbook(file_contents=records, ragged_rows=True, logfile=io.StringIO())

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE:
            moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
            return moment if cell.value >= 1 else moment.time()
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return bool(cell.value)
        return None if cell.ctype == xlrd.XL_CELL_ERROR else cell.value

    visible = [sheet for sheet in book.sheets() if not sheet.visibility]  # 1 and 2 are two ways of hiding
    return {sheet.name: [[value(cell) for cell in row] for row in sheet.get_rows()] for sheet in visible}


def _ods_grids(content: bytes) -> dict[str, Grid]:
    require_extra("spreadsheets", "python_calamine")
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    for table in ElementTree.fromstring(unzipped(content).read("content.xml")).iterfind(".//{*}table"):
        _check_extent(table)
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    return {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}


def _check_extent(table: ElementTree.Element) -> None:
    """OpenDocument repeats rows and cells by a count, and calamine makes every one up to the last that is filled."""
    row_number = height = width = 0
    for row in table.iterfind(".//{*}table-row"):
        equal_rows = _repeats(row)
        row_number, column_number = row_number + equal_rows, 0
        for cell in row:
            column_number += _repeats(cell)
            if not any(name.endswith(("value-type", "value")) for name in cell.attrib):
                continue
            height, width = row_number, max(width, column_number)
            if equal_rows >= MAX_EQUAL_ROWS:
                raise InputError(f"it has {MAX_EQUAL_ROWS:,} or more equal rows in a run, which is the limit.")
    if height * width > MAX_ODS_CELLS:
        raise InputError(
            f"its cells reach row {height:,} and column {width:,}, and the limit is {MAX_ODS_CELLS:,} cells. "
            "Delete any stray cell, or save it as xlsx or CSV."
        )


def _repeats(element: ElementTree.Element) -> int:
    return max([1, *(int(count) for name, count in element.items() if name.endswith("-repeated"))])
