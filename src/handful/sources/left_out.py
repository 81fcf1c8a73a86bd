"""The account of the files that a reader passes over, so that none goes missing without a word."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

MOST_NAMED = 5
LONGEST_NAME = 80

# Each reason completes the sentence "Left out ...".
CLIPS = "video clips, which cannot be used here"
LIVE_PHOTOS = "video clips that belong to a photo of the same name"
PLACEHOLDERS = "iCloud placeholders, whose files are not on this machine until you download them"
NOT_IMAGES = "files that are not images in a supported format"


@dataclass
class LeftOut:
    """The names of the files that were passed over, by the reason for it."""

    by_reason: dict[str, list[str]] = field(default_factory=dict)

    def add(self, reason: str, *names: str) -> None:
        if names:
            self.by_reason.setdefault(reason, []).extend(names)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        """Each name with its reason."""
        return ((name, reason) for reason, names in self.by_reason.items() for name in names)

    def __len__(self) -> int:
        return sum(map(len, self.by_reason.values()))

    def notes(self, command: str = "fit") -> list[str]:
        """A sentence for each reason, which names the first files and counts the rest. `command` read the files."""
        whole_list = f" handful files{f' --for {command}' * (command != 'fit')} lists them all."
        return [
            f"Left out {reason}: {listing(list(map(_end_of, names)))}.{whole_list * (len(names) > MOST_NAMED)}"
            for reason, names in self.by_reason.items()
        ]


def _end_of(path: str) -> str:
    """The end of a long path says which file it is."""
    return path if len(path) <= LONGEST_NAME else f"...{path[3 - LONGEST_NAME :]}"


def listing(names: Sequence[str], most: int = MOST_NAMED) -> str:
    """The first few names, quoted, for a note or a message."""
    shown = ", ".join(repr(name[:LONGEST_NAME]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
