"""Copies classified images into folders by answer."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from handful.report.copying import copy_into, folder_names

UNKNOWN_FOLDER = "_unknown"


def sorted_into(root: Path, rows: Iterable[dict[str, Any]], classes: list[Any]) -> Iterator[dict[str, Any]]:
    """Pass the rows on, copying each readable image as it goes by."""
    folders = folder_names(classes, reserved=[UNKNOWN_FOLDER])
    for row in rows:
        if row["status"] == "known":
            copy_into(Path(row["path"]), root / folders[row["label"]])
        elif row["status"] == "unknown":
            copy_into(Path(row["path"]), root / UNKNOWN_FOLDER / (f"group-{row['group']}" if "group" in row else ""))
        yield row
