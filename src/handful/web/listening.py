"""Where a server listens and who may use it."""

import ipaddress
import logging
import signal
import socket
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import uvicorn
from starlette.types import ASGIApp

from handful.errors import InputError

LOOPBACK = "127.0.0.1"
LOOPBACK_NAMES = frozenset({"localhost", LOOPBACK, "::1"})
GRACE_SECONDS = 10  # for requests in progress when the server is told to stop


@dataclass(frozen=True)
class Access:
    """Who may use a server.

    Attributes:
        address: The IP address to listen on.
        names: What the Host header may say, besides the address at which a request arrives.
        token: What clients must send as a bearer token, if anything.
        secret: What every path must begin with, if anything.
    """

    address: str = LOOPBACK
    names: frozenset[str] = LOOPBACK_NAMES
    token: str | None = None
    secret: str | None = None

    @classmethod
    def at(cls, host: str, token: str | None = None, also_called: Iterable[str] = ()) -> "Access":
        """Refuses an address that other machines can reach, unless there is a token. Nothing is bound yet."""
        host = host.strip("[]")
        try:
            address = str(min(socket.getaddrinfo(host, None, type=socket.SOCK_STREAM))[4][0])  # IPv4 first
        except (OSError, UnicodeError) as error:
            raise InputError(f"There is no address {host!r}: give one of this machine, such as {LOOPBACK}.") from error
        if token and not all("!" <= letter <= "~" for letter in token):
            raise InputError("The token cannot be sent in a header: use ASCII letters, digits and signs, no spaces.")
        names = {host.lower(), *map(host_name, also_called)} - {""}
        if not ipaddress.ip_address(address).is_loopback:
            if not token:
                raise InputError(f"Other machines can reach {host}, so it needs a token: set HANDFUL_TOKEN or --token.")
            names.add(socket.gethostname().lower())
        return cls(address, LOOPBACK_NAMES | names, token or None)


def host_name(header: str) -> str:
    """The name or address in a Host header, in lower case and without its port; "" if it is malformed."""
    try:
        parts = urlsplit(f"//{header}")
    except ValueError:
        return ""
    return (parts.hostname or "") if parts.netloc == header and "@" not in header else ""


def listen(access: Access, port: int) -> socket.socket:
    """Port 0 is any free one. Clients that connect now are answered once `run` starts."""
    family = socket.AF_INET6 if ":" in access.address else socket.AF_INET
    try:
        listener = socket.create_server((access.address, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0].lower()
        raise InputError(f"Cannot listen on port {port} of {access.address} ({cause}): give another.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small answer waits 40 ms
    return listener


def url_of(listener: socket.socket, secret: str | None = None) -> str:
    address, port = listener.getsockname()[:2]
    address = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(address, address)
    root = f"http://[{address}]:{port}/" if ":" in address else f"http://{address}:{port}/"
    return f"{root}{secret}/" if secret else root


def server_for(app: ASGIApp) -> uvicorn.Server:
    logging.getLogger("python_multipart").setLevel(logging.ERROR)  # a malformed body is told to its sender
    settings = uvicorn.Config(
        app, log_level="warning", ws="none", server_header=False, timeout_graceful_shutdown=GRACE_SECONDS
    )
    return uvicorn.Server(settings)


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until Ctrl+C or SIGTERM, finish the requests in progress, and return."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # uvicorn raises the signal again when it is done
    with suppress(KeyboardInterrupt):
        server_for(app).run([listener])
