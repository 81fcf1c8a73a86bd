"""Carries a large model's held-out results over a small change of its examples.

Holding examples out takes most of a fit's time, and one example in hundreds hardly moves what it measures. So the
groups, the audit and the scorer are fitted afresh, and the limits, the stages and the estimate rest on earlier tests.
The changes are counted up from fit to fit, so that many small ones cannot drift further than one large one.
"""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from handful.heads.memo import Memo
from handful.model.model import Model
from handful.model.table import ExampleTable
from handful.version import __version__

FEWEST_EXAMPLES = 500  # A smaller model is quick to test afresh.
MOST_EDITED = 0.01  # of all examples
MOST_EDITED_OF_A_CLASS = 0.2  # so that the advice on a weak class follows when it gets more examples
MOST_REGROUPED = 0.02  # of the other examples, whose groups an edit may change


def memo_of(earlier: Model | None) -> Memo:
    """For the fit that follows. Another release's head may work otherwise."""
    return Memo(earlier.memo if earlier and earlier.provenance.version == __version__ else {})


def carried_over(earlier: Model | None, model: Model, distinct: np.ndarray) -> Model | None:
    """The model, calibrated by the earlier one's held-out results; or None if its examples must be tested afresh.

    Args:
        earlier: A calibrated model with the same options.
        distinct: As in `HeldOutAnswers`, for the new model's examples.
    """
    size = int(model.examples.readable.sum())
    if earlier is None or size <= FEWEST_EXAMPLES or earlier.classes.tolist() != model.classes.tolist():
        return None
    if earlier.provenance.version != __version__ or earlier.provenance.edited is None:  # Its head may differ.
        return None
    if _evidence(earlier) != _evidence(model):
        return None
    was = _rows_in(earlier.examples, model.examples)
    edited = earlier.provenance.edited + _edits_by_class(earlier, model)
    regrouped = earlier.provenance.regrouped + _regrouped(
        earlier.audit.group[was[was >= 0]], model.audit.group[was >= 0]
    )
    sizes = _count_by_class(model.examples.labels[model.examples.readable].tolist(), model)
    if edited.sum() > MOST_EDITED * size or (edited > MOST_EDITED_OF_A_CLASS * sizes).any():
        return None
    if regrouped > MOST_REGROUPED * size:
        return None
    answers = earlier.held_out_answers and earlier.held_out_answers.rearranged(was, distinct)
    staged_cost = earlier.provenance.staged_cost
    provenance = replace(model.provenance, edited=edited.tolist(), regrouped=regrouped, staged_cost=staged_cost)
    carried = replace(model, held_out_answers=answers, stages=earlier.stages, provenance=provenance)
    return carried.calibrated_by(earlier.held_out)


def _evidence(model: Model) -> tuple[Hashable, ...]:
    """What the head has learned from beside the examples, which sets the scale of its scores."""
    head = model.pipeline.head
    return head.against_backgrounds, bool(head.unlabelled), len(head.others)


def _contents(examples: ExampleTable) -> list[Hashable]:
    """What tells the examples apart. Vectors have no hash."""
    rows = zip(examples.hashes, examples.embeddings, examples.boxes, strict=True)
    return [(content_hash or vector.tobytes(), box) for content_hash, vector, box in rows]


def _rows_in(old: ExampleTable, new: ExampleTable) -> np.ndarray:
    """For each new example, the row of the same image among the old ones, or -1. Its label may have changed."""
    rows = {content: row for row, content in enumerate(_contents(old))}
    return np.array([rows.get(content, -1) for content in _contents(new)])


def _edits_by_class(earlier: Model, model: Model) -> np.ndarray:
    """(classes,) how many examples came, went, or are not as they were. A relabelled one counts in both classes."""

    def states(examples: ExampleTable) -> set[tuple[Hashable, ...]]:
        examples = examples[examples.readable]
        columns = examples.labels.tolist(), _contents(examples), examples.confirmed.tolist(), examples.labelled_by
        return set(zip(*columns, examples.sites, strict=True))

    differing = {state[:2] for state in states(earlier.examples) ^ states(model.examples)}
    return _count_by_class([label for label, _ in differing], model)


def _count_by_class(labels: list[Hashable], model: Model) -> np.ndarray:
    numbers = {label: number for number, label in enumerate(model.classes.tolist())}
    return np.bincount(np.array([numbers[label] for label in labels], int), minlength=len(numbers))


def _regrouped(before: np.ndarray, after: np.ndarray) -> int:
    """How many examples have gained or lost another in their group, given each one's two group numbers."""
    numberings = before[:, None], after[:, None], np.column_stack([before, after])
    found = (np.unique(numbers, axis=0, return_inverse=True, return_counts=True) for numbers in numberings)
    old_size, new_size, shared = (counts[inverse] for _, inverse, counts in found)
    return int(((old_size != shared) | (new_size != shared)).sum())
