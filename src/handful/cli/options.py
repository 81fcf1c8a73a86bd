"""Arguments and options that several commands share."""

import glob
import os
from collections.abc import Callable
from dataclasses import fields, replace
from enum import StrEnum
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from handful.errors import InputError, require_extra
from handful.image_files import SUFFIXES
from handful.model.options import FitOptions, check_options
from handful.sources.options import SourceOptions


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    TSV = "tsv"
    XLSX = "xlsx"
    JSON = "json"
    JSONL = "jsonl"
    PARQUET = "parquet"


class Per(StrEnum):
    FILE = "file"
    FRAME = "frame"
    EVENT = "event"


ANNOTATION_FORMATS = ("coco", "yolo")
CAMERA_TRAP_FORMATS = CAMTRAP_DP, TIMELAPSE = "camtrap-dp", "timelapse"
AnswerFormat = StrEnum("AnswerFormat", [*Format, *ANNOTATION_FORMATS, *CAMERA_TRAP_FORMATS])  # type: ignore[misc]
"""Those of `predict`, which can also write for other tools."""

FORMAT_ENDINGS = {f".{format}": format for format in Format} | {
    ".txt": Format.TABLE,
    ".tab": Format.TSV,
    ".ndjson": Format.JSONL,
    ".pq": Format.PARQUET,
}
FOREIGN_ENDINGS = SUFFIXES.union(
    (".xls", ".xlsm", ".xlsb", ".ods", ".numbers", ".html", ".htm", ".xml", ".yaml", ".yml", ".md", ".pdf", ".docx"),
    (".feather", ".arrow", ".orc", ".avro", ".h5", ".pkl", ".npy", ".npz", ".db", ".sqlite", ".handful", ".onnx"),
    (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar"),
)
"""Endings that promise another format than any that a list can have. Under any other ending, a list is CSV."""

SOURCE_FLAGS = {
    "encoding": ("NAME", "Of a text table, or of the names in a ZIP archive, if it is misread."),
    "path_column": ("NAME", "The table's column of files, by header or by number from 1."),
    "label_column": ("NAME", "The table's column of classes, by header or by number from 1."),
    "images": ("FOLDER", "Where the files that a table names are: a folder, or a pattern such as 'train/*.jpg'."),
    "unclear_rows": ("skip|join", "Leave out rows that have no class or several; join makes one class of several."),
    "class_level": ("N|last|all", "Which level of nested folders holds the classes; all joins their names."),
    "split": (
        "NAME",
        "Read this part of a data set: train, val, test or all. Default: what suits the command.",
    ),
}

Command = Callable[..., None]


def with_fit_options(command: Command) -> Command:
    """Give a command a flag for each field of `FitOptions`, and pass it their values as `fit_options`."""

    def gather(**given: Any) -> FitOptions:
        options = replace(FitOptions(false_reject_rate=None), **given)  # without the flag, review's rate counts
        check_options(options)
        return options

    declared = {field.name: field.metadata for field in fields(FitOptions)}
    flags = [_flag(name, about["flag"], about["metavar"], about["help"]) for name, about in declared.items()]
    return _with_flags(command, flags, "fit_options", gather)


def with_source_options(command: Command) -> Command:
    """Give a command the flags that settle a doubt about a source, and pass it their values as `source_options`."""
    flags = [_flag(name, str, *about) for name, about in SOURCE_FLAGS.items()]
    return _with_flags(command, flags, "source_options", SourceOptions)


def _flag(name: str, kind: Any, metavar: str | None, help: str) -> Parameter:
    flag = typer.Option("--" + name.replace("_", "-"), metavar=metavar, help=help, case_sensitive=False)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, flag])


def _with_flags(command: Command, flags: list[Parameter], argument: str, gather: Callable[..., Any]) -> Command:
    """The command with `flags` in place of its `argument`, which `gather` makes from those that are given."""

    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        values = {flag.name: arguments.pop(flag.name) for flag in flags}
        try:
            arguments[argument] = gather(**{name: value for name, value in values.items() if value is not None})
        except InputError as error:
            raise typer.BadParameter(str(error)) from None
        command(**arguments)

    own = [given for given in signature(command, eval_str=True).parameters.values() if given.name != argument]
    with_flags.__signature__ = Signature(own + flags)  # type: ignore[attr-defined]
    return with_flags


def with_wildcards_expanded(paths: list[Path] | None) -> list[Path]:
    """Windows leaves * and ? to the program. A name that exists as it is, or that matches nothing, stays."""
    expanded: list[Path] = []
    for path in paths or []:
        is_pattern = bool({"*", "?"} & set(str(path))) and not os.path.lexists(path)
        matches = glob.glob(str(path).replace("[", "[[]"), recursive=True) if is_pattern else []  # noqa: PTH207
        expanded += map(Path, sorted(matches) or [str(path)])
    return expanded


def check_event_gap(gap: float | None, per: str) -> None:
    if gap is not None and per != Per.EVENT:
        raise typer.BadParameter("--event-gap needs --per event")


def chosen_format(format: Format | None, output: Path | None) -> Format:
    return format or (FORMAT_ENDINGS.get(output.suffix.lower(), Format.CSV) if output else Format.TABLE)


def _checked_list_file(context: typer.Context, output: Path | None) -> Path | None:
    """Before any work is done, refuse a list that could not be written in the format that is asked for."""
    if (asked := context.params.get("format")) in (*ANNOTATION_FORMATS, *CAMERA_TRAP_FORMATS):
        return output
    if output and not asked and output.suffix.lower() in FOREIGN_ENDINGS:
        raise InputError(
            f"A list cannot be written as {output.suffix}, so {output} is refused: end the name in .csv, .tsv, .xlsx, "
            ".json, .jsonl, .parquet or .txt."
        )
    format = chosen_format(asked and Format(asked), output)
    if output is None and format in (Format.XLSX, Format.PARQUET):
        raise typer.BadParameter(f"--format {format} needs a file: add --output FILE")
    if format is Format.PARQUET:
        require_extra("parquet", "pyarrow")
    return output


Source = Annotated[
    Path,
    typer.Argument(metavar="SOURCE", help="A folder of class folders, a table of paths and labels, or an archive."),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file from handful fit.")]
FormatOption = Annotated[
    Format | None,  # It is eager so that the check of --output sees it, wherever it stands.
    typer.Option("--format", is_eager=True, help="Default: by the ending of --output, or else a table."),
]
AnswerFormatOption = Annotated[
    AnswerFormat | None,
    typer.Option(
        "--format",
        is_eager=True,
        help="Default: by the ending of --output, or else a table. coco and yolo are for a detector's boxes; "
        "camtrap-dp and timelapse are for camera traps.",
    ),
]
EventGap = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="With --per event: a longer pause starts a new event. Default: 60."),
]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", callback=_checked_list_file, help="Write the list to this file."),
]
NewModel = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Write here, and leave MODEL as it is.")
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace the model at --output even if examples are lost with it.")
]
Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page of thumbnails.")]
DecisionsFile = Annotated[
    Path | None,
    typer.Option("--decisions", metavar="FILE", help="Default: handful-decisions.json beside the examples."),
]
EncoderFolder = Annotated[
    Path | None,
    typer.Option("--encoder", metavar="FOLDER", help="The weights of the model's encoder, on an offline machine."),
]
Device = Annotated[str, typer.Option(metavar="NAME", help="cpu, cuda, cuda:1, or another provider of onnxruntime.")]
