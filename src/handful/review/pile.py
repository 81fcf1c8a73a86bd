"""A source's loose images. `fit` reads only those that have been given a label, and the page needs them all."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from handful.model.decisions import NO_LABEL
from handful.model.groups import with_stated_groups
from handful.model.listing import ListedExamples, loose_name
from handful.model.reading import ReadSource, embed_examples
from handful.model.table import ExampleTable, objects
from handful.progress import Progress, silent
from handful.sources import MAX_EXAMPLES


def with_whole_pile(read: ReadSource, progress: Progress = silent) -> ReadSource:
    """Of more than a model can hold, a seeded sample and those that have a label."""
    if read.found is None or not read.found.unlabelled:
        return read
    paths = dict(
        zip((loose_name(read.found, path) for path in read.found.unlabelled), read.found.unlabelled, strict=True)
    )
    sample, labelled = (
        set(np.random.default_rng(0).permutation(len(paths))[:MAX_EXAMPLES].tolist()),
        read.decisions.loose(),
    )
    names = [name for place, name in enumerate(paths) if place in sample or name in labelled]
    listed = ListedExamples([paths[name] for name in names], np.full(len(names), NO_LABEL))
    pile = named(embed_examples(listed, read.setup, progress), names, read.setup.options.groups)
    added = np.isin(read.table.names, list(read.decisions.added()))
    table = read.table[(read.table.labels != NO_LABEL) & ~added] + pile + read.table[added]
    notes = [f"The page holds a seeded sample of {len(names):,} of the {len(paths):,} unlabelled images."]
    return replace(read, table=table, notes=read.notes + notes * (len(names) < len(paths)))


def named(rows: ExampleTable, names: Sequence[str], groups_rule: str) -> ExampleTable:
    """Rows that were read apart from their source, as `read_source` would give them."""
    return replace(with_stated_groups(rows, groups_rule, None)[0], names=objects(names))
