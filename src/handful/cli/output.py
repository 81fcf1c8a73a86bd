"""Results go to standard output or a file; progress and notes go to standard error."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import typer

from handful.cli.options import FOREIGN_ENDINGS, FORMAT_ENDINGS, Format, chosen_format
from handful.errors import InputError
from handful.files import ON_WINDOWS, check_writable, is_stream, replacing
from handful.progress import Progress

TABLE_PAGE = 200  # rows that are measured together
LOG_EVERY = 15  # seconds between progress lines, where there is no terminal
CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Users' text with what a terminal would obey, such as escape codes, spelled out."""
    return CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(line: str = "") -> None:
    """A line of the result."""
    typer.echo(printable(line))


def note(line: str) -> None:
    typer.echo(printable(line), err=True)


def check_targets(targets: Iterable[Path | None], inputs: Iterable[Path | None] = (), room: int = 0) -> None:
    """Before any work is done, refuse a file that cannot be written, or that is an input or another of the outputs.

    Args:
        room: How many bytes must be free for each.
    """
    taken = {path.resolve() for path in inputs if path}
    for target in filter(None, targets):
        check_writable(target, room)
        if target.resolve() in taken:
            raise InputError(f"{target} is already used by this command: give another file to write.")
        taken.add(target.resolve())


def check_kind(target: Path | None, kind: str, ending: str = ".handful") -> None:
    """Refuse to write a model over what is plainly something else, such as a photo or a table of labels."""
    others = {*FOREIGN_ENDINGS, *FORMAT_ENDINGS} - {ending}
    if not (target and target.suffix.lower() in others and target.is_file()):
        return
    with target.open("rb") as file:
        start = file.read(9)
    is_model = ending == ".handful" and start[4:] == b"\0\0\0\0{"  # safetensors: the header's length, then its JSON
    if start and not is_model:
        raise InputError(f"{target} exists, and is not {kind}: give another file, such as one that ends in {ending}.")


def write_rows(
    columns: Sequence[str], rows: Iterable[Mapping[str, Any]], format: Format | None = None, output: Path | None = None
) -> None:
    """List rows as they come, in constant memory unless it is as a workbook. A file appears only when it is whole."""
    from handful.report.parquet import write_parquet
    from handful.report.workbook import write_workbook

    format = chosen_format(format, output)
    if output and format in (Format.PARQUET, Format.XLSX):
        with replacing(output) as partial:
            (write_parquet if format is Format.PARQUET else write_workbook)(partial, columns, rows)
        return
    if output is None:
        write_text(sys.stdout, columns, rows, format)
        return
    encoding = "utf-8-sig" if needs_mark(format) else "utf-8"
    with (
        replacing(output) as partial,
        partial.open(
            "a" if is_stream(output) else "w", encoding=encoding, errors="surrogateescape", newline=""
        ) as file,
    ):
        write_text(file, columns, rows, format)


def needs_mark(format: Format) -> bool:
    """Without a byte order mark, Excel reads a table in the machine's old code page. Elsewhere, programs trip on it."""
    return ON_WINDOWS and format in (Format.CSV, Format.TSV)


def write_text(
    stream: TextIO, columns: Sequence[str], rows: Iterable[Mapping[str, Any]], format: Format, header: bool = True
) -> None:
    """In one of the formats that are text. Without the `header`, the rows go on from earlier ones."""
    from handful.report.listing import write_csv, write_json, write_json_lines

    if format is Format.TABLE:
        _write_table(stream, columns, rows, header)
    elif format in (Format.CSV, Format.TSV):
        write_csv(stream, columns, rows, header, delimiter="," if format is Format.CSV else "\t")
    else:
        (write_json if format is Format.JSON else write_json_lines)(stream, columns, rows)


def _write_table(stream: TextIO, columns: Sequence[str], rows: Iterable[Mapping[str, Any]], header: bool) -> None:
    """Aligned columns that never cut a path short."""
    from rich.cells import cell_len

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{min(max(value, 0.001), 0.999) if 0 < value < 1 else value:.3f}"  # no share rounds to all or none
        return "" if value is None else printable(str(value))

    remaining, widths = iter(rows), list(map(cell_len, columns))
    page = [list(columns)] if header else []
    while page := page + [[cell(row[name]) for name in columns] for row in islice(remaining, TABLE_PAGE)]:
        widths = [
            max(width, *map(cell_len, cells)) for width, cells in zip(widths, zip(*page, strict=True), strict=True)
        ]
        for cells in page:
            padded = (text + " " * (width - cell_len(text)) for text, width in zip(cells, widths, strict=True))
            stream.write("  ".join(padded).rstrip() + "\n")
        page = []


@contextmanager
def progress_bars(hidden: bool = False) -> Iterator[Progress]:
    """Bars on a terminal; elsewhere a line now and then."""
    if hidden or not sys.stderr.isatty():
        yield _progress_lines()
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.MofNCompleteColumn()
    with bars.Progress(
        *columns, bars.TimeRemainingColumn(), console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as display:
        tasks: dict[str, bars.TaskID] = {}

        def show(task: str, done: int, total: int | None) -> None:
            if task not in tasks:
                tasks[task] = display.add_task(task, total=total)
            display.update(tasks[task], completed=done)

        yield show


def _progress_lines() -> Progress:
    last = time.monotonic()

    def show(task: str, done: int, total: int | None) -> None:
        nonlocal last
        if time.monotonic() - last > LOG_EVERY:
            last = time.monotonic()
            note(f"{task}: {done:,}" + (f" of {total:,}" if total else ""))

    return show
