from enum import StrEnum
from typing import Annotated

import typer

from handful.cli import options
from handful.cli.output import check_targets, write_rows
from handful.sources.options import SourceOptions


class Reader(StrEnum):
    FIT = "fit"
    EVALUATE = "evaluate"
    PREDICT = "predict"


@options.with_source_options
def files(
    source: options.Source,
    reader: Annotated[
        Reader, typer.Option("--for", case_sensitive=False, help="The command whose reading of SOURCE to list.")
    ] = Reader.FIT,
    format: options.FormatOption = None,
    output: options.Output = None,
    *,
    source_options: SourceOptions,
) -> None:
    """List every file of a source: its class, or why it is left out. This needs no model."""
    from handful.model.listing import StoredExamples, find_source
    from handful.model.options import FitOptions
    from handful.sources.box_detection import BoxesFound
    from handful.sources.inventory import FileRow, input_rows, source_rows

    check_targets([output], [source])
    stored = StoredExamples(source, options=source_options, allow_unlabelled=True)
    split = "test" if reader is Reader.EVALUATE else "train"
    if reader is Reader.PREDICT:
        rows = input_rows(source, source_options)
    else:
        try:  # only fit reads the review decisions, some of which may have lapsed
            found = find_source(stored, FitOptions())[0] if split == "train" else stored.find(FitOptions(), split, True)
        except BoxesFound:
            found = stored.reviewed_boxes(split, limited=False)
        rows = source_rows(found, source, source_options.encoding)
    write_rows(FileRow._fields, (row._asdict() for row in rows), format, output)
