from pathlib import Path
from typing import Annotated, Any

import typer

from handful.cli import options
from handful.cli.output import check_targets, note, progress_bars, write_rows

COLUMNS = ("name", "title", "classes", "images", "size", "fingerprint")


def data(
    name: Annotated[str | None, typer.Argument(help="A benchmark's name, or one of your own. Omit it to list.")] = None,
    source: Annotated[Path | None, typer.Argument(help="A folder or an archive. CIFAR is downloaded without.")] = None,
    size: Annotated[int | None, typer.Option(min=16, max=1024, help="Stored side. Default: 96; 32 for CIFAR.")] = None,
    partial: Annotated[bool, typer.Option("--partial", help="Accept a copy that lacks classes or images.")] = False,
    swap_channels: Annotated[bool, typer.Option("--swap-channels", help="Read the images as BGR.")] = False,
    preview: Annotated[Path | None, typer.Option(metavar="FILE.png", help="Write a sheet of its images.")] = None,
    format: options.FormatOption = None,
    output: options.Output = None,
) -> None:
    """Research: prepare a data set once and check it, or list the data sets."""
    from handful.research.data import DATASETS, prepare_dataset, prepared_datasets

    check_targets([preview, output], [source])
    prepared = {dataset.name: dataset for dataset in prepared_datasets()}
    if name is None:
        absent = [key for key in DATASETS.names() if key not in prepared]
        blank = [dict.fromkeys(COLUMNS) | {"name": key, "title": DATASETS.get(key).title} for key in absent]
        write_rows(COLUMNS, [*map(_row, prepared.values()), *blank], format, output)
        return
    if name in prepared and not (source or size or swap_channels):
        dataset = prepared[name]
    else:
        with progress_bars() as progress:
            dataset = prepare_dataset(
                name, source, size=size, partial=partial, swap_channels=swap_channels, progress=progress, note=note
            )
    if preview:
        dataset.write_preview(preview)
        note(f"Wrote {preview}")
    write_rows(COLUMNS, [_row(dataset)], format, output)


def _row(dataset: Any) -> dict[str, Any]:
    classes = ", ".join(f"{len(counts)} {split}" for split, counts in dataset.counts.items())
    values = dataset.name, dataset.title, classes, *dataset.images.shape[:2], dataset.fingerprint
    return dict(zip(COLUMNS, values, strict=True))
