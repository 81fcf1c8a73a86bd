import os
import sys
from typing import Annotated

import typer

from handful.cli import options
from handful.cli.output import note, say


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
    encoder: options.EncoderFolder = None,
    device: options.Device = "cpu",
) -> None:
    """Classify images over HTTP."""
    from handful.web import require_web

    require_web()
    if token:
        _hide_token(token)
    from handful.model.model_file import load_model
    from handful.web.api import create_api
    from handful.web.listening import Access, listen, run, url_of

    access = Access.at(host, token, allow_host or ())
    app = create_api(load_model(model_file, encoder, device), access, queue)
    with listen(access, port) as listener:
        say(url_of(listener))
        note(f"Serving {model_file}: open that address, or POST images to /predict. Ctrl+C stops.")
        run(app, listener)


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
