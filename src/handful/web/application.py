"""What the two servers share: the guard, JSON that carries any name, and errors as one sentence."""

import mimetypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from handful import __version__, report
from handful.errors import EncoderError, HandfulError
from handful.report.listing import json_text
from handful.web.guards import Guard, Outcome, Queue
from handful.web.listening import Access

mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say text/plain, which browsers will not run

STATIC = Path(__file__).with_name("static")


class Json(JSONResponse):
    """Also takes names that are not UTF-8."""

    def render(self, content: Any) -> bytes:
        return json_text(content).encode()


def new_app(
    access: Access, queue: Queue | None = None, observe: Callable[[Outcome], None] | None = None, **settings: Any
) -> FastAPI:
    """An application without FastAPI's documentation pages, which load their code from a CDN."""
    app = FastAPI(title="Handful", version=__version__, docs_url=None, redoc_url=None, **settings)
    app.add_middleware(Guard, access=access, queue=queue or Queue(), observe=observe)

    @app.exception_handler(HandfulError)
    async def refused(request: Request, error: HandfulError) -> Json:
        if isinstance(error, EncoderError):  # It is not the client's fault.
            raise error
        return Json({"detail": str(error)}, 400)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Json:
        first = error.errors()[0]
        return Json({"detail": f"{'.'.join(map(str, first['loc']))}: {first['msg']}."}, 422)

    return app


def serve_page(app: FastAPI, name: str, *routes: str) -> None:
    """Serve the page in the folder `static/<name>` at each of `routes`, with its scripts and styles."""

    async def page() -> FileResponse:
        return FileResponse(STATIC / name / "index.html")

    async def shared_styles() -> FileResponse:
        return FileResponse(Path(report.__file__).with_name("base.css"))

    for route in routes:
        app.add_api_route(route, page, methods=["GET", "HEAD"], include_in_schema=False)
    app.add_api_route("/static/base.css", shared_styles, include_in_schema=False)
    for folder in ("shared", name):
        app.mount(f"/static/{folder}", StaticFiles(directory=STATIC / folder))
