"""How long jobs report progress without knowing who is watching."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Called with what is being done, how many are done, and the total if it is known."""


def silent(task: str, done: int, total: int | None) -> None:
    """The `Progress` that shows nothing."""
