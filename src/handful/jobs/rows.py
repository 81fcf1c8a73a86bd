"""Files to the rows of `handful predict`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from handful.features.samples import Features, Sample
from handful.metrics.likeness import group_alike
from handful.model.model import Model


def answer_rows(
    model: Model, paths: Iterable[Path], group_unknown: bool = False, detailed: bool = False
) -> Iterator[dict[str, Any]]:
    """Rows in order. Grouping adds the column `group`, counted from 1, and must see all files before its first row."""
    if not group_unknown:
        yield from (model.row(prediction, detailed) for prediction in model.classify(paths))
        return
    rows, unknown, vectors = [], [], []
    for features in model.featurizer.features_of_all(paths):
        rows.append(model.row(model.predict(features), detailed) | {"group": None})
        if rows[-1]["status"] == "unknown" and features.vector is not None:
            unknown.append(rows[-1])
            vectors.append(features.vector)
    for row, group in zip(unknown, group_alike(model, np.array(vectors)).tolist(), strict=True):
        row["group"] = group + 1
    yield from rows


def error_row(model: Model, path: str, cause: str, detailed: bool = False) -> dict[str, Any]:
    """The row of a file that could not be answered."""
    return model.row(model.predict(Features(Sample(path), "", error=cause)), detailed)
