import os
from pathlib import Path
from typing import Annotated

import typer

from handful.cli import options
from handful.cli.output import check_targets, note, progress_bars, write_rows
from handful.model.options import FitOptions


def suggest(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Images that have no labels.")],
    count: Annotated[int, typer.Option("-n", "--number", metavar="N", min=1, help="How many to suggest.")] = 20,
    model_file: Annotated[
        Path | None, typer.Option("--model", metavar="MODEL", help="Choose those that would teach this model most.")
    ] = None,
    format: options.FormatOption = None,
    output: options.Output = None,
    encoder: Annotated[
        str | None, typer.Option(metavar="NAME|PATH", help="As for fit; with --model, a folder of its weights.")
    ] = None,
    device: options.Device = "cpu",
) -> None:
    """List the images most worth labelling. Add a column 'label' to the table, and fit it."""
    from handful.metrics.labelling import COLUMNS, suggest_images
    from handful.model.model_file import load_model
    from handful.model.pipeline import Pipeline

    check_targets([output], [folder, model_file])
    model = load_model(model_file, encoder, device) if model_file else None
    if model:
        model.task.check_offers("suggest")
    fit_options = FitOptions(encoder=encoder or FitOptions.encoder, device=device)
    featurizer = (model or Pipeline.of(fit_options)).featurizer
    with progress_bars() as progress:
        rows, notes = suggest_images(folder, count, featurizer, model, progress)
    if output and output.resolve().parent != Path.cwd():  # a table's paths start from its own folder
        rows = [row | {"path": os.path.abspath(row["path"])} for row in rows]  # noqa: PTH100 (links must stay)
    write_rows(COLUMNS, rows, format, output)
    for line in notes:
        note(f"Note: {line}")
