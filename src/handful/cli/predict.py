from __future__ import annotations

import re
import shlex
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from handful.cli import options
from handful.cli.output import check_targets, note, progress_bars, write_rows
from handful.cli.watch import check_watchable, watched_rows
from handful.errors import InputError
from handful.files import check_folder_writable, is_stream
from handful.image_files import is_clip
from handful.sources.inputs import is_table
from handful.sources.options import SourceOptions

if TYPE_CHECKING:
    from handful.metrics.drift import Drift
    from handful.model.model import Model
    from handful.sources import LeftOut

Rows = Iterator[dict[str, Any]]

MOST_COUNTED = 10_000
RAY_ADDRESS = re.compile(r"local|auto|ray://.+|[^/\\]+:\d+")
SHOWN = ("probabilities", "time", "camera", "moment")


@options.with_source_options
def predict(
    model_file: options.ModelFile,
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...",
            help="Files, folders, tables of files, archives, or - for a list on standard input.",
            callback=options.with_wildcards_expanded,
        ),
    ],
    format: options.AnswerFormatOption = None,
    output: options.Output = None,
    sort_into: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Copy each image into a folder named after its answer.")
    ] = None,
    group_unknown: Annotated[
        bool, typer.Option("--group-unknown", help="Number the unknown images by look-alikes, in a column 'group'.")
    ] = False,
    show: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME,...",
            help="Add columns, with commas between the names: probabilities (one for each class), time and camera "
            "(as the file records them), moment (in a clip).",
        ),
    ] = None,
    per: Annotated[
        options.Per | None,
        typer.Option(case_sensitive=False, help="A row for each file (default), sampled frame of a clip, or event."),
    ] = None,
    event_gap: options.EventGap = None,
    utc_offset: Annotated[
        str | None,
        typer.Option(metavar="+HH:MM", help="With --format camtrap-dp: the time zone of the cameras' clocks."),
    ] = None,
    counts: Annotated[
        bool, typer.Option("--counts", help="List how many there are of each class, corrected for the model's errors.")
    ] = False,
    heatmaps: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw where a classifier looked, or where a part looks wrong.")
    ] = None,
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For a detector: draw the boxes over each image.")
    ] = None,
    min_score: Annotated[
        float | None,
        typer.Option(metavar="X", help="For a detector: list the objects from this score up; 0 gives every candidate."),
    ] = None,
    false_reject_rate: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Use this rate in place of the model's own. Its file stays as it is."),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Insist on going on with the interrupted job that wrote to --output.")
    ] = False,
    watch: Annotated[
        bool, typer.Option("--watch", help="Go on answering the files that arrive in the folders, until Ctrl+C.")
    ] = False,
    ray: Annotated[
        str | None,
        typer.Option(metavar="[ADDRESS]", help="Run on Ray: at HOST:PORT or auto, or else on a new local one."),
    ] = None,
    encoder: options.EncoderFolder = None,
    device: options.Device = "cpu",
    *,
    source_options: SourceOptions,
) -> None:
    """Classify images and clips. An unreadable file gets a row too."""
    from handful.cli.answer_table import AnswerTable
    from handful.jobs.cluster import connected
    from handful.jobs.journal import Job, journalled
    from handful.jobs.ledger import ledger_path
    from handful.jobs.rows import answer_rows, group_columns
    from handful.jobs.sorting import Sorter
    from handful.metrics.drift import DriftCheck
    from handful.model.model_file import load_model
    from handful.sources import LeftOut

    annotations = str(format) if format in options.ANNOTATION_FORMATS else None
    trap_format = str(format) if format in options.CAMERA_TRAP_FORMATS else None
    list_format = options.Format(format) if format and not (annotations or trap_format) else None
    shown, per = (
        _shown(show or []),
        per or (options.Per.EVENT if trap_format == options.CAMTRAP_DP else options.Per.FILE),
    )
    options.check_event_gap(event_gap, per)
    _check_per(
        per, trap_format or annotations, {"--watch": watch, "--counts": counts}, bool(draw or heatmaps or group_unknown)
    )
    heatmaps, picture_column = (draw, "drawing") if draw else (heatmaps, "heatmap")
    _check_options(output, group_unknown, resume, ray)
    if watch:
        check_watchable(paths, list_format, output, needs_an_end=bool(counts or group_unknown or ray))
    elif output and output.exists() and ledger_path(output).exists():
        raise InputError(f"{output} holds the rows of a watch: add --watch to go on with it, or give another file.")
    check_targets([None if annotations == "yolo" else output], [model_file, *paths])
    _check_folder(sort_into, paths, "sort into")
    _check_folder(heatmaps, paths, "write the heat maps to")
    model = load_model(model_file, encoder, "cpu" if ray else device)  # the device may be on other machines only
    model = model if false_reject_rate is None else _with_rate(model, false_reject_rate)
    model = model if min_score is None else model.task.with_min_score(model, min_score)
    flags = {"--sort-into": sort_into, "--group-unknown": group_unknown, "--resume": resume}
    _check_task(model, annotations, counts or watch, flags | {"--watch": watch, "--ray": ray})
    model.task.check_offers(f"--per {per}")
    model.task.check_offers(f"--format {format}")
    table = AnswerTable(model, per, event_gap, shown)
    table.check_utc_offset(utc_offset, is_needed=trap_format == options.CAMTRAP_DP)
    with_frames, with_probabilities = per is options.Per.FRAME, "probabilities" in shown
    detailed, drawing = bool(with_probabilities or counts or heatmaps), _drawing(heatmaps, model)
    columns = [*model.columns, *["group"] * group_unknown, *(model.probability_columns if with_probabilities else [])]
    columns += [picture_column] * bool(heatmaps) + group_columns(model)[1:] * group_unknown
    needed = [*(model.probability_columns if detailed else []), *["heatmap"] * bool(heatmaps)]

    def answer(images: Iterator[Path]) -> Iterator[dict[str, Any]]:
        if ray:
            from handful.jobs.ray_rows import ray_rows

            return drawing(ray_rows(model, images, device, detailed, with_frames))
        return drawing(answer_rows(model, images, group_unknown, detailed, with_frames))

    def is_complete(row: dict[str, Any]) -> bool:
        drawn = Path(row.get("heatmap") or "")
        is_alike = set(needed) <= row.keys() and model.task.settings(model).items() <= row.items()
        is_alike &= not (with_frames and row.get("clip")) or "frames" in row
        return is_alike and (not heatmaps or (drawn.parent == heatmaps and drawn.is_file()))

    def records(row: dict[str, Any]) -> list[dict[str, Any]]:
        return table.records(row | {picture_column: row.get("heatmap")})

    sorting: Callable[[Any], Rows] = Sorter(sort_into, model).sort if sort_into else iter
    if watch:
        columns = table.columns(columns, with_clips=False)
        rows = watched_rows(
            paths, answer, lambda rows: table.described(sorting(rows)), records, columns, list_format, output, sort_into
        )
        _tell_outcomes(model, Counter(map(model.task.outcome, _telling_drift(rows, model, model_file))))
        return

    left_out = LeftOut()
    given = _given(paths) if Path("-") in paths else paths
    images = model.task.inputs(given, left_out, source_options, with_clips=not annotations, carried=table.carried)
    ahead, has_clips = _look_ahead(images, paths, annotations)
    columns = table.columns(columns, has_clips)
    total, images = len(ahead) if 0 < len(ahead) < MOST_COUNTED else None, chain(ahead, images)
    statuses: Counter[str] = Counter()
    drift = DriftCheck(model)
    resumable = not group_unknown and "--resume" not in model.task.lacks and output and not is_stream(output)
    with (
        connected(ray) if ray else nullcontext(),
        journalled(output, images, Job(model_file, answer, is_complete, note, false_reject_rate), resume)
        if output and resumable
        else nullcontext(answer(images)) as rows,
        progress_bars(hidden=output is None and sys.stdout.isatty()) as progress,
    ):
        rows = drift.watching(table.described(rows if per is options.Per.EVENT else sorting(rows)))
        counted = _counted(rows, model, statuses, left_out, lambda: progress("Classifying", statuses.total(), total))
        counted = table.reduced(counted, sorting)
        if trap_format:
            table.write_as(trap_format, counted, paths, utc_offset, output)
        elif counts:
            write_rows(*model.task.count_listing(model, counted, progress), list_format, output)
        elif annotations:
            model.task.annotation_writers[annotations](model.classes.tolist(), counted, output)
        else:
            write_rows(columns, chain.from_iterable(map(records, counted)), list_format, output)
    for line in left_out.notes("predict"):
        note(f"Note: {line}")
    _tell_outcomes(model, statuses)
    table.tell_events()
    _tell_drift(drift.result(), model, model_file)


