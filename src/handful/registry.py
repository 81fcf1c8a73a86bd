"""Look-up by name, open to other packages through entry points."""

from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Generic, TypeVar

from handful.errors import InputError

T = TypeVar("T")


class Registry(Generic[T]):
    """Things of one kind, each imported only when it is asked for.

    Args:
        kind: A singular noun for messages, such as "head".
        group: The entry-point group through which other packages add theirs.
        built_in: Name to "module:attribute".
    """

    def __init__(self, kind: str, group: str, built_in: dict[str, str]) -> None:
        self.kind = kind
        self._group = group
        self._built_in = built_in

    def _targets(self) -> dict[str, str]:
        return {point.name: point.value for point in entry_points(group=self._group)} | self._built_in

    def names(self) -> list[str]:
        return sorted(self._targets())

    def __contains__(self, name: object) -> bool:
        return name in self._built_in or name in self._targets()

    def get(self, name: str) -> T:
        target = self._built_in.get(name) or self._targets().get(name)
        if target is None:
            raise InputError(f"There is no {self.kind} named {name!r}: choose from {', '.join(self.names())}.")
        found: T = resolve_name(target)
        return found
