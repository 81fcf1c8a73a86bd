"""Files to the rows of `handful predict`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from handful.features.samples import Features, Sample
from handful.metrics.likeness import group_alike, words_for_groups
from handful.model.clips import answer_files
from handful.model.model import Model


def answer_rows(
    model: Model, paths: Iterable[Path], group_unknown: bool = False, detailed: bool = False, with_frames: bool = False
) -> Iterator[dict[str, Any]]:
    """Rows in order. Grouping adds the column `group`, counted from 1, and must see all files before its first row."""
    answers = answer_files(model, paths, detailed, with_frames)
    if not group_unknown:
        yield from (answer.row for answer in answers)
        return
    rows, unknown, vectors = [], [], []
    for answer in answers:
        rows.append(answer.row | dict.fromkeys(group_columns(model)))
        if rows[-1]["status"] == "unknown" and answer.features.vector is not None:
            unknown.append(rows[-1])
            vectors.append(answer.features.vector)
    groups = group_alike(model, np.array(vectors))
    guesses = words_for_groups(model, np.array(vectors), groups)
    for row, group in zip(unknown, groups.tolist(), strict=True):
        row.update(zip(group_columns(model), (group + 1, "; ".join(guesses[group])), strict=False))
    yield from rows


def group_columns(model: Model) -> list[str]:
    """What `--group-unknown` adds. A model with concepts also guesses what each group may be."""
    return ["group"] if model.pipeline.head.concept_space is None else ["group", "may_be"]


def error_row(model: Model, path: str, cause: str, detailed: bool = False) -> dict[str, Any]:
    """The row of a file that could not be answered."""
    return model.row(model.predict(Features(Sample(path), "", error=cause)), detailed)