def _look_ahead(images: Iterator[Any], paths: list[Path], annotations: str | None) -> tuple[list[Any], bool]:
    """The first inputs, and whether any is a clip.

    A list on standard input may come slowly, and a long one would fill memory. But the header needs the columns of
    every table, so those are read whole.
    """
    most = 0 if Path("-") in paths else None if any(map(is_table, paths)) else MOST_COUNTED
    ahead = list(islice(images, most))
    has_clips = any(isinstance(file, Path) and is_clip(file) for file in ahead)
    if annotations and has_clips:
        raise InputError(f"--format {annotations} cannot hold a clip: give images, or list its objects in a table.")
    return ahead, has_clips


def _with_rate(model: Model, asked: float) -> Model:
    model = model.with_rate(asked)
    if (rate := model.rule.false_reject_rate) is None:
        raise InputError("This model has too few examples to set a rate: add a second one to each class.")
    if rate > asked:
        note(f"Note: The model has too few examples for a rate of {asked:g}, and uses {rate:.2g}.")
    return model


def _tell_drift(drift: Drift, model: Model, model_file: Path) -> None:
    if drift.drifted:
        note(drift.reason)
        command = shlex.join(["handful", "add", str(model_file), "FOLDER"])
        note(f"To mend it, {model.task.drift_cure}, and run: {command}")


