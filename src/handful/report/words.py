"""Numbers and lists as they stand in a sentence."""

from collections.abc import Sequence
from typing import Any

from handful.metrics.tally import Share

MOST_NAMED = 5
MOST_DECIMALS = 6


def counted(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def percent(share: float) -> str:
    """A whole percentage, with decimals only where it would otherwise round to all or to none."""
    for decimals in range(MOST_DECIMALS):
        if share in (0, 1) or 0 < round(100 * share, decimals) < 100:
            break
    return f"{share:.{decimals}%}"


def roughly(share: float) -> str:
    """A whole percentage for a forecast, which is never exact. Only all is 100%."""
    return f"{min(round(100 * share), 99) if share < 1 else 100}%"


def with_interval(value: float, low: float, high: float) -> str:
    return f"{percent(value)} (95% interval {percent(low)} to {percent(high)})"


def share_text(share: Share) -> str:
    return "not measured" if share.value is None else with_interval(share.value, *share.interval)


def some_of(names: Sequence[Any]) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(map(str, names[:MOST_NAMED]))
    return shown if len(names) <= MOST_NAMED else f"{shown} and {len(names) - MOST_NAMED:,} more"
