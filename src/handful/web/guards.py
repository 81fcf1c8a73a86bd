"""What every request must pass before a route sees it: Host, Origin, token or secret, size and queue length."""

import asyncio
import secrets
from contextlib import suppress

from python_multipart.multipart import parse_options_header
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from handful.web.listening import Access, host_name

MAX_REQUEST_BYTES = 100_000_000
DEFAULT_QUEUE = 64
TAIL_BYTES = 4096  # of an upload, in which its closing boundary is looked for
STALL_SECONDS = 30  # of silence in an upload, which holds a place in the queue
LINGER_SECONDS = 10
PAGES = ("/", "/docs")
SAFETY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


class Guard:
    """ASGI middleware. It decides from the headers, so a refused body is never stored.

    Args:
        queue: How many POST requests may be in hand at once.
    """

    def __init__(self, app: ASGIApp, access: Access, queue: int) -> None:
        self._app = app
        self._access = access
        self._free_places = queue

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers, places = Headers(scope=scope), int(scope["method"] == "POST")
        exchange = _Exchange(headers, receive, send)
        try:
            self._check_sender(scope, headers)
            if self._access.secret:
                scope = _below_secret(scope, self._access.secret)
            _check_size(int(headers.get("content-length", 0)))
            if places > self._free_places:
                raise HTTPException(503, "The queue is full: try again in a moment.", {"Retry-After": "1"})
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            await response(scope, exchange.receive, exchange.send)
        else:
            self._free_places -= places
            try:
                await self._app(scope, exchange.receive, exchange.send)
            finally:
                self._free_places += places
        await exchange.finish()

    def _check_sender(self, scope: Scope, headers: Headers) -> None:
        """A foreign Host is DNS rebinding; a foreign Origin is another site's page in the user's browser."""
        host, arrived_at = headers.get("host", "").lower(), (scope.get("server") or [None])[0]
        if host_name(host) not in {*self._access.names, arrived_at}:
            raise HTTPException(403, "The Host header names another server. handful serve has --allow-host for that.")
        if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            raise HTTPException(403, "The Origin header names another site, whose pages may not use this server.")
        if self._access.token and _needs_token(scope["path"], headers):
            scheme, _, token = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(token.encode(), self._access.token.encode()):
                advice = "The token is missing or wrong: send the header 'Authorization: Bearer TOKEN'."
                raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})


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


class _Exchange:
    """One request's messages. It counts the body as it comes, since a chunked one declares no length."""

    def __init__(self, headers: Headers, receive: Receive, send: Send) -> None:
        self._receive = receive
        self._send = send
        self._size = 0
        self._uploading = "transfer-encoding" in headers or int(headers.get("content-length", 0)) > 0
        self._answered_early = False
        self._boundary = parse_options_header(headers.get("content-type"))[1].get(b"boundary")
        self._tail = b""

    async def receive(self) -> Message:
        try:
            async with asyncio.timeout(STALL_SECONDS if self._uploading else None):
                message = await self._receive()
        except TimeoutError:
            raise HTTPException(408, f"Nothing of the upload came for {STALL_SECONDS} s: send it again.") from None
        self._uploading = message.get("more_body", False)
        self._size += len(message.get("body", b""))
        _check_size(self._size)
        if self._boundary and message.get("body") is not None and self._size:
            self._tail = (self._tail + message["body"])[-TAIL_BYTES:]
            if not self._uploading and b"--%s--" % self._boundary not in self._tail:  # the parser would drop the part
                raise HTTPException(400, "The upload is cut off before its closing boundary: send it again.")
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            for name, value in SAFETY_HEADERS.items():
                headers.setdefault(name, value)
        elif self._uploading and not message.get("more_body"):
            self._answered_early, message = True, {**message, "more_body": True}
        await self._send(message)

    async def finish(self) -> None:
        """Discard the rest of a refused upload. Hanging up on it would show the client a reset, not the reason."""
        if self._answered_early:
            with suppress(TimeoutError):
                async with asyncio.timeout(LINGER_SECONDS):
                    while (await self._receive()).get("more_body"):
                        pass
            await self._send({"type": "http.response.body", "body": b""})
