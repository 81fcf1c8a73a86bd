"""Copies of images in folders named after labels. Nothing is overwritten, and nothing lands outside the root."""

import filecmp
import re
import shutil
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

from handful.files import replacing

FORBIDDEN = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^\.|[. ]$')  # on some file system, or hidden by it
WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
MOST_BYTES = 200


def folder_names(labels: Iterable[Any], reserved: Iterable[str] = ()) -> dict[Any, str]:
    """A distinct folder name for each label: the label itself wherever every file system allows that."""
    taken, names = {name.casefold() for name in reserved}, {}
    for label in sorted(labels, key=lambda label: (bool(FORBIDDEN.search(str(label))), str(label))):
        short = str(label).encode(errors="replace")[:MOST_BYTES].decode(errors="ignore")
        safe = FORBIDDEN.sub("_", short) or "_"
        safe = f"_{safe}" if WINDOWS_DEVICE.fullmatch(safe) else safe
        candidates = (safe if number == 1 else f"{safe} ({number})" for number in count(1))
        names[label] = next(name for name in candidates if name.casefold() not in taken)
        taken.add(names[label].casefold())
    return names


def copy_into(file: Path, folder: Path) -> Path:
    """Copy under the same name, or a numbered one if another image has it. The same image is not copied twice."""
    target = folder / file.name
    for number in count(2):
        if not target.exists():
            with replacing(target) as partial:
                shutil.copyfile(file, partial)
            break
        if filecmp.cmp(file, target, shallow=False):
            break
        target = folder / f"{file.stem} ({number}){file.suffix}"
    return target
