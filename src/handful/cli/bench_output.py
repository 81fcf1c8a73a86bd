"""Where and in what form `handful bench` writes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from handful.cli import options
from handful.cli.output import check_targets, say, write_rows
from handful.errors import InputError
from handful.files import write_whole

if TYPE_CHECKING:
    from handful.research.benchmark.running import Report


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"
    MARKDOWN = "markdown"
    LATEX = "latex"


ENDINGS = {".txt": Format.TABLE, ".json": Format.JSON, ".md": Format.MARKDOWN, ".tex": Format.LATEX}
HEADINGS = {Format.TABLE: "{}", Format.MARKDOWN: "## {}", Format.LATEX: "% {}"}
PLACEHOLDER = "{suite}"


class Results:
    """One file for each suite, written as it ends, if `output` holds `{suite}`; otherwise everything at the end."""

    def __init__(self, format: Format | None, output: Path | None, suites: Sequence[str]) -> None:
        ending = output.suffix.lower() if output else ""
        if not format and ending in {*options.FOREIGN_ENDINGS, *options.FORMAT_ENDINGS} - {".csv", *ENDINGS}:
            raise InputError(f"Results cannot be written as {ending}: end the name in .csv, {', '.join(ENDINGS)}.")
        self._format = format or (ENDINGS.get(ending, Format.CSV) if output else Format.TABLE)
        apart = PLACEHOLDER in str(output) and all(suites)
        self._output = output
        self._files = {name: Path(str(output).replace(PLACEHOLDER, name)) for name in suites if apart}
        check_targets(self._files.values() or [output])

    def write_suite(self, name: str, report: Report) -> None:
        if self._files:
            self._write([report], self._files[name])

    def write_all(self, reports: Mapping[str, Report]) -> None:
        if not self._files:
            self._write([report for report in reports.values() if report.rows], self._output)

    def _write(self, reports: Sequence[Report], output: Path | None) -> None:
        from handful.research.benchmark import COLUMNS
        from handful.research.benchmark.results import SEED_COLUMNS

        if self._format in (Format.CSV, Format.JSON):
            rows = {tuple(row.values()): row for report in reports for row in report.rows}  # suites may overlap
            repeated = any(SEED_COLUMNS[0] in row for row in rows.values())
            write_rows(COLUMNS + SEED_COLUMNS * repeated, rows.values(), options.Format(self._format), output)
            return
        style, heading = "text" if self._format == Format.TABLE else self._format, HEADINGS[self._format] + "\n\n"
        text = "\n".join(
            heading.format(each.suite.description) * (len(reports) > 1) + each.text(style) for each in reports
        )
        if output:
            write_whole(output, text)
        else:
            for line in text.splitlines():
                say(line)
