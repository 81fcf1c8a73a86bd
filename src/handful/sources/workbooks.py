"""Read the sheets of an xlsx workbook, with each cell as the spreadsheet shows it."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from handful.errors import InputError
from handful.sources.scratch import check_unpacked
from handful.sources.sheets import Row, Sheet, sheet_of

MAX_ROWS = 2**20  # Excel's own limit

_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})"')

# openpyxl remarks on each feature that it would drop on saving, such as a list of allowed labels. We never save.
warnings.filterwarnings("ignore", category=UserWarning, module=r"openpyxl\.")


def xlsx_sheets(content: bytes) -> list[Sheet]:
    """The visible sheets."""
    import openpyxl

    try:
        unzipped(content)
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except InputError:
        raise
    except Exception as error:  # whatever the zip and XML readers raise
        raise InputError("it is not an xlsx workbook, or is damaged. Save it as xlsx or CSV.") from error
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    return [sheet_of(partial(_xlsx_rows, sheet), sheet.title) for sheet in visible]


def unzipped(content: bytes) -> zipfile.ZipFile:
    """A workbook's parts, if they are within the limits of an archive."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    check_unpacked(len(archive.infolist()), sum(part.file_size for part in archive.infolist()), len(content))
    return archive


def _xlsx_rows(sheet: Any) -> Iterator[Row]:
    """A cell that is merged down over several rows counts for each of them."""
    sheet.reset_dimensions()  # some programs state a wrong size, which would drop rows
    try:
        merges = _merges(sheet)
        running: dict[int, tuple[int, str]] = {}  # by column, the last row and the text of the merged cell
        for number, row in enumerate(islice(sheet.iter_rows(), MAX_ROWS), 1):
            cells = ["" if cell.data_type == "e" else _xlsx_text(cell) for cell in row]  # "e" is a failed formula
            running |= {column: (last, cells[column]) for column, last in merges.get(number, []) if column < len(cells)}
            running = {column: merged for column, merged in running.items() if merged[0] >= number}
            for column, (_, text) in running.items():
                cells += [""] * (column + 1 - len(cells))
                cells[column] = text
            yield number, cells
    except Exception as error:
        raise InputError(f"the sheet {sheet.title!r} is damaged.") from error


def _merges(sheet: Any) -> dict[int, list[tuple[int, int]]]:
    """By its first row, the column and last row of each merged range. openpyxl's streaming reader omits them."""
    from openpyxl.utils import column_index_from_string

    merges: dict[int, list[tuple[int, int]]] = {}
    with sheet._get_source() as xml:
        for letters, first, last in _MERGED.findall(xml.read()):
            merges.setdefault(int(first), []).append((column_index_from_string(letters.decode()) - 1, int(last)))
    return merges


def _xlsx_text(cell: Any) -> str:
    # openpyxl has undone the escape of "_" in shared texts, so `tile_x0100_y0200` is meant as it stands.
    text = value_text(cell.value).replace("_x000D_", "\r").replace("_x005F_", "_")
    is_padded = isinstance(cell.value, int | float) and re.fullmatch("0+", cell.number_format)
    return text.zfill(len(cell.number_format)) if is_padded and text.lstrip("-").isdigit() else text


def value_text(value: Any) -> str:
    """A number, date or truth value as a spreadsheet shows it."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)
