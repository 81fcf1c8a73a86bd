from pathlib import Path
from typing import Annotated

import typer

from handful.cli import options
from handful.cli.findings import fit_and_note, summarise, tell_findings, tested
from handful.cli.output import check_kind, check_targets, note
from handful.files import locked
from handful.model.options import FitOptions
from handful.sources.options import SourceOptions

SMALL_MODEL_BYTES = 500_000


@options.with_source_options
@options.with_fit_options
def fit(
    source: options.Source,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    report: options.Report = None,
    decisions: options.DecisionsFile = None,
    keep_added: Annotated[
        bool, typer.Option("--keep-added", help="Take over the examples that handful add gave the old MODEL.")
    ] = False,
    overwrite: options.Overwrite = False,
    *,
    source_options: SourceOptions,
    fit_options: FitOptions,
) -> None:
    """Build a model, and say which examples look bad and how accurate it is."""
    from handful.model.model_file import save_model
    from handful.model.replacing import (
        check_not_ruined,
        check_nothing_added_is_lost,
        model_at,
        removed_but_back,
        with_added_of,
    )
    from handful.sources.source import listing

    check_targets([output, report], [source, decisions], room=SMALL_MODEL_BYTES)
    check_kind(output, "a model")
    model, notes = fit_and_note(source, fit_options, decisions, source_options)
    with locked(output):
        if (keep_added or not overwrite) and (old := model_at(output)):
            model = with_added_of(old, model, output) if keep_added else model
            if not overwrite:
                check_not_ruined(old, model, output)
                check_nothing_added_is_lost(old, model, output, "add --keep-added to keep them, or --overwrite")
            if back := removed_but_back(old, model):
                note(f"Note: Examples that you removed are back, since the source has them: {listing(back)}.")
        save_model(model := tested(model), output)
    note(f"Wrote {output}")
    summary = summarise(model)
    if report:  # before anything goes to standard output, whose reader may have left
        from handful.report.audit_page import write_audit_page

        write_audit_page(report, f"The examples in {source.resolve().name}", model, summary, notes)
        note(f"Wrote {report}")
    tell_findings(model, summary)
