from enum import StrEnum
from typing import Annotated

import typer

from handful.cli import options
from handful.cli.findings import fit_and_note
from handful.cli.options import chosen_format
from handful.cli.output import check_targets, note, write_rows
from handful.model.options import FitOptions
from handful.sources.options import SourceOptions


class Shown(StrEnum):
    GROUPS = "groups"


@options.with_source_options
@options.with_fit_options
def audit(
    source: options.Source,
    format: options.FormatOption = None,
    output: options.Output = None,
    report: options.Report = None,
    show: Annotated[Shown | None, typer.Option(case_sensitive=False, help="Add the column 'group'.")] = None,
    decisions: options.DecisionsFile = None,
    *,
    source_options: SourceOptions,
    fit_options: FitOptions,
) -> None:
    """List every example with its verdict. Paths are relative to SOURCE."""
    from handful.metrics.suspects import needing_attention
    from handful.report.findings import reason

    check_targets([output, report], [source, decisions])
    model, notes = fit_and_note(source, fit_options, decisions, source_options)
    summary = model.task.examples_summary(model)
    if report:  # before anything goes to standard output, whose reader may have left
        from handful.report.audit_page import write_audit_page

        write_audit_page(report, f"The examples in {source.resolve().name}", model, summary, notes)
        note(f"Wrote {report}")
    columns, rows = model.task.audit_listing(model)
    if chosen_format(format, output) is options.Format.TABLE:
        rows = sorted(rows, key=lambda row: -row["suspicion"])
    write_rows((*columns, "group") if show else columns, rows, format, output)
    for index in needing_attention(model):
        if model.audit.conflict[index] or not model.examples.readable[index]:
            note(f"{model.audit.path[index]}: {reason(model, index)}")
    for line in summary:
        note(line)
