"""What the two servers share: the guard, JSON that carries any name, and errors as one sentence."""

import mimetypes
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from handful import __version__
from handful.errors import HandfulError
from handful.report.listing import json_text
from handful.web.guards import DEFAULT_QUEUE, Guard
from handful.web.listening import Access

mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say text/plain, which browsers will not run


class Json(JSONResponse):
    """Also takes names that are not UTF-8."""

    def render(self, content: Any) -> bytes:
        return json_text(content).encode()


def new_app(access: Access, queue: int = DEFAULT_QUEUE, **settings: Any) -> FastAPI:
    """An application without FastAPI's documentation pages, which load their code from a CDN."""
    app = FastAPI(title="Handful", version=__version__, docs_url=None, redoc_url=None, **settings)
    app.add_middleware(Guard, access=access, queue=queue)

    @app.exception_handler(HandfulError)
    async def refused(request: Request, error: HandfulError) -> Json:
        return Json({"detail": str(error)}, 400)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Json:
        first = error.errors()[0]
        if "files" in first["loc"]:
            return Json({"detail": "Send multipart/form-data with parts named 'files', each with a file name."}, 422)
        return Json({"detail": f"{'.'.join(map(str, first['loc']))}: {first['msg']}."}, 422)

    return app
