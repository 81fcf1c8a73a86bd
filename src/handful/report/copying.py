"""Folders named after labels. Whatever a label says, its folder lies directly inside the root."""

import re
from collections.abc import Iterable
from itertools import count
from typing import Any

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
