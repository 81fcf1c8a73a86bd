"""Adds examples to a model and removes them, without its original images."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from handful.errors import InputError
from handful.image_files import read_bytes
from handful.model.fitting import fit_table
from handful.model.listing import GivenExamples, StoredExamples
from handful.model.model import Model
from handful.model.pipeline import Pipeline
from handful.model.table import ExampleTable
from handful.progress import Progress, silent
from handful.sources import one_spelling


@dataclass(frozen=True)
class Changes:
    """What `add` or `remove` did.

    Attributes:
        added: How many examples came in.
        removed: How many went.
        skipped: How many were there already, with the same content and label.
        new_classes: Labels that the model did not know before.
        lost_classes: Labels that it no longer knows.
        verdicts: For each earlier example whose verdict changed: its name, the old verdict and the new one.

    Example:
        >>> changes = model.add("more-photos/")
        >>> print(changes.added, changes.new_classes)
    """

    added: int
    removed: int
    skipped: int
    new_classes: list[Any]
    lost_classes: list[Any]
    verdicts: list[tuple[str, str, str]]


def add_source(model: Model, source: GivenExamples, progress: Progress = silent) -> tuple[Model, Changes, list[str]]:
    """The model fitted again with the source's examples too, what changed, and notes on the source."""
    if isinstance(source, StoredExamples):
        source = replace(source, known_classes=list(map(str, model.classes.tolist())))
    read = model.task.read_source(source, replace(model.pipeline, adding_to=model.examples), progress, adding=True)
    new = read.decisions.apply(read.table)
    new = new[~new.excluded]
    if not new.readable.any():
        cause = f" ({new.names[0] or 'the first'}: {new.errors[0]})" if len(new) else ""
        raise InputError(f"There is no readable image to add{cause}: check the paths.")
    return *add_examples(model, new), read.notes


def add_examples(model: Model, new: ExampleTable) -> tuple[Model, Changes]:
    old = model.examples
    if isinstance(old.labels[0], str) != isinstance(new.labels[0], str):
        raise InputError(f"The label {new.labels[:1].tolist()[0]!r} is of another type than the model's: convert it.")
    if isinstance(old.labels[0], str):  # an older model may spell an accent the other way
        spelled = {one_spelling(label): label for label in old.labels.tolist()}
        new = replace(new, labels=np.array([spelled.get(one_spelling(label), label) for label in new.labels.tolist()]))
    new = replace(new, added=np.ones(len(new), bool))
    present = set(zip(old.hashes, old.labels.tolist(), old.boxes, strict=True))
    keys = zip(new.hashes, new.labels.tolist(), new.boxes, strict=True)
    fresh = np.array([not key[0] or key not in present for key in keys])
    return _refit(model, ~model.task.superseded(old, new), new[fresh], int((~fresh).sum()))


def remove_examples(model: Model, examples: Iterable[str | int], classes: Iterable[Any]) -> tuple[Model, Changes]:
    """`examples` are names as in the audit, content hashes or indices."""
    old = model.examples
    keep = np.ones(len(old), bool)
    for label in classes:
        members = np.array([label == given for given in old.labels.tolist()])
        if not members.any():
            raise InputError(f"The model has no class {label!r}: handful info lists its classes.")
        keep &= ~members
    for example in examples:
        if isinstance(example, str):
            matches = ((old.names == example) | (old.hashes == example)) & bool(example)
        else:
            matches = np.arange(len(old)) == example
        if not matches.any():
            raise InputError(f"The model has no example {example!r}: handful info --examples lists them.")
        keep &= ~matches
    return _refit(model, keep, old[np.zeros(len(old), bool)], 0)


def identify(model: Model, given: str) -> str:
    """What the model calls the example at a path: the stored name that the path ends in, or else its content's hash."""
    names = {one_spelling(name): name for name in model.examples.names}
    parts = Path(one_spelling(given)).parts
    for ending in (one_spelling(given), *("/".join(parts[start:]) for start in range(len(parts)))):
        if ending in names:
            return str(names[ending])
    digest = hashlib.sha256(read_bytes(given)).hexdigest() if Path(given).is_file() else None
    return digest if digest and digest in model.examples.hashes else given


def _without_others_like(new: ExampleTable, table: ExampleTable, model: Model) -> Pipeline:
    """The model's pipeline, without those of its images of no class that belong to a class that is now added."""
    pipeline, others = model.pipeline, model.pipeline.head.others
    new_classes = set(new.labels.tolist()) - set(model.classes.tolist())
    if not (len(others) and new_classes):
        return pipeline
    plain = fit_table(table, replace(pipeline, head=replace(pipeline.head, others=others[:0])))
    stays = [answer.label not in new_classes for answer in plain.classify_vectors(others)]
    return replace(pipeline, head=replace(pipeline.head, others=others[stays]))


def _refit(model: Model, keep: np.ndarray, new: ExampleTable, skipped: int) -> tuple[Model, Changes]:
    table = model.examples[keep] + new + model.table[model.table.excluded]
    refitted = fit_table(table, _without_others_like(new, table, model), earlier=model).with_reference(model.reference)
    kept = {name: getattr(model.provenance, name) for name in ("layout", "unlabelled", "feature_names")}
    removed = [*model.provenance.removed, *filter(None, model.examples.hashes[~keep & ~model.examples.added])]
    provenance = replace(refitted.provenance, removed=removed, **kept)
    refitted = replace(refitted, decisions=model.decisions, provenance=provenance)
    before, after = model.classes.tolist(), refitted.classes.tolist()
    verdicts = [
        (model.examples.names[index] or f"#{index}", str(model.audit.verdict[index]), str(verdict))
        for index, verdict in zip(np.flatnonzero(keep), refitted.audit.verdict, strict=False)
        if verdict != model.audit.verdict[index]
    ]
    new_classes, lost_classes = [c for c in after if c not in before], [c for c in before if c not in after]
    return refitted, Changes(len(new), int((~keep).sum()), skipped, new_classes, lost_classes, verdicts)