def _telling_drift(rows: Rows, model: Model, model_file: Path) -> Rows:
    """Pass on rows that have no end, with a note each time that the latest images begin to drift."""
    from handful.metrics.drift import RecentDrift

    recent, had_drifted = RecentDrift(model), False
    for row in recent.watching(rows):
        if recent.drifted and not had_drifted:
            _tell_drift(recent.result(), model, model_file)
        had_drifted = recent.drifted
        yield row


def _tell_outcomes(model: Model, counts: Counter[str]) -> None:
    told = {outcome: said for outcome, said in model.task.outcomes.items() if counts[outcome] or outcome != "error"}
    note(", ".join(f"{counts[outcome]:,} {said}" for outcome, said in told.items()) + ".")


def _check_options(output: Path | None, group_unknown: bool, resume: bool, ray: str | None) -> None:
    if resume and (output is None or group_unknown):
        raise typer.BadParameter("--resume needs --output FILE, and does not go with --group-unknown")
    if ray and group_unknown:
        raise typer.BadParameter("--ray does not go with --group-unknown")


def _shown(lists: list[str]) -> list[str]:
    names = [name.strip().lower() for given in lists for name in given.split(",") if name.strip()]
    if wrong := [name for name in names if name not in SHOWN]:
        raise typer.BadParameter(f"--show takes {', '.join(SHOWN)}; not {wrong[0]!r}")
    return names


def _check_per(per: options.Per, tools_format: str | None, flags: dict[str, bool], is_by_file: bool) -> None:
    """Another tool's format has its own rows, and a watch never knows that an event is over."""
    if tools_format and per != (options.Per.EVENT if tools_format == options.CAMTRAP_DP else options.Per.FILE):
        raise typer.BadParameter(f"--per {per} does not go with --format {tools_format}")
    if tools_format in options.CAMERA_TRAP_FORMATS and any(flags.values()):
        raise typer.BadParameter(f"--format {tools_format} does not go with {' or '.join(flags)}")
    if flags["--watch"] and per is not options.Per.FILE:
        raise typer.BadParameter(f"--per {per} does not go with --watch")
    if is_by_file and per is options.Per.FRAME:
        raise typer.BadParameter("--per frame does not go with --draw, --heatmaps or --group-unknown")


def _check_task(model: Model, annotations: str | None, needs_a_list: bool, flags: dict[str, Any]) -> None:
    if annotations and annotations not in model.task.annotation_writers:
        raise InputError(f"--format {annotations} is for a model that finds objects: fit one on a source with boxes.")
    if annotations and needs_a_list:
        raise typer.BadParameter(f"--format {annotations} does not go with --counts or --watch")
    for flag in filter(flags.get, flags):
        model.task.check_offers(flag)


def _check_folder(folder: Path | None, paths: list[Path], verb: str) -> None:
    for path in paths:
        if folder and path.is_dir() and folder.resolve().is_relative_to(path.resolve()):
            raise InputError(f"{folder} lies inside {path}, which is being read: {verb} a folder outside it.")
    if folder:
        check_folder_writable(folder)


def _drawing(folder: Path | None, model: Model) -> Callable[[Rows], Rows]:
    """What passes the rows on, writing their heat maps if there is a folder for them."""
    if folder is None:
        return iter
    from handful.jobs.heatmaps import with_heatmaps

    model.task.check_draws()
    return partial(with_heatmaps, folder, model=model)


def with_ray_address(arguments: list[str]) -> list[str]:
    """Typer has no option whose value may be left out, so a bare `--ray` gets one here."""
    following = [*arguments[1:], ""]
    return [
        "--ray=local" if argument == "--ray" and not RAY_ADDRESS.fullmatch(after) else argument
        for argument, after in zip(arguments, following, strict=False)
    ]


def _counted(
    rows: Iterator[dict[str, Any]], model: Model, counts: Counter[str], left_out: LeftOut, tick: Callable[[], None]
) -> Iterator[dict[str, Any]]:
    for row in rows:
        counts[model.task.outcome(row)] += 1
        tick()
        yield row
    if not counts:
        raise InputError(" ".join(["There are no images at those paths: check them.", *left_out.notes("predict")]))


def _given(paths: list[Path]) -> Iterator[Path | str]:
    for path in paths:
        if str(path) == "-":
            yield from (name for line in sys.stdin if (name := line.removeprefix("\ufeff").rstrip("\r\n")).strip())
        else:
            yield path
