from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from handful.cli import options
from handful.cli.output import check_targets, note, progress_bars, write_rows
from handful.errors import InputError


def predict(
    model_file: options.ModelFile,
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Files, folders, or - for a list on standard input.")
    ],
    format: options.FormatOption = None,
    output: options.Output = None,
    sort_into: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Copy each image into a folder named after its answer.")
    ] = None,
    group_unknown: Annotated[
        bool, typer.Option("--group-unknown", help="Number the unknown images by look-alikes, in a column 'group'.")
    ] = False,
    encoder: options.EncoderFolder = None,
) -> None:
    """Classify images. An unreadable file gets a row too."""
    from handful.batch.rows import answer_rows
    from handful.batch.sorting import sorted_into
    from handful.images import find_images
    from handful.model.model import PREDICTION_COLUMNS
    from handful.model.model_file import load_model

    check_targets([output], [model_file, *paths])
    for path in paths if sort_into else []:
        if sort_into and path.is_dir() and sort_into.resolve().is_relative_to(path.resolve()):
            raise InputError(f"{sort_into} lies inside {path}, which is being read: sort into a folder outside it.")
    model = load_model(model_file, encoder)
    rows = answer_rows(model, find_images(_given(paths)), group_unknown)
    if sort_into:
        rows = sorted_into(sort_into, rows, model.classes.tolist())
    counts: Counter[str] = Counter()
    with progress_bars(hidden=output is None and sys.stdout.isatty() and len(paths) < 3) as progress:

        def counted_rows() -> Iterator[dict[str, Any]]:
            for row in rows:
                counts[row["status"]] += 1
                progress("Classifying", counts.total(), None)
                yield row
            if not counts:
                raise InputError("There are no images at those paths: check them.")

        write_rows(PREDICTION_COLUMNS + ("group",) * group_unknown, counted_rows(), format, output)
    note(f"{counts['known']:,} known, {counts['unknown']:,} unknown, {counts['error']:,} unreadable.")


def _given(paths: list[Path]) -> Iterator[Path | str]:
    for path in paths:
        if str(path) == "-":
            yield from (name for line in sys.stdin if (name := line.removeprefix("\ufeff").rstrip("\r\n")).strip())
        else:
            yield path
