"""Rows as an Excel workbook."""

import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from handful.errors import InputError
from handful.report.listing import Row, rounded

MOST_ROWS = 1_048_575  # that a sheet holds below its header


def write_workbook(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """One sheet, in which text stays text even if it looks like a formula, a number or an address."""
    import xlsxwriter

    content = io.BytesIO()
    book = xlsxwriter.Workbook(content, {"in_memory": True, "nan_inf_to_errors": True})
    sheet = book.add_worksheet()
    sheet.freeze_panes(1, 0)
    for column, name in enumerate(columns):
        sheet.write_string(0, column, name)
    for number, row in enumerate(rows, 1):
        if number > MOST_ROWS:
            raise InputError(f"A workbook holds {MOST_ROWS:,} rows at most: write a .csv or .parquet file.")
        for column, value in enumerate(rounded(row, columns).values()):
            if isinstance(value, int | float):
                sheet.write(number, column, value)
            elif value is not None:  # a workbook is UTF-8, so other bytes of a file name are spelled out
                sheet.write_string(number, column, str(value).encode(errors="backslashreplace").decode())
    book.close()
    path.write_bytes(content.getvalue())
