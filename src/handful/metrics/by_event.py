"""A model's answers on labelled files, reduced to one answer and one label an event."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from handful.features.samples import Sample
from handful.metrics.testing import TestRun
from handful.model.events import as_decided, empty_class, find_events, joined, row_to_fold, taken_of


def by_event(run: TestRun, columns: Mapping[str, Sequence[str]], gap: float) -> tuple[TestRun, list[int]]:
    """The run with a row for each event, and the row of the file that decided each.

    An event's label is that of its files which are not empty. Files of two classes that came at one time are two
    events. `columns` are those of the source, if it is a table.
    """
    model, labels, empty = run.model, run.labels.tolist(), str(empty_class(run.model))
    files = [
        taken_of(Sample(answer.path or ""), {name: cells[row] for name, cells in columns.items()}, labels[row])
        for row, answer in enumerate(run.answers)
    ]
    deciding, labelled_as, answers = [], [], []
    for event in find_events(files, gap):
        for label in dict.fromkeys(labels[row] for row in event if labels[row] != empty) or [empty]:
            own = [row for row in event if labels[row] in (label, empty)]
            best = reduce(
                partial(joined, model), (row_to_fold(model, run.answers[row]) | {"index": row} for row in own)
            )
            deciding.append(best["index"])
            answers.append(as_decided(run.answers[best["index"]], best))
            labelled_as.append(next(row for row in event if labels[row] == label))
    images = replace(run.images[deciding], labels=run.images.labels[labelled_as])
    note = f"The figures count {len(deciding):,} events, which the {len(files):,} files form."
    events = replace(run, images=images, answers=answers, notes=[*run.notes, note])
    vars(events)["groups"] = run.groups[np.array(deciding)]  # Among fewer images, other groups would be found.
    return events, deciding
