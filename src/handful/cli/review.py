from __future__ import annotations

import sys
from contextlib import closing, nullcontext
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from handful.cli import options
from handful.cli.output import check_targets, note, progress_bars, say
from handful.errors import InputError
from handful.model.options import DEFAULT_TASK, TASK_FOR_BOXES, FitOptions, task_name
from handful.sources.options import SourceOptions

if TYPE_CHECKING:
    import socket
    from collections.abc import Callable

    from fastapi import FastAPI

    from handful.model.listing import StoredExamples
    from handful.model.reading import ReadSource
    from handful.review.boxes.ledger import BoxLedger
    from handful.review.boxes.session import BoxSession
    from handful.review.session import Session

    Started = tuple[Session | BoxSession, FastAPI]

USUAL_PORT = 8765

Result = TypeVar("Result")


class BoxFormat(StrEnum):
    COCO = "coco"
    YOLO = "yolo"


@options.with_source_options
@options.with_fit_options
def review(
    source: options.Source,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Keep this model file up to date.")
    ] = None,
    new: Annotated[Path | None, typer.Option(metavar="FOLDER", help="New images to go through.")] = None,
    objects: Annotated[
        bool, typer.Option("--objects", help="Draw boxes around objects, in a folder that has none yet.")
    ] = False,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help=f"Default: {USUAL_PORT}, or else any free port.")
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the page's address.")] = False,
    export: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv|FILE.zip|DIR", help="Open no page: write the corrected examples."),
    ] = None,
    format: Annotated[
        BoxFormat | None, typer.Option(case_sensitive=False, help="Of an export of boxes. Default: coco.")
    ] = None,
    decisions: options.DecisionsFile = None,
    *,
    source_options: SourceOptions,
    fit_options: FitOptions,
) -> None:
    """Correct examples or boxes, go through new images, or label a folder of loose ones, on a local page."""
    from handful.model.decisions import FILE_NAME
    from handful.model.listing import StoredExamples
    from handful.web import require_web

    if export and (output or new):
        raise typer.BadParameter("--export opens no page and writes no model: leave -o and --new out")
    if format and not export:
        raise typer.BadParameter("--format is for --export: give that too")
    check_targets([output], [source, decisions or (source if source.is_dir() else source.parent) / FILE_NAME])
    if objects:
        fit_options = replace(fit_options, task=TASK_FOR_BOXES)
    if export:
        stored = StoredExamples(source, decisions, source_options)
        _check_export(stored, export)
        _by_source(
            fit_options,
            of_images=lambda options: _export(stored, options, export, format),
            of_boxes=lambda options: _export_boxes(stored, options, export, format or BoxFormat.COCO),
        )
        note(f"Wrote {export}")
        return
    require_web()
    from handful.web.listening import run, url_of
    from handful.web.secret import opened_in_browser, secret_of

    with _listen(port) as listener:
        stored = StoredExamples(source, decisions, source_options, may_be_new=True, allow_unlabelled=True)
        secret = secret_of(source)
        session, app = _by_source(
            fit_options,
            of_images=lambda options: _start(stored, options, output, new, secret),
            of_boxes=lambda options: _start_boxes(stored, options, output, new, secret),
        )
        with closing(session):
            say(url := url_of(listener, secret))
            note(f"Open that address. Each decision is saved at once, in {session.ledger.file}. Ctrl+C stops.")
            with opened_in_browser(url) if sys.stdout.isatty() and not no_browser else nullcontext():
                run(app, listener)
            if "model" in session.refitter.pending():
                note("Finishing the model. Your decisions are saved already.")
    if written := session.refitter.output:
        kept = written.question and f"{written.question} Your decisions are saved: handful fit builds their model."
        note(kept or session.why_no_model() or f"Wrote {written.path}")


def _by_source(
    fit_options: FitOptions, of_images: Callable[[FitOptions], Result], of_boxes: Callable[[FitOptions], Result]
) -> Result:
    """As in `fit`, a source with boxes is one for a detector, unless an option has chosen another task."""
    from handful.sources.box_detection import BoxesFound

    if fit_options.task != TASK_FOR_BOXES:
        try:
            return of_images(fit_options)
        except BoxesFound:
            if fit_options.task or task_name(fit_options) != DEFAULT_TASK:
                raise
    return of_boxes(replace(fit_options, task=TASK_FOR_BOXES))


