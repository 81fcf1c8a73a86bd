"""Where a server listens and who may use it."""

import asyncio
import ipaddress
import logging
import signal
import socket
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urlsplit

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from handful.errors import InputError

LOOPBACK = "127.0.0.1"
LOOPBACK_NAMES = frozenset({"localhost", LOOPBACK, "::1"})
GRACE_SECONDS = 10  # for requests in progress when the server is told to stop
HEAD_SECONDS = 30  # for a connection to send the headers of its next request


@dataclass(frozen=True)
class Access:
    """Who may use a server.

    Attributes:
        address: The IP address to listen on.
        names: What the Host header may say, besides the address at which a request arrives.
        outer_names: The names by which clients reach it through a proxy or a port mapping.
        token: What clients must send as a bearer token, if anything.
        secret: What every path must begin with, if anything.
    """

    address: str = LOOPBACK
    names: frozenset[str] = LOOPBACK_NAMES
    outer_names: frozenset[str] = frozenset()
    token: str | None = None
    secret: str | None = None

    @classmethod
    def at(cls, host: str, token: str | None = None, also_called: Iterable[str] = ()) -> "Access":
        """Refuses a server that other machines can reach, unless there is a token. Nothing is bound yet."""
        host = host.strip("[]")
        try:
            address = str(min(socket.getaddrinfo(host, None, type=socket.SOCK_STREAM))[4][0])  # IPv4 first
        except (OSError, UnicodeError) as error:
            raise InputError(f"There is no address {host!r}: give one of this machine, such as {LOOPBACK}.") from error
        if token and not all("!" <= letter <= "~" for letter in token):
            raise InputError("The token cannot be sent in a header: use ASCII letters, digits and signs, no spaces.")
        names, outer_names = {host.lower()} - {""}, frozenset(map(_outer_name, also_called)) - LOOPBACK_NAMES
        if outer_names and not token:
            raise InputError(
                "Other machines can reach a server that has --allow-host, so it needs a token: set HANDFUL_TOKEN."
            )
        if not ipaddress.ip_address(address).is_loopback:
            if not token:
                raise InputError(f"Other machines can reach {host}, so it needs a token: set HANDFUL_TOKEN.")
            names.add(socket.gethostname().lower())
        return cls(address, LOOPBACK_NAMES | names, outer_names, token or None)


def host_name(header: str) -> str:
    """The name or address in a Host header, in lower case and without its port; "" if it is malformed."""
    try:
        parts = urlsplit(f"//{header}")
    except ValueError:
        return ""
    return (parts.hostname or "") if parts.netloc == header and "@" not in header else ""


def _outer_name(given: str) -> str:
    """People also paste the whole address."""
    name = host_name(given.split("://")[-1].partition("/")[0])
    if not name or "*" in name:
        raise InputError(f"--allow-host takes one name, such as parts.example.com, and {given!r} is none.")
    return name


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


class _Connection(H11Protocol):
    """Uvicorn's connection, which by itself hangs up on a half-closed client, and waits for headers for ever."""

    _head_deadline: asyncio.TimerHandle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_head()

    def on_response_complete(self) -> None:
        self._head_deadline.cancel()
        if not self.transport.is_closing():
            self._await_head()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._head_deadline.cancel()
        super().connection_lost(exc)

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client that has sent a whole request may close its side and still wait for the answer."""
        is_waiting = self._is_answering() and not self.cycle.more_body
        if is_waiting and not self.conn.trailing_data[0]:
            self.cycle.keep_alive = False
        return is_waiting

    def _await_head(self) -> None:
        self._head_deadline = self.loop.call_later(HEAD_SECONDS, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if not self._is_answering():
            self.transport.close()

    def _is_answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete


def server_for(app: ASGIApp) -> uvicorn.Server:
    logging.getLogger("python_multipart").setLevel(logging.ERROR)  # a malformed body is told to its sender
    settings = uvicorn.Config(
        app,
        http=_Connection,
        ws="none",
        lifespan="off",
        log_level="warning",
        server_header=False,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    return uvicorn.Server(settings)


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until Ctrl+C or SIGTERM, finish the requests in progress, and return."""
    server = server_for(app)
    # Uvicorn raises the signal again when it is done. With these handlers that interrupts nothing.
    before = {number: signal.signal(number, server.handle_exit) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        server.run([listener])
    except KeyboardInterrupt:  # as from a closed terminal
        pass
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
