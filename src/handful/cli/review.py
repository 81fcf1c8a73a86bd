from __future__ import annotations

import sys
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from handful.cli import options
from handful.cli.output import check_targets, note, progress_bars, say
from handful.errors import InputError
from handful.model.options import FitOptions
from handful.sources.options import SourceOptions

if TYPE_CHECKING:
    import socket

    from handful.model.listing import StoredExamples
    from handful.model.reading import ReadSource
    from handful.review.refitting import Refitter

USUAL_PORT = 8765


@options.with_source_options
@options.with_fit_options
def review(
    source: options.Source,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Keep this model file up to date.")
    ] = None,
    new: Annotated[Path | None, typer.Option(metavar="FOLDER", help="New images to go through.")] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help=f"Default: {USUAL_PORT}, or else any free port.")
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the page's address.")] = False,
    export: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv|FILE.zip|DIR", help="Open no page: write the corrected examples."),
    ] = None,
    decisions: options.DecisionsFile = None,
    *,
    source_options: SourceOptions,
    fit_options: FitOptions,
) -> None:
    """Correct examples, go through new images, or label a folder of loose ones, on a local page."""
    from handful.model.decisions import FILE_NAME
    from handful.model.listing import StoredExamples
    from handful.web import require_web

    if export and (output or new):
        raise typer.BadParameter("--export opens no page and writes no model: leave -o and --new out")
    check_targets([output], [source, decisions or (source if source.is_dir() else source.parent) / FILE_NAME])
    if export:
        _export(StoredExamples(source, decisions, source_options), export, fit_options)
        return
    require_web()
    from handful.review.inbox import files_in
    from handful.review.library import with_loose_images
    from handful.review.output import learned_from_all_of
    from handful.review.session import Session
    from handful.web.listening import run, url_of
    from handful.web.review import About, create_review
    from handful.web.secret import opened_in_browser, secret_of

    new_files = files_in(new) if new else None
    with _listen(port) as listener:
        stored = StoredExamples(source, decisions, source_options, may_be_new=True, allow_unlabelled=True)
        if output and fit_options.unlabelled is None and learned_from_all_of(source, output):
            note(f"{output} has learned from the unlabelled images of {source}, and goes on doing so.")
            fit_options = replace(fit_options, unlabelled=source)
        read = _read(stored, fit_options)
        with progress_bars() as progress:
            read = with_loose_images(read, progress)
            progress("Fitting", 0, None)
            session = Session(read, output, new_files)
        with closing(session):
            about, secret = About(source.resolve().name, read.notes, _is_archive(source)), secret_of(source)
            app, url = create_review(session, about, secret), url_of(listener, secret)
            say(url)
            note(f"Open that address. Each decision is saved at once, in {read.decisions_file}. Ctrl+C stops.")
            with opened_in_browser(url) if sys.stdout.isatty() and not no_browser else nullcontext():
                run(app, listener)
            if "model" in session.refitter.pending():
                note("Finishing the model. Your decisions are saved already.")
    _tell_output(session.refitter)


def _tell_output(refitter: Refitter) -> None:
    if refitter.output is None:
        return
    if refitter.output.question:
        note(f"{refitter.output.question} Your decisions are saved: handful fit builds their model.")
    elif refitter.ledger.snapshot.has_examples:
        note(f"Wrote {refitter.output.path}")
    else:
        note("No image has a label, so no model was written.")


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


def _export(stored: StoredExamples, target: Path, fit_options: FitOptions) -> None:
    from handful.review import exporting
    from handful.review.ledger import Ledger

    source, ending = Path(stored.location), target.suffix.lower()
    writers = {".csv": exporting.write_corrected_table, ".zip": exporting.write_corrected_archive}
    if ending == ".csv" and _is_archive(source):
        raise InputError("A table cannot name images that lie in an archive: export a .zip or a folder.")
    if ending in writers:
        check_targets([target], [source, Path(stored.decisions_file) if stored.decisions_file else None])
    elif ending in (".tsv", ".xlsx", ".json"):
        raise InputError(f"Cannot export as {target.suffix}: give a name that ends in .csv or .zip, or a new folder.")
    elif target.exists() or target.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{target} exists already or lies among the examples: give a new folder outside them.")
    read = _read(stored, fit_options)
    writers.get(ending, exporting.write_corrected_folder)(Ledger(read).snapshot, read.pipeline, target)
    note(f"Wrote {target}")
