"""The one way to fit. The commands, the estimators and the review page all come through here."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from handful.heads import HeldOut
from handful.heads.parallel import one_thread_if_small
from handful.heads.threshold import Threshold
from handful.model.audit import audit_of
from handful.model.copies import merge_copies
from handful.model.evidence import with_name_vectors, with_pile_learned
from handful.model.groups import grouping_of
from handful.model.listing import GivenExamples
from handful.model.model import Model
from handful.model.options import FitOptions
from handful.model.provenance import Provenance
from handful.model.reading import read_source
from handful.model.scorers import HeadScorer
from handful.model.setup import Setup
from handful.model.table import ExampleTable
from handful.progress import Progress, silent


def fit(source: GivenExamples, options: FitOptions, progress: Progress = silent) -> tuple[Model, list[str]]:
    """The model, and what the user should know about its source."""
    read = read_source(source, Setup.of(options), progress)
    progress("Fitting", 0, None)
    model = fit_table(read.decisions.apply(read.table), read.setup)
    lost = sorted(set(model.examples.labels.tolist()) - set(model.classes.tolist()))
    notes = [f"No example of {label} could be read, so the model lacks that class." for label in lost]
    if read.found:
        model = replace(model, provenance=replace(model.provenance, layout=read.found.layout))
    return read.decisions.recorded_in(model, options), read.notes + notes


def fit_table(table: ExampleTable, setup: Setup) -> Model:
    _, calibrate = audit_table(table, setup)
    return calibrate()


def audit_table(table: ExampleTable, setup: Setup) -> tuple[Model, Callable[[], Model]]:
    """The two stages of a fit: the audited model with a default threshold, and the slower step that calibrates it."""
    table.check_fits()
    if setup.inspection:
        from handful.model.inspection.from_table import inspection_model

        inspector = inspection_model(table, setup, setup.inspection)
        return inspector, lambda: inspector
    examples = table[~table.excluded]
    setup = with_name_vectors(setup, examples.labels.tolist())
    with one_thread_if_small(len(examples)):
        grouping = grouping_of(examples, setup.options.groups)
        merged = merge_copies(examples, grouping.group, setup.head.name_vectors)
    setup, found_in_pile, strange_clusters = with_pile_learned(setup, merged.examples)
    head = setup.head.build()
    solution = head.fit(merged.examples)
    provenance = replace(
        Provenance.of(merged.examples, grouping),
        name_trust=getattr(solution, "name_trust", None) if setup.head.name_vectors else None,
        pile=found_in_pile,
    )
    model = Model(
        table=table,
        setup=setup,
        classes=merged.classes,
        audit=audit_of(examples, merged, solution, setup.reading),
        scorer=HeadScorer(head, solution.state),
        held_out=HeldOut(np.zeros(0), np.zeros(0)),
        threshold=Threshold(head.default_threshold, None),
        provenance=provenance,
        strange_clusters=strange_clusters,
    )
    return model, lambda: model.calibrated_by(head.held_out(merged.examples, solution))
