"""What `handful predict --watch` does in place of one pass over its files."""

from __future__ import annotations

import io
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import typer

from handful.cli.options import Format, chosen_format
from handful.cli.output import needs_mark, note, write_text
from handful.errors import InputError
from handful.files import is_stream

Row = dict[str, Any]
SORTED_LEDGER = ".handful.watched"


def check_watchable(paths: list[Path], format: Format | None, output: Path | None, needs_an_end: bool) -> None:
    if needs_an_end or Path("-") in paths:
        raise typer.BadParameter("--watch takes folders, and does not go with --counts, --group-unknown or --ray")
    if chosen_format(format, output) not in (Format.CSV, Format.TSV, Format.JSONL, None if output else Format.TABLE):
        raise typer.BadParameter("--watch appends to its list, which must therefore be CSV, TSV or JSON Lines")
    for path in paths:
        if not path.is_dir():
            raise InputError(f"There is no folder to watch at {path}: check the path.")


def watched_rows(
    folders: list[Path],
    answer: Callable[[Iterator[Path]], Iterable[Row]],
    deliver: Callable[[Iterable[Row]], Iterable[Row]],
    records: Callable[[Row], list[Row]],
    columns: Sequence[str],
    format: Format | None,
    output: Path | None,
    sort_into: Path | None,
) -> Iterator[Row]:
    """Each row, once it is in the list, until Ctrl+C."""
    from handful.jobs.ledger import GrowingList, ledger_path, opened_ledger
    from handful.jobs.watching import Watcher

    format = chosen_format(format, output)

    def render(rows: list[Row], header: bool = False) -> bytes:
        write_text(
            text := io.StringIO(newline=""), columns, [one for row in rows for one in records(row)], format, header
        )
        return text.getvalue().encode(errors="surrogateescape")

    header = (BOM_UTF8 if output and needs_mark(format) else b"") + render([], header=True)
    kept_at = ledger_path(output) if output and not is_stream(output) else sort_into and sort_into / SORTED_LEDGER
    with suppress(KeyboardInterrupt), opened_ledger(kept_at, GrowingList(output, columns, header, render)) as ledger:
        note(f"Watching {', '.join(map(str, folders))}. Ctrl+C stops.")
        if len(ledger):
            note(f"The files that were answered before ({len(ledger):,}, listed in {kept_at}) get no second row.")
        yield from Watcher(folders, ledger, answer, deliver, note).run()
