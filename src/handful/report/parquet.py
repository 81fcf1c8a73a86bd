"""Rows as Parquet, a group at a time."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from handful.errors import require_extra
from handful.report.listing import Row, rounded

GROUP_ROWS = 5_000
NUMBERS = {"confidence": "float64", "unknown_score": "float64", "group": "int64"}
NUMBERS |= dict.fromkeys(["defect_score", "x", "y", "probability", "moment", "novelty"], "float64")
"""The types of columns that may be empty throughout the first group. Any other such column is text."""


def write_parquet(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    require_extra("parquet", "pyarrow")
    import pyarrow as arrow
    from pyarrow.parquet import ParquetWriter

    remaining = ({name: _storable(name, value) for name, value in rounded(row, columns).items()} for row in rows)
    group = list(islice(remaining, GROUP_ROWS))
    kinds = {name: arrow.array([row[name] for row in group]).type for name in columns}
    schema = arrow.schema({n: _usual_type(n) if arrow.types.is_null(k) else k for n, k in kinds.items()})
    with ParquetWriter(path, schema) as writer:
        while group:
            writer.write_table(arrow.Table.from_pylist(group, schema))
            group = list(islice(remaining, GROUP_ROWS))


def _usual_type(column: str) -> str:
    return NUMBERS.get("probability" if column.startswith("probability_") else column, "string")


def _storable(column: str, value: Any) -> Any:
    """Labels are always text, and Parquet's text is UTF-8, so other bytes of a file name are spelled out."""
    if value is not None and (isinstance(value, str) or column in ("label", "closest", "suggested_label")):
        return str(value).encode(errors="backslashreplace").decode()
    return value
