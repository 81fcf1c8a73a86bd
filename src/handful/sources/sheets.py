"""The one form into which every kind of table is read: numbered rows of text."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

HEADER_ROWS = 50  # how far down the header may be
TOP_ROWS = 1_000  # how many rows are looked at to tell what each column holds
MAX_COLUMNS = 5_000  # one for each class of the largest model, and room to spare

Row = tuple[int, list[str]]  # its number as a spreadsheet shows it, and its cells


class Sheet(NamedTuple):
    """One way to see a file as rows: a workbook's sheet, a text split at one delimiter, or a list of records.

    Attributes:
        name: The sheet's name, if it has one.
        top: Its first rows.
        below: Yields the rows after the one with a given number.
        delimited: Whether it was split from text, where a stray delimiter can shift the cells of a row.
        answers: The headers of the columns that annotators filled in, where the file tells them from imported ones.
    """

    name: str
    top: list[Row]
    below: Callable[[int], Iterator[Row]]
    delimited: bool = False
    answers: frozenset[str] = frozenset()


def sheet_of(rows: Callable[[], Iterator[Row]], name: str = "", delimited: bool = False) -> Sheet:
    """A sheet from a function that yields all of its rows."""
    return Sheet(name, list(islice(rows(), TOP_ROWS)), lambda last: (row for row in rows() if row[0] > last), delimited)


def filled(cells: list[str]) -> list[str]:
    """The cells that are not blank."""
    return [cell for cell in cells if cell.strip()]


def used_width(cells: list[str]) -> int:
    """The number of cells up to the last that is not blank. Spreadsheets can save thousands of blank ones."""
    return next((len(cells) - index for index, cell in enumerate(reversed(cells)) if cell.strip()), 0)
