"""Writes docs/commands.md from the commands' own help. Run it after changing a flag."""

import re
from pathlib import Path
from typing import Any

import typer

from handful.cli.app import app

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
TYPE_NOTE = re.compile(r" <(path|str|list\[\w+\])>")  # which Typer puts after an argument's name
INTRODUCTION = """\
# Commands

<!-- Written by scripts/command_reference.py -->

- Results go to standard output, as UTF-8; progress and notes go to standard error. `--debug` shows a traceback.
- The exit status is 0 when the job ran, even if some files were unreadable; 1 when it could not; 2 for a wrong call;
  and 130 after Ctrl+C or SIGTERM, which both remove temporary and partial files.
- Without `--format`, the ending of `-o` decides: `.csv`, `.tsv`, `.xlsx`, `.json`, `.jsonl`, `.parquet`, or `.txt`
  for a table. The ending of another format, such as `.xls`, is refused, and an unknown one is CSV. A workbook holds
  1,048,575 rows at most.
- Outputs are checked before the work starts. A file is written whole or not at all, and one that is replaced keeps
  its permissions. Your images are never changed, moved or deleted.
"""


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def section(name: str, command: Any) -> str:
    context = typer.Context(command, info_name=name)
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    rows = [(f"handful {name}", command.help), *records]
    header, *lines = (f"| `{cell(TYPE_NOTE.sub('', usage))}` | {cell(meaning)} |" for usage, meaning in rows)
    return "\n".join([f"## {name}", "", header, "|---|---|", *lines, ""])


def reference() -> str:
    commands = typer.main.get_command(app).commands
    return "\n".join([INTRODUCTION, *(section(name, command) for name, command in commands.items())])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