def _start(
    stored: StoredExamples, fit_options: FitOptions, output: Path | None, new: Path | None, secret: str
) -> Started:
    from handful.review.inbox import files_in
    from handful.review.library import with_loose_images
    from handful.review.output import learned_from_all_of
    from handful.review.session import Session
    from handful.web.review import About, create_review

    source, new_files = Path(stored.location), files_in(new) if new else None
    if output and fit_options.unlabelled is None and learned_from_all_of(source, output):
        note(f"{output} has learned from the unlabelled images of {source}, and goes on doing so.")
        fit_options = replace(fit_options, unlabelled=source)
    read = _read(stored, fit_options)
    if not len(read.table):
        note("Note: Each image will get one label. To draw boxes around the objects in it instead, add --objects.")
    with progress_bars() as progress:
        read = with_loose_images(read, progress)
        progress("Fitting", 0, None)
        session = Session(read, output, new_files)
    return session, create_review(session, About(source.resolve().name, read.notes, _is_archive(source)), secret)


def _start_boxes(
    stored: StoredExamples, fit_options: FitOptions, output: Path | None, new: Path | None, secret: str
) -> Started:
    from handful.review.boxes.session import BoxSession
    from handful.web.review import About, create_box_review

    if new:
        raise InputError("A review of boxes takes no --new: put the new images beside the others, and start it again.")
    ledger = _read_boxes(stored, fit_options)
    with progress_bars() as progress:
        session = BoxSession(ledger, output, progress)
    return session, create_box_review(session, About(Path(stored.location).resolve().name, ledger.notes), secret)


def _listen(port: int | None) -> socket.socket:
    from handful.web.listening import Access, listen

    try:
        return listen(Access(), USUAL_PORT if port is None else port)
    except InputError:
        if port is not None:
            raise
        return listen(Access(), 0)


def _is_archive(source: Path) -> bool:
    from handful.sources.archives import enclosing_archive

    return enclosing_archive(source) is not None


def _read(source: StoredExamples, fit_options: FitOptions) -> ReadSource:
    from handful.model.pipeline import Pipeline
    from handful.model.reading import read_source

    pipeline = Pipeline.of(fit_options)
    pipeline.task.check_offers("review")
    with progress_bars() as progress:
        read = read_source(source, pipeline, progress)
    for line in read.notes:
        note(f"Note: {line}")
    return read


def _read_boxes(source: StoredExamples, fit_options: FitOptions) -> BoxLedger:
    from handful.model.pipeline import Pipeline
    from handful.review.boxes.ledger import BoxLedger

    with progress_bars() as progress:
        ledger = BoxLedger(source, Pipeline.of(fit_options), progress)
    for line in ledger.notes:
        note(f"Note: {line}")
    return ledger


def _check_export(stored: StoredExamples, target: Path) -> None:
    source, ending = Path(stored.location), target.suffix.lower()
    if ending in (".csv", ".zip"):
        check_targets([target], [source, Path(stored.decisions_file) if stored.decisions_file else None])
    elif ending in (".tsv", ".xlsx", ".json"):
        raise InputError(f"Cannot export as {target.suffix}: give a name that ends in .csv or .zip, or a new folder.")
    elif target.exists() or target.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{target} exists already or lies among the examples: give a new folder outside them.")


def _export(stored: StoredExamples, fit_options: FitOptions, target: Path, format: BoxFormat | None) -> None:
    from handful.review import exporting
    from handful.review.ledger import Ledger

    read, ending = _read(stored, fit_options), target.suffix.lower()
    if format:
        raise InputError(f"--format {format} is for boxes, and {stored.location} has none: leave it out.")
    if ending == ".csv" and _is_archive(Path(stored.location)):
        raise InputError("A table cannot name images that lie in an archive: export a .zip or a folder.")
    writers = {".csv": exporting.write_corrected_table, ".zip": exporting.write_corrected_archive}
    writers.get(ending, exporting.write_corrected_folder)(Ledger(read).snapshot, read.pipeline, target)


def _export_boxes(stored: StoredExamples, fit_options: FitOptions, target: Path, format: BoxFormat) -> None:
    from handful.review.boxes.exporting import data_set
    from handful.review.exporting import write_archive, write_folder

    if target.suffix.lower() == ".csv":
        raise InputError("Boxes are exported with their images: give a name that ends in .zip, or a new folder.")
    ledger = _read_boxes(stored, fit_options)
    files = data_set(ledger.snapshot, ledger.pipeline.options, format.value)
    (write_archive if target.suffix.lower() == ".zip" else write_folder)(files, target)
