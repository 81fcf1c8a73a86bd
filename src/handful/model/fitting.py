"""The one way to fit, for every task. The commands, the estimators and the review page all come through here."""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from handful.heads import Examples, HeldOut
from handful.heads.parallel import one_thread_if_small
from handful.heads.unlabelled import learn_unlabelled
from handful.model.backgrounds import with_backgrounds_tested
from handful.model.carrying import carried_over, memo_of
from handful.model.decisions import NO_LABEL
from handful.model.groups import with_comparisons
from handful.model.listing import GivenExamples
from handful.model.model import Model, Provenance
from handful.model.options import FitOptions
from handful.model.pipeline import Pipeline
from handful.model.reading import UnlabelledSet, reference_vectors
from handful.model.scorer import scorer_of
from handful.model.stages import with_stages
from handful.model.table import ExampleTable
from handful.progress import Progress, silent


def fit(source: GivenExamples, options: FitOptions, progress: Progress = silent) -> tuple[Model, list[str]]:
    """The model, and what the user should know about its source."""
    pipeline = Pipeline.of(options)
    read = pipeline.task.read_source(source, pipeline, progress, adding=False)
    progress("Fitting", 0, None)
    model = fit_table(read.decisions.apply(read.table), read.pipeline, read.unlabelled)
    model = model.with_reference(reference_vectors(read, progress)) if model.scorer.takes_vectors else model
    lost = sorted(set(model.examples.labels.tolist()) - {*model.classes.tolist(), NO_LABEL})
    notes = [f"No example of {label} could be read, so the model lacks that class." for label in lost]
    if read.found:
        model = replace(model, provenance=replace(model.provenance, layout=read.found.layout))
    return read.decisions.recorded_in(model, options), read.notes + notes


def fit_table(
    table: ExampleTable, pipeline: Pipeline, unlabelled: UnlabelledSet | None = None, earlier: Model | None = None
) -> Model:
    _, calibrate = audit_table(table, pipeline, unlabelled, earlier)
    return calibrate()


def audit_table(
    table: ExampleTable, pipeline: Pipeline, unlabelled: UnlabelledSet | None = None, earlier: Model | None = None
) -> tuple[Model, Callable[[], Model]]:
    """The two stages of a fit: the audited model, and the slower step that calibrates its rule.

    The audited model has default limits, unless the head's audit has held examples out already, or the results
    of the `earlier` model, from whose examples these were made by an edit, still hold.
    """
    table.check_fits()
    table = pipeline.task.kept(table)
    examples, task = table[~table.excluded], pipeline.task
    pipeline = pipeline.with_names(examples.labels.tolist())
    with one_thread_if_small(len(examples)):
        grouping = task.grouping(examples, pipeline.options)
        merged = task.merged(examples, grouping, pipeline)
    pipeline, found, unknown_clusters = _learn_from(unlabelled, pipeline, merged.examples)
    head = task.head(pipeline, merged.classes)
    memo = memo_of(earlier)
    solution = head.fit(replace(merged.examples, memo=memo))
    held_out = solution.held_out or HeldOut(np.zeros(0), np.zeros(0))
    model = Model(
        pipeline=pipeline,
        table=with_comparisons(table, grouping),
        classes=merged.classes,
        audit=task.audit(examples, merged, solution, pipeline),
        scorer=scorer_of(head, solution.state),
        held_out=held_out,
        rule=task.rule.calibrate(held_out, pipeline.options, head.default_threshold),
        provenance=Provenance(
            distinct_images=len(set(merged.examples.duplicate_group.tolist())),
            groups=len(set(merged.examples.group_ids.tolist())),
            grouped_by_time=grouping.by_time,
            grouped_by_looks=grouping.by_appearance,
            group_doubt=grouping.doubt,
            name_trust=getattr(solution, "name_trust", None) if pipeline.head.name_vectors else None,
            unlabelled=found,
            edited=[0] * len(merged.classes),
        ),
        unknown_clusters=unknown_clusters,
        memo=memo.used,
    )
    if solution.held_out is None and (carried := carried_over(earlier, model, merged.row)):
        return carried, lambda: task.completed(carried)

    def calibrate() -> Model:
        calibrated = model.calibrated_by(solution.held_out or head.held_out(merged.examples, solution))
        return task.completed(with_stages(calibrated, head, merged))

    return model, calibrate


def audit_edited_table(
    table: ExampleTable, pipeline: Pipeline, unlabelled: UnlabelledSet | None = None, earlier: Model | None = None
) -> tuple[Model, Callable[[], Model]]:
    """`audit_table` for a table whose labels have changed since it was read.

    The second stage tests the backgrounds again, and so gives the model that `fit` would.
    """
    audited, calibrate = audit_table(table, pipeline, unlabelled, earlier)

    def test_and_calibrate() -> Model:
        tested_table, tested = with_backgrounds_tested(table, pipeline)
        if tested.head.against_backgrounds or pipeline.head.against_backgrounds:
            return fit_table(tested_table, tested, unlabelled, earlier)
        head = replace(audited.pipeline.head, follows_background=tested.head.follows_background)
        return replace(calibrate(), pipeline=replace(audited.pipeline, head=head))

    return audited, test_and_calibrate if pipeline.task.probes_backgrounds else calibrate


def _learn_from(
    unlabelled: UnlabelledSet | None, pipeline: Pipeline, examples: Examples
) -> tuple[Pipeline, dict[str, Any], list[list[Path | int]]]:
    """Learn from unlabelled images.

    Returns:
        The pipeline whose head keeps what was learned, a report, and the clusters of images that match no class.
    """
    if unlabelled is None or pipeline.head.against_backgrounds:
        return pipeline, {}, []
    plain_head = replace(pipeline.head, unlabelled={}).build(pipeline.featurizer.spaces)
    learned, report = learn_unlabelled(plain_head, examples, unlabelled.vectors)
    clusters = [[unlabelled.images[index] for index in cluster] for cluster in report.clusters]
    found = asdict(report) | {"clusters": [len(cluster) for cluster in clusters]}
    return replace(pipeline, head=replace(pipeline.head, unlabelled=learned)), found, clusters
