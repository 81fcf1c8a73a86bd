"""The verdict on every example."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial
from html import escape
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from handful.errors import MissingExtraError
from handful.images.scales import Reading
from handful.images.thumbnails import thumbnail_address

if TYPE_CHECKING:
    from handful.heads import Fit
    from handful.model.groups import Merged
    from handful.model.table import ExampleTable

COLUMNS = ("path", "label", "verdict", "suggested_label", "suspicion")
SHOWN = 30
THUMBNAIL_SIDE = 72


class Verdict(StrEnum):
    OK = "ok"
    MISLABELLED = "mislabelled"
    OUTLIER = "outlier"
    DUPLICATE = "duplicate"
    UNCHECKED = "unchecked"
    UNREADABLE = "unreadable"


TRUSTED = (Verdict.OK, Verdict.UNCHECKED)


@dataclass(frozen=True, repr=False, eq=False)
class Audit:
    """Arrays in the order of the examples. It prints as a table, the most suspect first.

    Attributes:
        path: The example's name, or "" if it was given in memory.
        label: The label that it was given.
        verdict: "ok", "mislabelled", "outlier", "duplicate", "unchecked" or "unreadable".
        suggested_label: Where the verdict is "mislabelled", the class that it seems to show; otherwise None.
        suspicion: From 0 to 1, growing with doubt that it shows its label. 1 if it is unreadable.
        copy_of: The index of an example that it is a copy of, or -1. One with another label, if there is one.
        group: Numbers from 0 that are equal for copies and for shots of one object; -1 if it is unreadable.
        details: The task's further columns by name, such as `x` and `y` of an inspected part's worst spot. They
            hold NaN where there is no value.

    Example:
        >>> audit = model.audit_
        >>> for path, label in zip(audit.path[audit.suspect], audit.suggested_label[audit.suspect]):
        ...     print(path, "looks like", label or "none of the classes")
    """

    path: np.ndarray
    label: np.ndarray
    verdict: np.ndarray
    suggested_label: np.ndarray
    suspicion: np.ndarray
    copy_of: np.ndarray
    group: np.ndarray
    _thumbnail: Callable[[int], str] | None = None
    details: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.verdict)

    @property
    def suspect(self) -> np.ndarray:
        """True where the verdict is "mislabelled" or "outlier"."""
        return np.isin(self.verdict, [Verdict.MISLABELLED, Verdict.OUTLIER])

    @property
    def conflict(self) -> np.ndarray:
        """True where a copy of the example has another label."""
        return (self.copy_of >= 0) & (self.label[self.copy_of] != self.label)

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of `handful audit`."""
        return (*COLUMNS, *self.details)

    def rows(self) -> list[dict[str, Any]]:
        """One dictionary an example, with the columns of `handful audit`."""
        columns = [getattr(self, column).tolist() for column in COLUMNS]
        columns += [np.ma.masked_invalid(values).tolist() for values in self.details.values()]  # NaN becomes None.
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*columns, strict=True)]

    def to_frame(self) -> Any:
        """A pandas DataFrame of `rows()`, with the column `group` too."""
        if find_spec("pandas") is None:
            raise MissingExtraError("This needs pandas: run pip install pandas, or use rows().")
        import pandas

        return pandas.DataFrame(self.rows()).assign(group=self.group)

    def _shown(self) -> dict[int, tuple[str, ...]]:
        """The cells of the most suspect examples, by index."""
        shown: dict[int, tuple[str, ...]] = {}
        for i in np.argsort(-self.suspicion, kind="stable")[:SHOWN].tolist():
            suggested = "" if self.suggested_label[i] is None else str(self.suggested_label[i])
            shown[i] = (
                self.path[i] or f"#{i}",
                str(self.label[i]),
                self.verdict[i],
                suggested,
                f"{self.suspicion[i]:.2f}",
            )
        return shown

    def __repr__(self) -> str:
        lines = [COLUMNS, *self._shown().values()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        return "\n".join(table + [f"... and {len(self) - SHOWN} more"] * (len(self) > SHOWN))

    def _repr_html_(self) -> str:
        """For a notebook: the same table, with thumbnails where the files are at hand."""
        rows = ["<th></th>" + "".join(f"<th>{column}</th>" for column in COLUMNS)]
        for index, cells in self._shown().items():
            address = self._thumbnail(index) if self._thumbnail else ""
            picture = f'<img src="{address}" alt="">' if address else ""
            rows.append(f"<td>{picture}</td>" + "".join(f"<td>{escape(cell)}</td>" for cell in cells))
        more = f"<p>And {len(self) - SHOWN} more.</p>" if len(self) > SHOWN else ""
        page = "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>" + more
        return page.encode(errors="backslashreplace").decode()


def _thumbnail(paths: np.ndarray, reading: Reading | None, index: int) -> str:
    return thumbnail_address(paths[index], THUMBNAIL_SIDE, reading)


def audit_of(given: ExampleTable, merged: Merged, fit: Fit, reading: Reading | None) -> Audit:
    """Spread the head's findings over the user's examples, copies and unreadable ones included."""
    row, readable = merged.row, given.readable
    labels, believed = merged.examples.labels[row], fit.believed[row]
    copy_of = _copies(np.where(readable, merged.examples.duplicate_group[row], -1), labels)
    mislabelled = readable & (believed >= 0) & (believed != labels)
    verdicts = {
        Verdict.UNREADABLE: ~readable,
        Verdict.MISLABELLED: mislabelled,
        Verdict.OUTLIER: believed < 0,
        Verdict.DUPLICATE: copy_of >= 0,
        Verdict.UNCHECKED: ~fit.checked[row] & ~merged.examples.confirmed[row],
    }
    verdict = np.select(list(verdicts.values()), list(verdicts), Verdict.OK)
    # The right side of a conflict needs no attention once the head or the user has found the wrong one.
    settled = (verdict == Verdict.DUPLICATE) & (labels[copy_of] != labels) & (believed[copy_of] != labels[copy_of])
    _, first = np.unique(row, return_index=True)
    verdict[settled & np.isin(np.arange(len(row)), first)] = Verdict.OK
    suggested = merged.classes.astype(object)[believed]
    suggested[~mislabelled] = None
    suspicion, group = (
        np.where(readable, fit.suspicion[row], 1.0),
        np.where(readable, merged.examples.group_ids[row], -1),
    )
    pictures = partial(_thumbnail, given.paths, reading)
    details = {name: np.where(readable, values[row], np.nan) for name, values in fit.details.items()}
    return Audit(given.names, given.labels, verdict, suggested, suspicion, copy_of, group, pictures, details)


def _copies(group: np.ndarray, labels: np.ndarray) -> np.ndarray:
    copy_of = np.full(len(group), -1)
    for number in np.flatnonzero(np.bincount(group[group >= 0]) > 1):
        members = np.flatnonzero(group == number)
        others = members[labels[members] != labels[members[0]]]
        copy_of[members[1:]] = members[0]
        if len(others):
            copy_of[np.setdiff1d(members, others)] = others[0]
    return copy_of
