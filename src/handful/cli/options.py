"""Arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"
    JSONL = "jsonl"
    PARQUET = "parquet"


class Speed(StrEnum):
    EXACT = "exact"
    BALANCED = "balanced"
    FAST = "fast"


def _check_rate(rate: float | None) -> float | None:
    if rate is not None and not 0 <= rate < 1:
        raise typer.BadParameter("give a share from 0 to below 1, such as 0.05")
    return rate


Source = Annotated[
    Path, typer.Argument(metavar="SOURCE", help="A folder of class folders, or a table of paths and labels.")
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file from handful fit.")]
FormatOption = Annotated[
    Format | None, typer.Option("--format", help="Default: by the ending of --output, or else a table.")
]
Output = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the list to this file.")]
NewModel = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Write here, and leave MODEL as it is.")
]
Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page of thumbnails.")]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="A table's text encoding, if it is misread.")]
DecisionsFile = Annotated[
    Path | None,
    typer.Option("--decisions", metavar="FILE", help="Default: handful-decisions.json beside the examples."),
]
EncoderChoice = Annotated[
    list[str] | None,
    typer.Option(
        "--encoder",
        metavar="NAME|PATH",
        help="dinov2-small (default), dinov2-base, a folder of either, hf:NAME or an ONNX file. May be repeated.",
    ),
]
EncoderFolder = Annotated[
    Path | None,
    typer.Option("--encoder", metavar="FOLDER", help="The weights of the model's encoder, on an offline machine."),
]
SpeedOption = Annotated[
    Speed, typer.Option("--speed", case_sensitive=False, help="Trades accuracy for time. The model keeps it.")
]
Device = Annotated[str, typer.Option(metavar="NAME", help="cpu, cuda, cuda:1, or another provider of onnxruntime.")]
HeadName = Annotated[
    str | None, typer.Option("--head", metavar="NAME", help="calibrated (default), ideal or prototype.")
]
Checkpoint = Annotated[
    Path | None, typer.Option(metavar="RUN", help="Use the encoder and the head of a run of handful train.")
]
Crop = Annotated[bool, typer.Option("--crop", help="Look at the centre square, in place of the whole frame.")]
Rate = Annotated[
    float | None,
    typer.Option(
        "--false-reject-rate",
        metavar="SHARE",
        callback=_check_rate,
        help="The share of good images that may be called unknown. Default: as in review, or else 0.05.",
    ),
]
