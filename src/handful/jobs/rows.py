"""Files to the rows of `handful predict`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from handful.metrics.likeness import group_alike
from handful.model.embedding import Embedded, embed_images
from handful.model.model import Model


def answer_rows(
    model: Model, paths: Iterable[Path], group_unknown: bool = False, with_probabilities: bool = False
) -> Iterator[dict[str, Any]]:
    """Rows in order. Grouping adds the column `group`, counted from 1, and must see all files before its first row."""
    if not group_unknown:
        yield from (model.row(embedded, with_probabilities) for embedded in embed_images(model.setup, paths))
        return
    rows, unknown, vectors = [], [], []
    for embedded in embed_images(model.setup, paths):
        rows.append(model.row(embedded, with_probabilities) | {"group": None})
        if rows[-1]["status"] == "unknown":
            unknown.append(rows[-1])
            vectors.append(embedded.vector)
    for row, group in zip(unknown, group_alike(model, np.array(vectors)).tolist(), strict=True):
        row["group"] = group + 1
    yield from rows


def error_row(model: Model, path: str, cause: str, with_probabilities: bool = False) -> dict[str, Any]:
    """The row of a file that could not be answered."""
    return model.row(Embedded(path, "", None, cause), with_probabilities)
