"""What a model records about how it came to be, beside its options and its examples."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from handful.version import __version__

if TYPE_CHECKING:
    from handful.groups import Grouping
    from handful.heads import Examples


@dataclass(frozen=True)
class Provenance:
    """Plain values, which the model file stores as they are.

    Attributes:
        version: Of Handful; "" for a file that does not say.
        layout: What kind of source was read, such as "class folders".
        distinct_images: How many readable examples there are, if copies count once.
        things: How many different things they show.
        grouped_by_time: How many examples their capture time joined to another.
        grouped_by_looks: How many examples their looks joined to another.
        group_doubt: Why the groups that were found may be wrong, or "".
        name_trust: From 0 to 1, how far the class names were trusted, if they were offered.
        pile: What was found in the unlabelled images: the fields of `PileReport`, with the size of each cluster.
    """

    version: str = __version__
    layout: str = ""
    distinct_images: int = 0
    things: int = 0
    grouped_by_time: int = 0
    grouped_by_looks: int = 0
    group_doubt: str = ""
    name_trust: float | None = None
    pile: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, examples: Examples, grouping: Grouping) -> Provenance:
        return cls(
            distinct_images=len(set(examples.duplicate_group.tolist())),
            things=len(set(examples.things.tolist())),
            grouped_by_time=grouping.by_time,
            grouped_by_looks=grouping.by_looks,
            group_doubt=grouping.doubt,
        )

    @property
    def has_groups(self) -> bool:
        return self.things < self.distinct_images
