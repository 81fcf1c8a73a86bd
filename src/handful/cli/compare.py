from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from handful.cli import options
from handful.cli.options import Format, chosen_format
from handful.cli.output import check_targets, note, progress_bars, say, write_rows
from handful.sources.options import SourceOptions

MOST_LISTED = 20


class Shown(StrEnum):
    IMAGES = "images"


@options.with_source_options
def compare(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="MODEL MODEL... SOURCE",
            help="Model files, and then labelled images.",
            callback=options.with_wildcards_expanded,
        ),
    ],
    format: options.FormatOption = None,
    output: options.Output = None,
    show: Annotated[
        Shown | None, typer.Option(case_sensitive=False, help="List all the images on which the answers differ.")
    ] = None,
    encoder: options.EncoderFolder = None,
    device: options.Device = "cpu",
    *,
    source_options: SourceOptions,
) -> None:
    """Say whether each later model is better than the first, on the same labelled images."""
    from handful.metrics.comparison import COLUMNS, IMAGE_COLUMNS, compare_runs
    from handful.model.listing import StoredExamples
    from handful.model.model_file import load_model
    from handful.report.measured import comparison_summary, run_notes

    *files, source = paths
    if len(files) < 2:
        raise typer.BadParameter("give at least two models, and then the labelled images")
    check_targets([output], paths)
    names = [str(file) if files.count(file) == 1 else f"{file} ({number})" for number, file in enumerate(files, 1)]
    models = {name: load_model(file, encoder, device) for name, file in zip(names, files, strict=True)}
    for model in models.values():
        model.task.check_offers("compare")
    with progress_bars() as progress:
        images = StoredExamples(source, options=source_options)
        runs = {name: model.task.test(model, images, progress) for name, model in models.items()}
    result = compare_runs(runs)
    if show:
        write_rows(IMAGE_COLUMNS, result.images, format, output)
    else:
        write_rows(COLUMNS, result.rows(), format, output)
    if result.images and not (show or output) and chosen_format(format, output) is Format.TABLE:
        say()
        write_rows(IMAGE_COLUMNS, result.images[:MOST_LISTED])
        if len(result.images) > MOST_LISTED:
            say(f"... and {len(result.images) - MOST_LISTED:,} more; --show images lists them all.")
    for name, run in runs.items():
        for line in run_notes(run):
            note(f"Note for {name}: {line}")
    for line in comparison_summary(result):
        note(line)
