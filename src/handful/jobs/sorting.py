"""Copies classified images into folders by answer."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from handful.errors import InputError
from handful.report.copying import copy_into, folder_names

UNKNOWN_FOLDER = "_unknown"
NUMBERING = re.compile(r"( \(\d+\))+$")  # what `copy_into` adds to a name that is taken


def sorted_into(root: Path, rows: Iterable[dict[str, Any]], classes: list[Any]) -> Iterator[dict[str, Any]]:
    """Pass the rows on, copying each readable image as it goes by. No image comes to lie under two answers."""
    folders = folder_names(classes, reserved=[UNKNOWN_FOLDER])
    earlier = defaultdict(list)
    for copy in root.glob("*/**/*"):
        if copy.is_file():
            earlier[_identity(copy)].append(copy)
    for row in rows:
        if row["status"] != "error":
            file, answer = Path(row["path"]), folders[row["label"]] if row["status"] == "known" else UNKNOWN_FOLDER
            for copy in earlier.get(_identity(file), []):
                if copy.relative_to(root).parts[0] != answer and filecmp.cmp(file, copy, shallow=False):
                    raise InputError(
                        f"{file} belongs in {answer} now, but lies at {copy} already: sort into a new folder."
                    )
            copy_into(file, root / answer / (f"group-{row['group']}" if row.get("group") else ""))
        yield row


def _identity(file: Path) -> tuple[str, int]:
    """Equal for a file and its copy, and for few others."""
    return NUMBERING.sub("", file.stem), file.stat().st_size
