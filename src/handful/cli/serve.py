from __future__ import annotations

import errno
import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from handful.cli import options
from handful.cli.output import note, say
from handful.errors import InputError

if TYPE_CHECKING:
    from handful.web.keeping import KeptImages
    from handful.web.monitoring import AnswerLog


def serve(
    model_file: options.ModelFile,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Anything but loopback needs a token.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option(metavar="TEXT", envvar="HANDFUL_TOKEN", help="Clients must send 'Authorization: Bearer TEXT'."),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="The name by which clients reach it through a proxy. It needs a token."),
    ] = None,
    queue: Annotated[int, typer.Option(metavar="N", min=1, help="Requests in hand at once; more get 503.")] = 64,
    log: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Append a line of JSON for each answer and each error.")
    ] = None,
    keep: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Store unknown, doubtful and failed images, for review --new.")
    ] = None,
    keep_size: Annotated[
        int, typer.Option(metavar="MB", min=1, help="The most that --keep stores; older images make room.")
    ] = 1000,
    encoder: options.EncoderFolder = None,
    device: options.Device = "cpu",
) -> None:
    """Answer images over HTTP. A replaced model file is taken up without a gap."""
    from handful.web import require_web

    require_web()
    if token:
        _hide_token(token)
    from handful.model.model_file import load_model
    from handful.web.api import create_api
    from handful.web.keeping import KeptImages
    from handful.web.listening import Access, listen, run, url_of
    from handful.web.monitoring import AnswerLog
    from handful.web.service import ModelFollower, Service

    access = Access.at(host, token, allow_host or ())
    if log and log.resolve() == model_file.resolve():
        raise InputError(f"{log} is the model: give another file for the log.")
    with listen(access, port) as listener:
        follower = ModelFollower(model_file, lambda path: load_model(path, encoder, device))
        answer_log = AnswerLog(log) if log else None
        kept = KeptImages(keep, keep_size * 1_000_000) if keep else None
        _prepare(answer_log)
        _prepare(kept)
        service = Service(follower.load(), answer_log, kept)
        app = create_api(service, access, queue)
        logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
        logging.getLogger("handful").setLevel(logging.INFO)
        say(url_of(listener))
        note(f"Serving {model_file}: open that address, or POST images to /predict. Ctrl+C stops.")
        with follower.following(service):
            run(app, listener)


def _prepare(output: AnswerLog | KeptImages | None) -> None:
    """Refuse a place that cannot be written. A full disk is no reason not to answer, and is reported as it goes."""
    if output is None:
        return
    try:
        output.prepare()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise InputError(f"Cannot write to {output.path} ({error.strerror}): give another place.") from error


def _hide_token(token: str) -> None:
    """Every account can read a command line, so start again with the token in the environment instead."""
    words = list(sys.orig_argv)
    for place in reversed(range(1, len(words))):
        if words[place] == f"--token={token}":
            del words[place]
        elif words[place : place + 2] == ["--token", token]:
            del words[place : place + 2]
    if words != sys.orig_argv and os.name == "posix":
        os.execve(sys.executable, [sys.executable, *words[1:]], os.environ | {"HANDFUL_TOKEN": token})
