"""Joins the commands, and turns errors into a sentence and an exit status."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated

import typer

from handful import __version__
from handful.cli import (
    add,
    audit,
    bench,
    compare,
    data,
    demo,
    evaluate,
    export,
    files,
    fit,
    info,
    methods,
    predict,
    remove,
    review,
    serve,
    suggest,
    train,
)
from handful.cli.output import printable
from handful.errors import HandfulError

app = typer.Typer(
    name="handful",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command()(demo.demo)
app.command()(fit.fit)
app.command()(audit.audit)
app.command()(files.files)
app.command()(predict.predict)
app.command()(evaluate.evaluate)
app.command()(compare.compare)
app.command()(suggest.suggest)
app.command()(info.info)
app.command()(add.add)
app.command()(remove.remove)
app.command()(review.review)
app.command()(serve.serve)
app.command()(export.export)
app.command()(data.data)
app.command()(methods.methods)
app.command()(train.train)
app.command()(bench.bench)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"handful {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Show a traceback on errors. May stand anywhere.")] = False,
) -> None:
    """Build an image classifier from a handful of examples, find the bad ones, and say "unknown"."""


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0 when the job ran, 1 when it could not, 2 for a wrong call, and 130 when it was told to stop."""
    if arguments is None:
        arguments = sys.argv[1:]
        atexit.register(gc.freeze)  # Python's last search for garbage would take a fifth of a short command's time.
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="surrogateescape")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(newline="")  # or Windows would add a second carriage return to each line of CSV
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {printable(str(message))}\n"  # without source lines
    try:
        with _stopping_as_on_ctrl_c():
            app(predict.with_ray_address([word for word in arguments if word != "--debug"]), prog_name="handful")
    except Exception as error:
        if "--debug" in arguments:
            raise
        typer.echo(f"Error: {printable(_explain(error))}", err=True)
        sys.exit(1)


@contextmanager
def _stopping_as_on_ctrl_c() -> Iterator[None]:
    """Make SIGTERM and a closed terminal raise KeyboardInterrupt, so that temporary and partial files are removed."""
    with ExitStack() as handlers:
        for number in signal.Signals:
            # A signal that the caller ignores, as under nohup, stays ignored. Only the main thread may set handlers.
            is_ours = number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) is signal.SIG_DFL
            if is_ours and threading.current_thread() is threading.main_thread():
                handlers.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        yield


def _explain(error: Exception) -> str:
    if isinstance(error, HandfulError):
        return " ".join(str(error).splitlines())
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {os.fsdecode(error.filename)}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}. This is a fault in Handful: run it again with --debug and report that."
