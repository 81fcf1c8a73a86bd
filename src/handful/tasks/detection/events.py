"""A detector's answer for a clip or an event: of each class, the objects of the frame that shows the most."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

Row = dict[str, Any]

OF_ONE_OBJECT = ("x0", "y0", "x1", "y1")


def with_most_objects(first: Row, second: Row) -> Row:
    """One animal shows in many frames, so counts are never added. Each object keeps its frame's `moment` and size."""
    earlier, later = _by_label(first), _by_label(second)
    most = (max(earlier[label], later[label], key=_weight) for label in {**earlier, **later})
    objects = sorted((found for same in most for found in same), key=lambda found: -found["object_score"])
    return max(first, second, key=lambda row: _weight(row["objects"])) | {"objects": objects}


def _by_label(row: Row) -> dict[Any, list[Row]]:
    """Only an event spans several files, and it alone has `taken`."""
    frame = {name: row.get(name) for name in ("moment", "size", *["path"] * ("taken" in row))}
    by_label = defaultdict(list)
    for found in row["objects"]:
        by_label[found["label"]].append(frame | found)
    return by_label


def _weight(objects: list[Row]) -> tuple[int, float]:
    return len(objects), sum(found["object_score"] for found in objects)


def count_columns(columns: Sequence[str]) -> list[str]:
    return [*(name for name in columns if name not in OF_ONE_OBJECT), "count"]


def count_records(event: Row) -> list[Row]:
    """For each class, its surest object with the `count`. An event without objects has one record."""
    counted = [event | same[0] | {"count": len(same)} for same in _by_label(event).values()]
    return counted or [event | {"count": None if event["error"] else 0}]
