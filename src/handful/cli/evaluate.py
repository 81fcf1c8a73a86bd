from enum import StrEnum
from itertools import chain
from typing import Annotated

import typer

from handful.cli import options
from handful.cli.output import check_targets, note, progress_bars, write_rows
from handful.sources.options import SourceOptions


class Per(StrEnum):
    FILE = "file"
    EVENT = "event"


@options.with_source_options
def evaluate(
    model_file: options.ModelFile,
    source: options.Source,
    format: options.FormatOption = None,
    output: options.Output = None,
    report: options.Report = None,
    groups: Annotated[
        str | None,
        typer.Option(metavar="RULE", help="Which of these images show one object: a rule as for fit."),
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Also give the figures for each value of a table's column.")
    ] = None,
    per: Annotated[
        Per, typer.Option(case_sensitive=False, help="Count each file, or each event of a camera.")
    ] = Per.FILE,
    event_gap: options.EventGap = None,
    encoder: options.EncoderFolder = None,
    device: options.Device = "cpu",
    *,
    source_options: SourceOptions,
) -> None:
    """Measure a model on labelled images. A class that it lacks counts as unknown."""
    from handful.metrics import evaluation
    from handful.metrics.by_event import by_event
    from handful.metrics.testing import find_tests
    from handful.model.events import checked_gap
    from handful.model.listing import StoredExamples
    from handful.model.model_file import load_model
    from handful.report.measured import run_notes

    options.check_event_gap(event_gap, per)
    gap = checked_gap(event_gap)
    check_targets([output, report], [model_file, source])
    model = load_model(model_file, encoder, device)
    if by:
        model.task.check_offers("evaluate --by")
    if per is Per.EVENT:
        model.task.check_offers("evaluate --per event")
    given = StoredExamples(source, options=source_options)
    values = find_tests(model, given, model.options).column(by) if by else None
    with progress_bars() as progress:
        run = model.task.test(model, given, progress, groups)
    unanswered = [answer for answer in run.answers if answer.error]
    if per is Per.EVENT:
        run, deciding = by_event(run, find_tests(model, given, model.options).columns, gap)
        values = values and [values[row] for row in deciding]
    result = model.task.evaluate(run)
    by_value = evaluation.figures_by(run, values) if values else {}
    if report:  # before anything goes to standard output, whose reader may have left
        from handful.report.evaluation_page import write_evaluation_page

        write_evaluation_page(report, f"{model_file.name} on {source.resolve().name}", result, by, by_value)
        note(f"Wrote {report}")
    rows = [row | {evaluation.BY: None} for row in result.rows()] if by else result.rows()
    rows.extend(chain.from_iterable(by_value.values()))
    write_rows([*evaluation.COLUMNS, *[evaluation.BY] * bool(by)], rows, format, output)
    for answer in unanswered:
        note(f"{answer.path}: {answer.error}")
    for line in run_notes(run):
        note(f"Note: {line}")
    for line in model.task.evaluation_summary(result):
        note(line)
