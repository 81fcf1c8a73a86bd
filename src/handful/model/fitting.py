"""From examples to a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from handful.encoders import Encoder
from handful.errors import InputError
from handful.heads.threshold import threshold_for
from handful.images import MAX_CLASSES, MAX_EXAMPLES
from handful.model.audit import audit_of
from handful.model.copies import merge_copies
from handful.model.examples import ExampleSet
from handful.model.model import HeadChoice, Model, check_rate
from handful.model.scorers import HeadScorer


def check_size(labels: np.ndarray) -> None:
    """Refuse more than a model can hold, before any work is done."""
    if len(labels) > MAX_EXAMPLES:
        raise InputError(f"There are {len(labels):,} examples, and a model holds {MAX_EXAMPLES:,} at most: use fewer.")
    if (count := len(set(labels.tolist()))) > MAX_CLASSES:
        raise InputError(f"There are {count:,} classes, and a model holds {MAX_CLASSES:,} at most: use fewer.")


def fit_model(
    examples: ExampleSet,
    choice: HeadChoice,
    false_reject_rate: float,
    encoder: Encoder | None = None,
    decisions: Mapping[str, Any] | None = None,
) -> Model:
    check_rate(false_reject_rate)
    check_size(examples.labels)
    if not examples.readable.any():
        cause = f" ({examples.names[0] or 'the first'}: {examples.errors[0]})" if len(examples) else ""
        raise InputError(f"There is no readable example{cause}: a model needs at least one.")
    head, merged = choice.build(), merge_copies(examples)
    fit = head.fit(merged.examples)
    held_out = head.held_out(merged.examples, fit)
    return Model(
        examples=examples,
        classes=merged.classes,
        audit=audit_of(examples, merged, fit),
        head=choice,
        scorer=HeadScorer(head, fit.state),
        held_out=held_out,
        false_reject_rate=float(false_reject_rate),
        threshold=threshold_for(held_out, false_reject_rate, head.default_threshold),
        encoder=encoder,
        decisions=decisions or {},
    )
