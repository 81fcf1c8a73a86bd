"""Rows as CSV, TSV, JSON or JSON Lines, written as they come."""

import csv
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

from handful.sources import spreadsheet_text

Row = Mapping[str, Any]
DIGITS = 6
NEGLIGIBLE = 0.4 / 10**DIGITS  # Most probabilities of many classes are smaller, and `round` is slow.


def rounded(row: Row, columns: Sequence[str]) -> dict[str, Any]:
    cells = {name: row[name] for name in columns}
    for name, cell in cells.items():
        if isinstance(cell, float):
            cells[name] = 0.0 if 0 < cell < NEGLIGIBLE else round(cell, DIGITS)
    return cells


def json_text(value: Any) -> str:
    """JSON with readable letters. A file name that is not UTF-8 is escaped, so that the text stays valid."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[\ud800-\udfff]", lambda found: f"\\u{ord(found[0]):04x}", text)


def write_csv(
    stream: TextIO, columns: Sequence[str], rows: Iterable[Row], header: bool = True, delimiter: str = ","
) -> None:
    writer = csv.writer(stream, delimiter=delimiter)
    if header:
        writer.writerow(columns)
    for row in rows:
        writer.writerow(spreadsheet_text(c) if isinstance(c, str) else c for c in rounded(row, columns).values())


def write_json(stream: TextIO, columns: Sequence[str], rows: Iterable[Row]) -> None:
    stream.write("[")
    for index, row in enumerate(rows):
        stream.write((",\n " if index else "\n ") + json_text(rounded(row, columns)))
    stream.write("\n]\n")


def write_json_lines(stream: TextIO, columns: Sequence[str], rows: Iterable[Row]) -> None:
    for row in rows:
        stream.write(json_text(rounded(row, columns)) + "\n")
