from typing import Annotated

import typer

from handful.cli import options
from handful.cli.options import Format, chosen_format
from handful.cli.output import check_targets, say, write_rows


def info(
    model_file: options.ModelFile,
    examples: Annotated[bool, typer.Option("--examples", help="List the examples, with their verdicts.")] = False,
    excluded: Annotated[bool, typer.Option("--excluded", help="List those that were excluded in review.")] = False,
    format: options.FormatOption = None,
    output: options.Output = None,
) -> None:
    """Show a model's classes and settings."""
    from handful.files import write_whole
    from handful.metrics.description import CLASS_COLUMNS, describe, excluded_rows
    from handful.model.model_file import load_model
    from handful.report.listing import json_text
    from handful.report.summary import info_summary

    check_targets([output], [model_file])
    model, format = load_model(model_file), chosen_format(format, output)
    description = describe(model)
    if examples or excluded:
        rows = (model.audit.rows() if examples else []) + (excluded_rows(model) if excluded else [])
        write_rows(model.audit.columns, rows, format, output)
    elif format is Format.JSON and output:
        write_whole(output, json_text(description) + "\n")
    elif format is Format.JSON:
        typer.echo(json_text(description))
    else:
        if format is Format.TABLE and not output:
            for line in info_summary(model):
                say(line)
            say()
        write_rows(CLASS_COLUMNS, description["class_details"], format, output)
