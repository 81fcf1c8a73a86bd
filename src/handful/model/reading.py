"""From a folder, a table or a list of images to the example table."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from handful.images import describe_reading, find_reading
from handful.model.decisions import NO_LABEL, Decisions
from handful.model.embedding import Embedded, embed_images
from handful.model.evidence import with_name_vectors, with_pile_read
from handful.model.groups import group_texts, with_stated_groups
from handful.model.listing import GivenExamples, ListedExamples, find_source, labelled_in_review
from handful.model.options import NO_GROUPS
from handful.model.setup import Setup
from handful.model.table import ExampleTable, LabelledBy, check_size, portable_name
from handful.progress import Progress, counting, silent
from handful.sources import Source


@dataclass(frozen=True)
class ReadSource:
    """A source's examples as it labels them, followed by those added in review. No decision is applied yet.

    Attributes:
        setup: Completed by what the examples settle, and by the evidence beside them.
        found: The source as it was listed, unless the images were given one by one.
    """

    table: ExampleTable
    setup: Setup
    notes: list[str]
    decisions: Decisions
    decisions_file: Path | None
    found: Source | None


def read_source(source: GivenExamples, setup: Setup, progress: Progress = silent, adding: bool = False) -> ReadSource:
    """Find and embed the examples. When `adding` to a model, images are read as its own examples were."""
    if isinstance(source, ListedExamples):
        found, decisions, decisions_file, reviewed = None, Decisions(), None, []
        listed, measured = source, source.images
    else:
        found, decisions, decisions_file = find_source(source)
        reviewed = labelled_in_review(found, decisions, decisions_file)
        paths = found.paths + [path for _, path, _ in reviewed]
        listed = ListedExamples(paths, np.array(found.labels + [label for _, _, label in reviewed], str))
        measured = found.paths or found.unlabelled  # what review adds must not change how all images are read
    check_size(listed.labels)
    if not adding:
        labels = [label for label in listed.labels.tolist() if label != NO_LABEL]
        setup = with_name_vectors(replace(setup, reading=find_reading(measured)), labels)
    if setup.inspection and not adding:
        from handful.model.inspection.setup import tiled_for

        if labels and not decisions.images:  # a decision may bring the class
            setup.inspection.check_classes(listed.labels)
        setup = tiled_for(setup, setup.inspection, measured)
    table, notes = described_by(found, source.groups, embed_examples(listed, setup, progress), setup.options.groups)
    table.names[len(table) - len(reviewed) :] = [name for name, _, _ in reviewed]
    if not adding:
        setup, pile_notes = with_pile_read(setup, progress)
        notes += describe_reading(setup.reading) + pile_notes
    return ReadSource(table, setup, notes, decisions, decisions_file, found)


def described_by(found: Source | None, groups: Any, table: ExampleTable, rule: str) -> tuple[ExampleTable, list[str]]:
    """The table with what its source says of each row, and notes on the source. Rows past the source's are left."""
    own = len(found.paths) if found else len(table)
    if found:
        table.names[:own] = found.names
        table.confirmed[:own] = found.confirmed or False
        table.labelled_by[:own] = found.labelled_by or LabelledBy.SOURCE.value
    notes = list(found.notes) if found else []
    if groups is not None:
        table.groups[:own] = group_texts(groups, own)
        return table, notes
    table, missed = with_stated_groups(table, rule, found)
    return table, notes + missed


def embed_examples(examples: ListedExamples, setup: Setup, progress: Progress = silent) -> ExampleTable:
    embedded = embed_images(setup, examples.images, signed=setup.options.groups != NO_GROUPS)
    return table_of(counting(embedded, "Reading examples", len(examples.images), progress), examples.labels, setup)


def table_of(images: Iterable[Embedded], labels: np.ndarray, setup: Setup, with_patches: bool = True) -> ExampleTable:
    """Only a table that is to be fitted needs the patches of inspected images."""
    table = ExampleTable(np.zeros((len(labels), sum(setup.head.spaces)), np.float32), labels)
    for row, embedded in enumerate(images):
        table.hashes[row], table.errors[row] = embedded.content_hash, embedded.error
        table.signatures[row] = embedded.signature
        if embedded.vector is not None:
            table.embeddings[row] = embedded.vector
        if embedded.frame and with_patches:
            from handful.model.inspection.kept import compact

            table.patches[row] = compact(embedded.frame, len(table))
        if isinstance(embedded.image, str | os.PathLike):
            table.paths[row] = Path(embedded.image)
            table.names[row] = portable_name(table.paths[row])
    return table
