"""What every request must pass before a route sees it: Host, Origin, token or secret, size, pace and queue length."""

import asyncio
import json
import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from handful.errors import HandfulError
from handful.web.listening import Access, host_name

MAX_REQUEST_BYTES = 100_000_000
DEFAULT_QUEUE = 64
STALL_SECONDS = 30  # by which an upload may fall behind the slowest pace, since it holds a place in the queue
SLOWEST_BYTES_A_SECOND = 10_000
LINGER_SECONDS = 10
PAGES = ("/", "/docs")
PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via")
SAFETY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}

logger = logging.getLogger(__name__)


@dataclass
class Queue:
    """How many POST requests may be in hand at once, and how many are."""

    size: int = DEFAULT_QUEUE
    taken: int = 0


@dataclass(frozen=True)
class Outcome:
    """How a POST request ended. `detail` is the reason that was given for a refusal or a failure."""

    code: int
    seconds: float
    detail: str


class Guard:
    """ASGI middleware. It decides from the headers, so a refused body is never stored.

    Every failure behind it becomes one sentence for the client, and is logged.
    """

    def __init__(
        self, app: ASGIApp, access: Access, queue: Queue, observe: Callable[[Outcome], None] | None = None
    ) -> None:
        self._app = app
        self._access = access
        self._queue = queue
        self._observe = observe

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        exchange = _Exchange(headers, receive, send, self._observe if scope["method"] == "POST" else None)
        try:
            await self._pass_on(scope, headers, exchange)
        except (Exception, asyncio.CancelledError) as error:
            refusal = _as_refusal(error)
            if not exchange.code:
                response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
                await response(scope, exchange.receive, exchange.send)
        await exchange.finish()

    async def _pass_on(self, scope: Scope, headers: Headers, exchange: "_Exchange") -> None:
        self._check_site(scope, headers)
        if self._access.secret:
            scope = _below_secret(scope, self._access.secret)
        else:
            self._check_token(scope, headers)
        _check_size(int(headers.get("content-length", 0)))
        places = int(scope["method"] == "POST")
        if self._queue.taken + places > self._queue.size:
            raise HTTPException(503, "The queue is full: try again in a moment.", {"Retry-After": "1"})
        self._queue.taken += places
        try:
            await self._app(scope, exchange.receive, exchange.send)
        finally:
            self._queue.taken -= places

    def _check_site(self, scope: Scope, headers: Headers) -> None:
        """A foreign Host is DNS rebinding; a foreign Origin is another site's page in the user's browser."""
        host, arrived_at = headers.get("host", "").lower(), (scope.get("server") or [None])[0]
        if host_name(host) not in {*self._access.names, *self._access.outer_names, arrived_at}:
            raise HTTPException(403, "The Host header names another server. handful serve has --allow-host for that.")
        # A proxy may rewrite the Host, or drop its port. The Origin keeps the name that the browser used.
        origin = headers.get("origin", f"http://{host}").lower().partition("://")[2]
        if origin != host and host_name(origin) not in self._access.outer_names:
            raise HTTPException(403, "The Origin header names another site, whose pages may not use this server.")

    def _check_token(self, scope: Scope, headers: Headers) -> None:
        if not _needs_token(scope["path"], headers):
            return
        if self._access.token:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(token.encode(), self._access.token.encode()):
                advice = "The token is missing or wrong: send the header 'Authorization: Bearer TOKEN'."
                raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})
        elif any(name in headers for name in PROXY_HEADERS):
            raise HTTPException(403, "A server behind a proxy needs a token: start it with HANDFUL_TOKEN set.")


def _below_secret(scope: Scope, secret: str) -> Scope:
    """The request as the routes see it, which know nothing of the secret at the start of its path."""
    given = scope["path"].removeprefix("/").partition("/")[0]
    if not secrets.compare_digest(given.encode(), secret.encode()):
        raise HTTPException(403, "This is not the address of this review: open the one that handful review printed.")
    return {**scope, "root_path": f"/{secret}"}


def _needs_token(path: str, headers: Headers) -> bool:
    """A browser cannot send one for the page that asks for it. That page and its files say nothing of the model."""
    is_browsers_page = path in PAGES and "text/html" in headers.get("accept", "")
    return not (path == "/health" or is_browsers_page or path.startswith("/static/"))


def _check_size(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        raise HTTPException(413, f"The request is over the limit of {MAX_REQUEST_BYTES / 1e6:g} MB: send less at once.")


def _as_refusal(error: BaseException) -> HTTPException:
    """What the client is told. A failure of the server's own is logged too, with a traceback only if it is a bug."""
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, ClientDisconnect):
        return HTTPException(400, "The client has gone.")
    if isinstance(error, asyncio.CancelledError):
        return HTTPException(503, "The server is stopping: send the request again.", {"Retry-After": "1"})
    cause = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
    is_bug = not isinstance(error, OSError | MemoryError | HandfulError)
    logger.error("A request failed: %s", str(error) or cause, exc_info=error if is_bug else None)
    return HTTPException(500, f"The server failed ({cause}): its operator can see why.")


class _Exchange:
    """One request's messages. It counts the body as it comes, since a chunked one declares no length.

    Attributes:
        code: The response's status, or 0 until it has begun.
    """

    def __init__(
        self, headers: Headers, receive: Receive, send: Send, observe: Callable[[Outcome], None] | None
    ) -> None:
        self.code = 0
        self._observe = observe
        self._started = time.perf_counter()
        self._receive = receive
        self._send = send
        self._size = 0
        self._seconds_behind = 0.0
        self._uploading = "transfer-encoding" in headers or int(headers.get("content-length", 0)) > 0
        self._answered_early = False

    async def receive(self) -> Message:
        started = time.monotonic()
        try:
            async with asyncio.timeout(STALL_SECONDS - self._seconds_behind if self._uploading else None):
                message = await self._receive()
        except TimeoutError:
            pace = f"{SLOWEST_BYTES_A_SECOND / 1000:g} kB a second"
            raise HTTPException(408, f"The upload stalled, or came at under {pace}: send it again.") from None
        size = len(message.get("body", b""))
        lost = time.monotonic() - started - size / SLOWEST_BYTES_A_SECOND
        self._seconds_behind = max(0.0, self._seconds_behind + lost)
        self._uploading = message.get("more_body", False)
        self._size += size
        _check_size(self._size)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.code, headers = message["status"], MutableHeaders(scope=message)
            for name, value in SAFETY_HEADERS.items():
                headers.setdefault(name, value)
            if self.code == 408:
                headers["Connection"] = "close"
        elif not message.get("more_body"):
            if self._observe:  # before the client has its answer, so that it finds the log and the counters current
                detail = json.loads(message["body"])["detail"] if self.code >= 400 else ""
                self._observe(Outcome(self.code, time.perf_counter() - self._started, detail))
            if self._uploading:
                self._answered_early, message = True, {**message, "more_body": True}
        await self._send(message)

    async def finish(self) -> None:
        """Discard the rest of a refused upload. Hanging up on it would show the client a reset, not the reason."""
        if self._answered_early:
            with suppress(TimeoutError, asyncio.CancelledError):
                async with asyncio.timeout(LINGER_SECONDS):
                    while (await self._receive()).get("more_body"):
                        pass
            await self._send({"type": "http.response.body", "body": b""})
